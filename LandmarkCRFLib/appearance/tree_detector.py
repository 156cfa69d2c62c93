"""The regression tree ensembles of thesis 5.1 at work: from an image to peaks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..io.archive import Archive
from ..parallel import parallel_map, shares
from .canvas import Canvas
from .peaks import find_peaks, neighbourhood, polynomial_peaks, responses_by_fold
from .planes import plane_count
from .protocol import Hypotheses
from .trees import Trees, fold_span, read_trees
from .view import View, whole_view
from .working_image import FINENESS, WorkingImage

LATTICE_STEP = 2
PEAK_GAP = 2.9  # grid steps between two of a landmark's peaks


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
    judge_steps: int = 0


class Sheet(NamedTuple):
    """One view, drawn on a canvas."""

    canvas: Canvas
    slot: int
    view: View
    lattice: np.ndarray  # the flat places where a search begins

    @classmethod
    def drawn(cls, canvas: Canvas, slot: int, image: WorkingImage, view: View) -> "Sheet":
        canvas.draw(slot, image, 0, view, FINENESS[canvas.dimension])
        return cls(canvas, slot, view, canvas.lattice(slot, LATTICE_STEP))

    def places_at(self, positions: np.ndarray) -> np.ndarray:
        """The nearest flat places on the grid, and -1 for NaN."""
        indices = np.rint(np.nan_to_num(self.view.to_grid(positions))).clip(0, np.array(self.view.shape) - 1)
        places = self.canvas.start(self.slot) + self.canvas.flat(indices.astype(int))
        return np.where(np.isnan(positions[..., 0]), -1, places)


@dataclass(frozen=True)
class TreeDetector:
    trees: Trees  # (landmark, fold, tree, ...): a landmark's heatmap is the mean logit of its folds
    plan: DetectorPlan

    @classmethod
    def read(cls, archive: Archive, group: str, plan: DetectorPlan, count: int, channels: int) -> "TreeDetector":
        planes = plane_count(channels, len(plan.reach))
        return cls(read_trees(archive, group, (count, plan.folds), 1, planes, plan.reach), plan)

    def propose(self, image: WorkingImage) -> Hypotheses:
        sheet = self.draw(image)
        return self.rate(sheet, self.peaks(sheet)).best_first()

    def arrays(self) -> dict[str, np.ndarray]:
        return self.trees._asdict()

    def draw(self, image: WorkingImage, view: View | None = None) -> Sheet:
        view = view or whole_view(image, self.plan.spacing)
        return Sheet.drawn(detection_canvas(1, image, view.shape, self.plan.reach), 0, image, view)

    def peaks(self, sheet: Sheet, fold: int | None = None) -> np.ndarray:
        """Flat places (landmark, rank) by all folds or by one, and -1 where there are fewer."""
        canvas, start, most = sheet.canvas, int(sheet.canvas.start(sheet.slot)), self.plan.hypotheses
        folds = fold_span(fold, self.plan.folds)

        def search(some: slice) -> np.ndarray:
            trees = self.trees.at(some)
            return find_peaks(canvas.buffer, canvas.strides, trees, folds, start, sheet.lattice, PEAK_GAP, most)

        return np.concatenate(parallel_map(search, shares(len(self.trees.leaves))))

    def rate(self, sheet: Sheet, places: np.ndarray, fold: int | None = None) -> Hypotheses:
        """The top of the response next to each of the flat `places` (landmark, rank)."""
        canvas, used, folds = sheet.canvas, places >= 0, fold_span(fold, self.plan.folds)
        near = np.where(used, places, canvas.start(sheet.slot))[..., None] + canvas.flat(
            neighbourhood(canvas.dimension)
        )
        rows = near.reshape(len(near), -1)
        parts = parallel_map(
            lambda some: responses_by_fold(canvas.buffer, canvas.strides, self.trees.at(some), folds, rows[some]),
            shares(len(places)),
        )
        by_fold = np.concatenate(parts).reshape(len(near), -1, *near.shape[1:]).astype(float)
        positions = np.full((*places.shape, canvas.dimension), np.nan)
        offsets = polynomial_peaks(by_fold.mean(1)[used], canvas.dimension)
        positions[used] = sheet.view.to_frame(canvas.locate(places[used])[1] + offsets)
        # Averaging lowers peaks, and the CRF learned from single folds; so each fold counts with its own top.
        return Hypotheses(positions, np.where(used, by_fold.max(-1).mean(1), np.nan)[..., None])


def detection_canvas(count: int, image: WorkingImage, shape: tuple[int, ...], reach: tuple[int, ...]) -> Canvas:
    # One step more than the trees reach, because a peak's neighbours are evaluated too.
    return Canvas(count, len(image.levels[0].pixels), shape, tuple(steps + 1 for steps in reach))
