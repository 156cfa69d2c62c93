"""Trees and a network together: both propose, and both judge every proposal."""

from dataclasses import dataclass

import numpy as np

from ..canvas import Canvas
from ..peaks import neighbourhood
from ..protocol import Hypotheses
from ..tree_detector import LATTICE_STEP, PEAK_GAP, TreeDetector, detection_canvas
from ..trees import mean_response
from ..view import View, whole_view
from ..working_image import WorkingImage
from .detector import NetworkDetector

NETWORK_GROUP = "network"
_SAME = 0.7 * PEAK_GAP  # grid steps within which two proposals mean one place


@dataclass(frozen=True)
class CombinedDetector:
    trees: TreeDetector
    network: NetworkDetector
    sources = 2

    def propose(self, image: WorkingImage) -> Hypotheses:
        return self.search(image, whole_view(image, self.trees.plan.spacing))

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
        plan, count = self.trees.plan, self.network.design.count
        canvas = detection_canvas(1, image, view.shape, plan.reach)
        canvas.draw(0, image, 0, view)
        by_trees = self.trees.search(canvas, 0, view, canvas.lattice(0, LATTICE_STEP), range(count), fold)
        heatmaps = self.network.heatmaps(image, view, plan.spacing)
        positions = merged(heatmaps.hypotheses(plan.hypotheses).positions, by_trees.positions, _SAME * plan.spacing)
        logits = np.stack([self._tree_logits(canvas, view, positions, fold), heatmaps.logits_at(positions)], -1)
        logits[np.isnan(positions[..., 0])] = np.nan
        # Either one's favourites stay, however little the other thinks of them.
        doubts = np.logaddexp(0, -np.nan_to_num(logits, nan=-1e9))
        ranks = doubts.argsort(1, kind="stable").argsort(1).min(-1)
        rows, total = np.arange(count)[:, None], doubts.sum(-1)
        kept = np.lexsort((total, ranks))[:, : plan.hypotheses]
        kept = kept[rows, total[rows, kept].argsort(1, kind="stable")]
        return Hypotheses(positions[rows, kept], logits[rows, kept])

    def _tree_logits(self, canvas: Canvas, view: View, positions: np.ndarray, fold: int | None) -> np.ndarray:
        """The best response in the neighbourhood of each position, as the trees rate their own peaks."""
        indices = np.rint(np.nan_to_num(view.to_grid(positions))).clip(0, np.array(view.shape) - 1).astype(int)
        places = canvas.start(0) + canvas.flat(indices[:, :, None] + neighbourhood(canvas.dimension))
        folds, logits = range(self.trees.plan.folds) if fold is None else [fold], np.full(positions.shape[:2], np.nan)
        for landmark, used in enumerate(np.isfinite(positions[..., 0])):
            near = places[landmark, used]
            each = [self.trees.trees.at(landmark, slice(one, one + 1)) for one in folds]
            responses = [mean_response(canvas.buffer, canvas.strides, trees, near.ravel()) for trees in each]
            logits[landmark, used] = np.reshape(responses, (len(each), *near.shape)).max(-1).mean(0)
        return logits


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
