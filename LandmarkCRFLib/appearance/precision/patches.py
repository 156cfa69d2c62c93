"""The feature planes of square patches around landmarks, for prediction and for training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...kernels import kernel
from ..augmentation import Augmentation
from ..examples import Example
from ..features.buffer import FeatureBuffer
from ..features.planes import FeaturePlanes, compute_planes
from ..view import View, interpolate
from ..working_image import WorkingImage


class TrainingPatches(NamedTuple):
    """Augmented patches around one landmark, each in a slot of `buffer`."""

    buffer: FeatureBuffer
    truths: np.ndarray  # (patch, axis): the landmark's offset from the patch's centre, in grid steps
    folds: np.ndarray


class PatchGrid(NamedTuple):
    """A patch's grid, whose centre has the index `side // 2` along each axis."""

    planes: FeaturePlanes
    level: int  # of the image that it reads
    spacing: float
    side: int

    def read(self, image: WorkingImage, points: np.ndarray) -> FeatureBuffer:
        """The patch around each of `points` (point, axis), in one slot each."""
        buffer, source, dimension = self._buffer(len(points), image), image.levels[self.level], points.shape[1]
        view = View(
            (self.side,) * dimension,
            np.full(dimension, -self.spacing * (self.side // 2)),
            self.spacing * np.eye(dimension),
        )
        affine, bounds = view.in_pixels(image, self.level)
        affines = np.repeat(affine[None], len(points), 0)
        affines[:, -dimension:, 3] += (points @ image.inverse_edges.T * source.size)[:, ::-1]
        _fill(source.pixels, affines, bounds, dimension, buffer.quantization, buffer.all_planes())
        return buffer

    def draw(
        self,
        examples: Sequence[Example],
        landmark: int,
        count: int,
        augmentation: Augmentation,
        jitter: float,
        random: np.random.Generator,
    ) -> TrainingPatches:
        """`count` patches with the landmark up to `jitter` steps off their centre, or none if no example shows it."""
        showing = [example for example in examples if np.isfinite(example.points[landmark, 0])]
        chosen = [showing[k] for k in np.resize(random.permutation(len(showing)), count * bool(showing))]
        buffer = self._buffer(len(chosen), examples[0].image)
        truths = random.uniform(-jitter, jitter, (len(chosen), buffer.dimension))
        for slot, example in enumerate(chosen):
            steps = self.spacing * augmentation.linear_map(buffer.dimension, random)
            origin = example.points[landmark] - steps @ (self.side // 2 + truths[slot])
            view = View((self.side,) * buffer.dimension, origin, steps, None, augmentation.intensity(random))
            buffer.fill(slot, example.image, self.level, view)
        return TrainingPatches(buffer, truths, np.array([example.fold for example in chosen], int))

    def _buffer(self, slots: int, image: WorkingImage) -> FeatureBuffer:
        dimension = len(image.corner)
        return FeatureBuffer(slots, self.planes, image.channels, (self.side,) * dimension, (0,) * dimension)


@kernel
def _fill(
    pixels: np.ndarray,
    affines: np.ndarray,
    bounds: np.ndarray,
    dimension: int,
    quantization: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute all patches in one kernel, or threads would queue for the GIL."""
    for row in range(len(out)):
        values, inside = interpolate(pixels, affines[row], bounds, (1.0, 1.0, 0.0), out.shape[2:])
        compute_planes(values, inside, dimension, quantization, out[row])
