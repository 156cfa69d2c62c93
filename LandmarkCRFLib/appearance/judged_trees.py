"""The default appearance model: trees find peaks, the judge shares them out among the landmarks, and both rate them."""

from dataclasses import dataclass

import numpy as np

from ..io.archive import Archive
from ..kernels import kernel
from .judge import FARTHEST_MOVE, Judge
from .peaks import promising_places
from .protocol import Hypotheses
from .tree_detector import PEAK_GAP, DetectorPlan, Sheet, TreeDetector
from .trees import mean_response
from .view import View
from .working_image import WorkingImage

_JUDGE_GROUP = "judge"
_GAP = 0.8 * PEAK_GAP
_JUDGES_SAY = 0.7  # in a position; the rest is that of the trees
_OWN_PEAKS, _SURE = 2, 1000.0  # so many of its trees' best peaks stay with a landmark, whatever the judge says
_HEATED = 2000  # grid points; the others fail the cascade and show as zero


@dataclass(frozen=True)
class JudgedTrees:
    trees: TreeDetector
    judge: Judge
    sources = ("unary", "unary:any")  # how much a place looks like the landmark, and how much like any landmark

    @classmethod
    def read(cls, archive: Archive, group: str, plan: DetectorPlan, count: int, channels: int) -> "JudgedTrees":
        return cls(
            TreeDetector.read(archive, group, plan, count, channels),
            Judge.read(archive, f"{group}/{_JUDGE_GROUP}", plan.folds, count, channels, plan.reach),
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return self.trees.arrays() | {f"{_JUDGE_GROUP}/{name}": array for name, array in self.judge.arrays().items()}

    def propose(self, image: WorkingImage) -> Hypotheses:
        sheet = self.trees.draw(image)
        return self.search(sheet, self.trees.peaks(sheet))

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        canvas, _, view, _ = self.trees.draw(image)
        folds, heat = self.trees.trees.at(landmark), np.zeros(view.shape, np.float32)
        places = promising_places(canvas.buffer, canvas.strides, folds.at(0), canvas.lattice(0, 1), _HEATED)
        by_trees = mean_response(canvas.buffer, canvas.strides, folds, places)[:, 0]
        by_judge = self.judge.verdicts(canvas, places, None, np.full(len(places), landmark))[0][:, 0]
        logits = (by_trees + by_judge) / 2 if self.judge.knows(None)[landmark] else by_trees
        heat[tuple(canvas.locate(places)[1].T)] = np.exp(-np.logaddexp(0, -logits))
        return heat, view

    def search(self, sheet: Sheet, peaks: np.ndarray, fold: int | None = None) -> Hypotheses:
        """Hypotheses by all folds or by one. Any landmark may take any of the trees' `peaks` (landmark, rank)."""
        pool = np.unique(peaks[peaks >= 0])
        logits, moves = self.judge.verdicts(sheet.canvas, pool, fold)
        kept = (np.arange(peaks.shape[1]) < _OWN_PEAKS) | ~self.judge.knows(fold)[:, None]
        landmarks, ranks = np.nonzero(kept & (peaks >= 0))
        logits[np.searchsorted(pool, peaks[landmarks, ranks]), landmarks] = _SURE - ranks
        chosen = favourites(logits, sheet.canvas.locate(pool)[1], moves, _GAP, peaks.shape[1])
        return self.rate(sheet, sheet.view.to_frame(chosen), fold).best_first()

    def rate(self, sheet: Sheet, positions: np.ndarray, fold: int | None) -> Hypotheses:
        """The logits at `positions` (landmark, place, axis), and the peaks that these lie next to."""
        places = sheet.places_at(positions)
        positions, logits = self.trees.rate(sheet, places, fold)
        judged = np.nonzero((places >= 0) & self.judge.knows(fold)[:, None])
        by_judge, moves = self.judge.verdicts(sheet.canvas, places[judged], fold, judged[0])
        moved = sheet.view.to_frame(sheet.canvas.locate(places[judged])[1] + moves[:, 0])
        positions[judged] += _JUDGES_SAY * (moved - positions[judged])
        logits = logits.repeat(2, -1)
        logits[judged] = np.column_stack([(logits[judged][:, 0] + by_judge[:, 0]) / 2, by_judge[:, 1]])
        return Hypotheses(positions, logits)


@kernel
def favourites(logits: np.ndarray, indices: np.ndarray, moves: np.ndarray, gap: float, most: int) -> np.ndarray:
    """For each landmark, the best of the places `indices + moves` that lie more than `gap` apart; then NaN."""
    places, count, dimension = moves.shape
    chosen = np.full((count, most, dimension), np.nan)
    for landmark in range(count):
        left = logits[:, landmark].copy()
        for rank in range(most if places else 0):
            best = left.argmax()
            if left[best] == -np.inf:
                break
            left[best] = -np.inf
            for axis in range(dimension):
                chosen[landmark, rank, axis] = indices[best, axis] + moves[best, landmark, axis]
            for place in range(places):
                if abs(indices[place, 0] - chosen[landmark, rank, 0]) > gap + FARTHEST_MOVE:
                    continue
                squared = 0.0
                for axis in range(dimension):
                    squared += (indices[place, axis] + moves[place, landmark, axis] - chosen[landmark, rank, axis]) ** 2
                if squared <= gap * gap:
                    left[place] = -np.inf
    return chosen
