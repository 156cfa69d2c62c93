"""The judge: one perceptron for all landmarks, which says of a place whose it is, and where exactly that one lies.

Trees learn each landmark alone and from few bytes at a time. The judge weighs hundreds at once, and what it learns of
one landmark serves all that look alike.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from ..io.archive import Archive
from ..kernels import kernel
from ..parallel import parallel_map
from .canvas import Canvas
from .perceptron import Layer, activations
from .planes import plane_count, planes_by_step
from .trees import check_probes, fold_span

FARTHEST_MOVE = 2.5  # grid steps along an axis
_STEPS = (2, 6, 14)
_BALL = {2: 4.5, 3: 2.0}  # its radius, in such steps
_BLOCK = 72  # places at a time; fixed, so that the number of threads cannot change a sum


def probes_of(channels: int, reach: tuple[int, ...]) -> np.ndarray:
    """Rows of a plane and three grid steps: three balls of lattice points, each coarser than the one before."""
    dimension = len(reach)
    ball = np.array(list(itertools.product(range(-4, 5), repeat=dimension)))
    ball = ball[np.linalg.norm(ball, axis=1) <= _BALL[dimension]]
    return np.array(
        [
            (plane, *[0] * (3 - dimension), *steps)
            for length, planes in zip(_STEPS, planes_by_step(channels, dimension), strict=True)
            for plane in planes
            for steps in np.unique(np.clip(length * ball, np.negative(reach), reach), axis=0)
        ],
        np.int32,
    )


@kernel
def read_probes(buffer: np.ndarray, places: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(places)):
        for k in range(len(offsets)):
            out[row, k] = buffer[np.uint64(places[row] + offsets[k])]


@dataclass(frozen=True)
class Judge:
    folds: list[list[Layer]]
    probes: np.ndarray
    taught: np.ndarray  # (fold, landmark): whether that fold's training cases showed it

    @classmethod
    def read(
        cls, archive: Archive, group: str, folds: int, count: int, channels: int, reach: tuple[int, ...]
    ) -> "Judge":
        probes, stacked = archive.array(f"{group}/probes", "i", None, 4), []
        check_probes(probes, plane_count(channels, len(reach)), reach)
        inputs = len(probes)
        for depth, outputs in enumerate((None, None, (1 + len(reach)) * count)):
            weights = archive.array(f"{group}/weights-{depth}", "f", folds, inputs, outputs)
            inputs = weights.shape[-1]
            stacked.append((weights, archive.array(f"{group}/biases-{depth}", "f", folds, inputs)))
        if any(array.dtype != np.float32 or np.abs(array).max() > 1e6 for layer in stacked for array in layer):
            raise ValueError("its judge holds the wrong kind of number")
        layers = [[Layer(weights[fold], biases[fold]) for weights, biases in stacked] for fold in range(folds)]
        return cls(layers, probes, archive.array(f"{group}/taught", "b", folds, count))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"probes": self.probes, "taught": self.taught} | {
            f"{name}-{depth}": np.array([getattr(layer, name) for layer in layers])
            for depth, layers in enumerate(zip(*self.folds, strict=True))
            for name in Layer._fields
        }

    def knows(self, fold: int | None) -> np.ndarray:
        """For each landmark, whether its verdicts mean anything."""
        return np.asarray(self.taught[slice(*fold_span(fold, len(self.folds)))].any(0))

    def verdicts(
        self, canvas: Canvas, places: np.ndarray, fold: int | None, whose: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits (place, landmark), and the grid steps (place, landmark, axis) from there to the landmark.

        If `whose` names a landmark for each place, there are two: that one, and anyone at all, who has no steps.
        """
        offsets, folds = self.probes @ canvas.strides, slice(*fold_span(fold, len(self.folds)))
        shares = (self.taught[folds] / self.taught[folds].sum(0).clip(1)).astype(np.float32)
        known, shape = self.knows(fold), (1 + canvas.dimension, shares.shape[1])
        outputs = np.zeros((len(places), shape[0], shape[1] if whose is None else 2), np.float32)

        def judge(start: int) -> None:
            some = slice(start, start + _BLOCK)
            inputs = np.empty((len(places[some]), len(offsets)), np.float32)
            read_probes(canvas.buffer, places[some], offsets, inputs)
            each = [activations(layers, inputs)[-1].reshape(-1, *shape) for layers in self.folds[folds]]
            mean = (shares[:, None, None] * each).sum(0)
            if whose is None:
                outputs[some] = mean
                return
            outputs[some, :, :1] = np.take_along_axis(mean, whose[some, None, None], 2)
            chances = (known / (1 + np.exp(-mean[:, 0].clip(-30)))).sum(1).clip(1e-6, 0.95)
            outputs[some, 0, 1] = np.log(chances / (1 - chances))

        parallel_map(judge, range(0, len(places), _BLOCK))
        moves = outputs[:, 1:]
        return outputs[:, 0], moves.clip(-FARTHEST_MOVE, FARTHEST_MOVE, out=moves).transpose(0, 2, 1)
