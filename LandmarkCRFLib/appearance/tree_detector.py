"""The regression tree ensembles of thesis 5.1 at work: from an image to hypotheses and heatmaps."""

from dataclasses import dataclass

import numpy as np

from ..data.archive import Archive
from ..parallel import parallel_map, shares
from .canvas import Canvas, plane_count
from .peaks import find_peaks, neighbourhood, polynomial_peaks
from .protocol import Hypotheses
from .trees import Trees, mean_response, read_trees
from .view import View, whole_view
from .working_image import WorkingImage

LATTICE_STEP = 2
PEAK_GAP = 2.9  # grid steps between two hypotheses


@dataclass(frozen=True)
class DetectorPlan:
    spacing: float
    reach: tuple[int, ...]
    hypotheses: int
    folds: int
    trees: int
    depth: int
    views: int
    samples: int  # for each round
    held_out_views: int


@dataclass(frozen=True)
class TreeDetector:
    trees: Trees  # (landmark, fold, tree, ...): a landmark's heatmap is the mean logit of its folds
    plan: DetectorPlan
    sources = 1

    @classmethod
    def read(cls, archive: Archive, group: str, plan: DetectorPlan, count: int, channels: int) -> "TreeDetector":
        planes = plane_count(channels, len(plan.reach))
        return cls(read_trees(archive, group, (count, plan.folds), 1, planes, plan.reach), plan)

    def propose(self, image: WorkingImage) -> Hypotheses:
        canvas, view = self._draw(image)
        lattice = canvas.lattice(0, LATTICE_STEP)
        parts = parallel_map(
            lambda landmarks: self.search(canvas, 0, view, lattice, landmarks), shares(len(self.trees.leaves))
        )
        return Hypotheses(*map(np.concatenate, zip(*parts, strict=True)))

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        canvas, view = self._draw(image)
        places = canvas.lattice(0, 1)
        logits = parallel_map(
            lambda some: mean_response(canvas.buffer, canvas.strides, self.trees.at(landmark), places[some])[:, 0],
            [slice(some.start, some.stop) for some in shares(len(places))],
        )
        heat = np.zeros(view.shape, np.float32)
        if logits:
            heat[tuple(canvas.locate(places)[1].T)] = np.exp(-np.logaddexp(0, -np.concatenate(logits)))
        return heat, view

    def arrays(self) -> dict[str, np.ndarray]:
        return self.trees._asdict()

    def search(
        self, canvas: Canvas, slot: int, view: View, lattice: np.ndarray, landmarks: range, fold: int | None = None
    ) -> Hypotheses:
        """Hypotheses in one view of a canvas, by all folds or by one."""
        dimension, start = canvas.dimension, int(canvas.start(slot))
        around = canvas.flat(neighbourhood(dimension))
        folds = slice(None) if fold is None else slice(fold, fold + 1)
        places = np.full((len(landmarks), self.plan.hypotheses), start)
        by_fold = np.full((self.plan.folds if fold is None else 1, *places.shape, len(around)), np.nan)
        for row, landmark in enumerate(landmarks):
            trees = self.trees.at(landmark, folds)
            peaks, near = find_peaks(
                canvas.buffer, canvas.strides, trees, start, lattice, around, PEAK_GAP, self.plan.hypotheses
            )
            places[row, : len(peaks)], by_fold[:, row, : len(peaks)] = peaks, near
        # Averaging lowers peaks, and the CRF learned from single folds; so each fold counts with its own top.
        values, logits = by_fold.mean(0), by_fold.max(-1).mean(0)
        found = np.isfinite(logits)
        positions = np.full((*places.shape, dimension), np.nan)
        positions[found] = view.to_frame(canvas.locate(places[found])[1] + polynomial_peaks(values[found], dimension))
        order = np.arange(len(places))[:, None], np.argsort(-logits, axis=1, kind="stable")
        return Hypotheses(positions[order], logits[order][..., None])

    def _draw(self, image: WorkingImage) -> tuple[Canvas, View]:
        view = whole_view(image, self.plan.spacing)
        canvas = detection_canvas(1, image, view.shape, self.plan.reach)
        canvas.draw(0, image, 0, view)
        return canvas, view


def detection_canvas(count: int, image: WorkingImage, shape: tuple[int, ...], reach: tuple[int, ...]) -> Canvas:
    # One step more than the trees reach, because a peak's neighbours are evaluated too.
    return Canvas(count, len(image.levels[0].pixels), shape, tuple(steps + 1 for steps in reach))
