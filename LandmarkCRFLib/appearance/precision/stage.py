"""Applies the precision stage: trees around a landmark vote for its offset, and correlation filters correct that.

It sees one landmark at a time and has no shape model; by its title, US patent 9,928,443 covers that combination.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ...kernels import kernel
from ...parallel import parallel_map, shares
from ..boosting.ensemble import Trees, fold_range, load_trees, mean_response, pick, pick_folds
from ..features.planes import FeaturePlanes
from ..protocol import ModelShape
from ..working_image import Length, WorkingImage
from .filters import Filters
from .patches import PatchGrid

Spacings = Annotated[tuple[Length, ...], Meta(min_length=1, max_length=4)]
PatchReach = Annotated[int, Meta(ge=2, le=40)]
Window = Annotated[int, Meta(ge=1, le=10)]


class PrecisionConfig(Schema, frozen=True):
    """The patches that the trees read, and how their votes are joined. Lengths other than `spacings` are grid steps."""

    FORMAT = "precision-stage"

    spacings: Spacings  # of the grids on the image's levels 1, 2, ...
    reach: PatchReach  # the longest feature offset
    window: Window  # how far from the landmark the trees were trained
    voter_range: Annotated[float, Meta(gt=0, le=1)] = 0.6  # how far from the centre voters lie, as a share of that
    voter_slack: Annotated[float, Meta(ge=0)] = 0.7  # by which a voter's distance may exceed that range
    mean_shift_steps: Annotated[int, Meta(ge=1, le=100)] = 4
    mean_shift_power: Annotated[float, Meta(ge=0)] = 2.0  # a vote weighs (1 + its squared distance) to minus this

    @property
    def half_width(self) -> int:
        """From a patch's centre to its border."""
        return self.reach + self.window

    def voters(self, dimension: int) -> np.ndarray:
        """The steps (voter, axis) from a patch's centre to the grid points that vote: a ball, in a checkerboard."""
        half = max(1, round(self.voter_range * self.window))
        steps = np.indices((2 * half + 1,) * dimension).reshape(dimension, -1).T - half
        return steps[(steps.sum(1) % 2 == 0) & (np.linalg.norm(steps, axis=1) <= half + self.voter_slack)]

    def grid(self, planes: FeaturePlanes, level: int) -> PatchGrid:
        """That of the trees' patches on that level."""
        return PatchGrid(planes, level + 1, self.spacings[level], 2 * self.half_width + 1)


@dataclass(frozen=True)
class PrecisionStage:
    """One ensemble for each landmark, level and fold. Where a method takes a `fold`, None means the mean of all."""

    trees: Trees  # (landmark, level, fold, tree, ...); each response is an offset in grid steps
    gains: np.ndarray  # (landmark, level): the share of that level's correction that is applied
    config: PrecisionConfig
    planes: FeaturePlanes
    filters: tuple[Filters, ...] = ()  # without each fold, which are not stored, and last of all cases; or none
    filter_gains: np.ndarray | None = None  # (landmark,)

    def apply(self, image: WorkingImage, points: np.ndarray, fold: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Correct `points` (landmark, axis) level by level, and then by the filters. Rows of NaN stay so.

        Returns:
            The corrected points, and each one's `vote` scatter as the mean over the levels.
        """
        points, scatter, spacings = points.copy(), np.zeros(len(points)), self.config.spacings
        placed = np.flatnonzero(np.isfinite(points[:, 0]))

        def correct(landmarks: np.ndarray) -> None:
            for level, spacing in enumerate(spacings):
                offsets, spread = self.vote(image, level, landmarks, points[landmarks], fold)
                points[landmarks] += spacing * self.gains[landmarks, level, None] * offsets
                scatter[landmarks] += spread / len(spacings)
            if self.filter_gains is not None and len(landmarks := landmarks[self.filter_gains[landmarks] > 0]):
                offsets = self.filters[-1 if fold is None else fold].offsets(image, landmarks, points[landmarks])
                points[landmarks] += self.filter_gains[landmarks, None] * offsets

        parallel_map(correct, [placed[some] for some in shares(len(placed))])
        return points, scatter

    def vote(
        self, image: WorkingImage, level: int, landmarks: np.ndarray, points: np.ndarray, fold: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For `landmarks` at `points`, the mode of one level's votes and their mean distance from it, in grid steps."""
        config = self.config
        voters, buffer = config.voters(points.shape[1]), config.grid(self.planes, level).read(image, points)
        offsets = _predict_offsets(
            buffer.all_planes(), buffer.strides, self.trees, landmarks, level,
            fold_range(fold, self.trees.leaves.shape[2]), buffer.flat(config.half_width + voters),
        )  # fmt: skip
        votes = voters + offsets
        modes = votes.mean(1, keepdims=True)
        for _ in range(config.mean_shift_steps):
            squares = np.square(votes - modes).sum(-1, keepdims=True)
            weights = (1 + squares) ** -config.mean_shift_power
            modes = (weights * votes).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
        return modes[:, 0], np.sqrt(squares).mean((1, 2))

    def save(self) -> Component:
        """The stored form."""
        parts = {"planes": Component.of(self.planes)}
        if self.filter_gains is not None:
            stored = self.filters[-1].save()
            parts["filters"] = replace(stored, arrays={**stored.arrays, "gains": self.filter_gains})
        return Component.of(self.config, self.trees.arrays() | {"gains": self.gains}, parts)

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> "PrecisionStage":
        """The inverse of `save`. Raises ValueError for content that does not fit `shape`."""
        config, planes = stored.config(PrecisionConfig), FeaturePlanes.load(stored.parts["planes"], shape.dimension)
        leading, reach = (shape.landmarks, len(config.spacings)), (config.reach,) * shape.dimension
        trees = load_trees(stored, (*leading, None), shape.dimension, planes.count(shape.channels), reach)
        stage = cls(trees, stored.array("gains", "f", *leading), config, planes)
        if filters := stored.parts.get("filters"):
            gains, own = filters.array("gains", "f", shape.landmarks), Filters.load(filters, shape, planes)
            ratios = np.divide(own.config.spacings, (config.spacings[0], config.spacings[-1]))
            if np.abs(gains - 0.5).max() > 0.5 or np.abs(np.log10(ratios)).max() > 1:
                raise ValueError("its filters must have gains of 0 to 1, and spacings near those of its trees")
            return replace(stage, filters=(own,), filter_gains=gains)
        return stage


@kernel
def _predict_offsets(
    patches: np.ndarray,
    strides: np.ndarray,
    trees: Trees,
    landmarks: np.ndarray,
    level: int,
    folds: tuple[int, int],
    addresses: np.ndarray,
) -> np.ndarray:
    """The offsets (landmark, address, axis) that each landmark's trees predict in its patch."""
    dimension = trees.leaves.shape[-1]
    offsets = np.empty((len(landmarks), len(addresses), dimension), np.float32)
    for row, landmark in enumerate(landmarks):
        own = pick_folds(pick(pick(trees, landmark), level), folds)
        found = mean_response(patches[row].ravel(), strides, own, addresses)
        for voter in range(len(addresses)):
            for axis in range(dimension):
                offsets[row, voter, axis] = found[voter, axis]
    return offsets
