"""Reads feature planes on lattices that are turned and scaled for each position."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...components import Component
from ...kernels import kernel
from ...parallel import parallel_map, shares
from ..features.buffer import FeatureBuffer
from ..features.planes import INSIDE, FeaturePlanes

Ball = tuple[float, float, tuple[int, ...]]
"""A lattice's step in grid steps, its radius in its own steps, and which of a channel's planes it reads."""
BORDER = -1
"""Among a ball's planes, the one that shows where the image ends."""

_MAX_REACH = 1000


@dataclass(frozen=True)
class Lattice:
    """The inputs of a network: feature planes at points around a position."""

    points: np.ndarray  # float32 (input, axis), in grid steps; inputs at one point follow each other
    planes: np.ndarray  # (input,)

    @classmethod
    def of(cls, balls: Sequence[Ball], planes: FeaturePlanes, channels: int, reach: tuple[int, ...]) -> "Lattice":
        """These `balls` for every image channel, flattened along an axis where the trees' `reach` is shorter."""
        inputs, limits = [], np.maximum(np.subtract(reach, 1), 1)
        firsts = range(1, planes.count(channels), len(planes.planes))
        for step, radius, own in balls:
            ball = np.array(list(itertools.product(range(-int(radius), int(radius) + 1), repeat=len(reach))))
            points = np.unique(np.clip(step * ball[np.linalg.norm(ball, axis=1) <= radius], -limits, limits), axis=0)
            read = dict.fromkeys(INSIDE if plane == BORDER else first + plane for first in firsts for plane in own)
            inputs += [(*point, plane) for point in points for plane in read]
        table = np.array(inputs, np.float32)
        return cls(table[:, :-1].copy(), table[:, -1].astype(np.int64))

    def read(
        self, buffer: FeatureBuffer, slots: np.ndarray, shapes: np.ndarray, centres: np.ndarray, frames: np.ndarray
    ) -> np.ndarray:
        """The inputs (position, input), as bytes.

        Args:
            buffer: The feature planes.
            slots: Each position's view in it.
            shapes: Those views' shapes.
            centres: The positions, as whole grid indices.
            frames: (position, axis, axis), which map the lattice's points to grid steps.
        """
        out, starts = np.empty((len(centres), len(self.planes)), np.uint8), buffer.start(slots)
        own = (self.planes - 1) % len(buffer.quantization)
        outside = np.where(self.planes == INSIDE, 0, buffer.quantization[own, 1]).astype(np.uint8)
        # In 2D, planes 4 to 7 hold the cosine and sine of twice an edge's angle, and the rest those of a gradient's.
        turns = np.where((self.planes == INSIDE) | (own < 4) | (buffer.dimension == 3), -1, own // 8 * 2 + own % 2)
        parallel_map(
            lambda rows: _read(
                buffer.data, buffer.strides, starts[rows], shapes[rows], centres[rows], frames[rows], self.points,
                self.planes, turns, outside, out[rows],
            ),
            shares(len(out)),
        )  # fmt: skip
        return out

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays under their stored names."""
        return {"points": self.points, "planes": self.planes}

    @classmethod
    def load(cls, stored: Component, planes: int, dimension: int) -> "Lattice":
        """The inverse of `arrays`. Raises ValueError unless it reads only that many `planes`."""
        points = stored.array("points", "f", None, dimension)
        read = stored.array("planes", "i", len(points))
        if read.min() < 0 or read.max() >= planes or np.abs(points).max() > _MAX_REACH:
            raise ValueError(f"its lattice must read planes below {planes}, within {_MAX_REACH} steps")
        return cls(points.astype(np.float32), read.astype(np.int64))


@kernel(error_model="numpy")
def _read(
    data: np.ndarray,
    strides: np.ndarray,
    starts: np.ndarray,
    shapes: np.ndarray,
    centres: np.ndarray,
    frames: np.ndarray,
    points: np.ndarray,
    planes: np.ndarray,
    turns: np.ndarray,
    outside: np.ndarray,
    out: np.ndarray,
) -> None:
    """Read the nearest grid point of each input, and turn the planes of direction with the frame.

    `turns` is -1 for a plane without direction, 0 or 1 for a double angle's cosine or sine, and 2 or 3 for a single
    angle's. `outside` is an input's value beyond the image.
    """
    dimension, factors = centres.shape[1], np.empty((4, 2), np.float32)
    moves = np.ones(len(points), np.bool_)
    for k in range(1, len(points)):
        moves[k] = False
        for axis in range(dimension):
            moves[k] |= points[k, axis] != points[k - 1, axis]
    for row in range(len(centres)):
        angle = np.arctan2(frames[row, 1, 0] - frames[row, 0, 1], frames[row, 0, 0] + frames[row, 1, 1])
        for turn in range(0, 4, 2):
            cosine, sine = np.cos((2 - turn // 2) * angle), np.sin((2 - turn // 2) * angle)
            factors[turn, 0], factors[turn, 1], factors[turn + 1, 0], factors[turn + 1, 1] = cosine, sine, -sine, cosine
        address, is_inside = 0, False
        for k in range(len(points)):
            if moves[k]:
                address, is_inside = starts[row], True
                for axis in range(dimension):
                    index = centres[row, axis] + 0.5
                    for column in range(dimension):
                        index += frames[row, axis, column] * points[k, column]
                    is_inside &= 0 <= index < shapes[row, axis]
                    address += int(index) * strides[4 - dimension + axis] if is_inside else 0
                is_inside = is_inside and data[np.uint64(address)] > 0
            turn = turns[k]
            if not is_inside:
                out[row, k] = outside[k]
            elif turn < 0:
                out[row, k] = data[np.uint64(address + planes[k] * strides[0])]
            else:
                first = address + (planes[k] - turn % 2) * strides[0]
                one, other = np.float32(data[np.uint64(first)]), np.float32(data[np.uint64(first + strides[0])])
                turned = factors[turn, 0] * (one - np.float32(128)) + factors[turn, 1] * (other - np.float32(128))
                out[row, k] = min(max(np.int32(turned + np.float32(128.5)), 0), 255)
