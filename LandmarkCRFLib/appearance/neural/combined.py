"""Trees and a network together: both propose, and both judge every proposal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..judged_trees import JudgedTrees
from ..protocol import Example, HeldOut, Hypotheses
from ..tree_detector import PEAK_GAP
from ..view import View, whole_view
from ..working_image import WorkingImage
from .detector import NetworkDetector

NETWORK_GROUP = "network"
_SAME = 0.7 * PEAK_GAP  # grid steps within which two proposals mean one place


@dataclass(frozen=True)
class CombinedDetector:
    trees: JudgedTrees
    network: NetworkDetector
    sources = ("unary:network", *JudgedTrees.sources)

    def propose(self, image: WorkingImage) -> Hypotheses:
        return self.search(image, whole_view(image, self.trees.trees.plan.spacing))

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """The geometric mean of both, on the trees' grid."""
        from scipy.ndimage import map_coordinates

        (by_trees, view), (by_network, cells) = (
            self.trees.heatmap(image, landmark),
            self.network.heatmap(image, landmark),
        )
        places = cells.to_grid(view.to_frame(np.moveaxis(np.indices(view.shape), 0, -1)))
        return np.sqrt(
            by_trees * map_coordinates(by_network, np.moveaxis(places, -1, 0), order=1, mode="nearest")
        ), view

    def arrays(self) -> dict[str, np.ndarray]:
        return self.trees.arrays() | {f"{NETWORK_GROUP}/{name}": array for name, array in self.network.arrays().items()}

    def search(self, image: WorkingImage, view: View, fold: int | None = None) -> Hypotheses:
        """Hypotheses in one view, with the trees of all folds or of one."""
        plan, sheet = self.trees.trees.plan, self.trees.trees.draw(image, view)
        by_trees = self.trees.search(sheet, self.trees.trees.peaks(sheet, fold), fold)
        heatmaps = self.network.heatmaps(image, view, plan.spacing)
        positions = merged(heatmaps.hypotheses(plan.hypotheses).positions, by_trees.positions, _SAME * plan.spacing)
        logits = np.dstack([heatmaps.logits_at(positions), self.trees.rate(sheet, positions, fold).logits])
        # Either one's favourites stay, however little the other thinks of them.
        doubts = np.logaddexp(0, -np.nan_to_num(logits[..., :2], nan=-1e9))
        ranks = doubts.argsort(1, kind="stable").argsort(1).min(-1)
        rows, total = np.arange(len(logits))[:, None], doubts.sum(-1)
        kept = np.lexsort((total, ranks))[:, : plan.hypotheses]
        kept = kept[rows, total[rows, kept].argsort(1, kind="stable")]
        return Hypotheses(positions[rows, kept], logits[rows, kept])


def stand_ins(by_trees: Sequence[HeldOut], unseen: Sequence[Example]) -> list[HeldOut]:
    """Lessons from the patients whom the network has fitted, in which the trees speak for it too.

    The few `unseen` patients suffice to weigh the two against each other, but not to learn a whole graph.
    """
    patients = {example.patient for example in unseen}
    return [
        replace(held, hypotheses=held.hypotheses._replace(logits=held.hypotheses.logits[..., [0, 0, 1]]))
        for held in by_trees
        if held.example.patient not in patients
    ]


def merged(first: np.ndarray, second: np.ndarray, within: float) -> np.ndarray:
    """Both lists (landmark, place, axis) in one. Close places that are each other's nearest become their mean."""
    distances = np.nan_to_num(np.linalg.norm(first[:, :, None] - second[:, None], axis=-1), nan=np.inf)
    mutual = (distances.argmin(2)[:, :, None] == np.arange(second.shape[1])) & (
        distances.argmin(1)[:, None] == np.arange(first.shape[1])[:, None]
    )
    landmarks, ones, others = np.nonzero(mutual & (distances < within))
    first, second = first.copy(), second.copy()
    first[landmarks, ones] = (first[landmarks, ones] + second[landmarks, others]) / 2
    second[landmarks, others] = np.nan
    return np.concatenate([first, second], 1)
