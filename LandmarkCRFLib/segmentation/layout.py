"""Where each landmark's patch lies in an image, as learned from the training masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.cases import Case
from ..data.dataset import Dataset
from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.masks import Mask
from ..geometry.procrustes import mean_shape
from ..names import name_key, some_of
from ..progress import Progress, silent
from .orientation import covariance, local_pose, mean_turn, principal_axes


class Placement(NamedTuple):
    """The point `p` of a patch, measured from its middle, lies at `centre + axes @ p` in the frame."""

    centre: np.ndarray
    axes: np.ndarray


@dataclass(frozen=True, eq=False)
class Structure:
    """One training mask."""

    case: Case
    geometry: Geometry
    points: np.ndarray  # all landmarks of the case
    landmark: int
    mask: Mask


@dataclass(frozen=True, eq=False)
class Layout:
    shape: np.ndarray  # (N, D): the landmarks' mean positions
    turns: np.ndarray  # (N, D, D): each structure's standard orientation in the mean shape
    offsets: np.ndarray  # (N, D): from the landmark to the structure's centre, along the patch's axes
    follows_size: bool  # whether patches grow with the distance between the landmarks

    def place(self, points: np.ndarray, landmark: int) -> Placement:
        pose = local_pose(points, self.shape, landmark)
        axes = pose.rotation @ self.turns[landmark] * (pose.scale if self.follows_size else 1.0)
        return Placement(points[landmark] + axes @ self.offsets[landmark], axes)


def read_structures(dataset: Dataset, progress: Progress = silent) -> tuple[tuple[str, ...], list[Structure]]:
    """The landmarks that some case places, and every mask that is named after a placed one."""
    cases = dataset.masked_cases()
    geometries = [dataset.geometry(case) for case in cases]
    points = np.array([dataset.annotation(*pair).points for pair in zip(cases, geometries, strict=True)])
    seen = np.isfinite(points[..., 0]).any(0)
    names = tuple(name for name, is_seen in zip(dataset.names, seen, strict=True) if is_seen)
    structures: list[Structure] = []
    spellings: dict[str, None] = {}
    for done, (case, geometry, own) in enumerate(zip(cases, geometries, points[:, seen], strict=True), 1):
        masks = dataset.masks(case, geometry)
        spellings |= dict.fromkeys(masks)
        by_key = {name_key(name): mask for name, mask in masks.items()}
        for landmark in np.flatnonzero(np.isfinite(own[:, 0])).tolist():
            if mask := by_key.get(name_key(names[landmark])):
                structures.append(Structure(case, geometry, own, landmark, mask))
        progress("Reading masks", done / len(cases))
    if not structures:
        raise InputError(
            f"{dataset.folder}: no mask ({some_of(spellings) or 'all are empty'}) has the name of a placed landmark "
            f"({some_of(names)}); rename the segments, or name the values in labels.csv"
        )
    return names, structures


def learn_layout(structures: Sequence[Structure]) -> Layout:
    cases = np.array(list({structure.case: structure.points for structure in structures}.values()))
    # A landmark that shares no case with others lands anywhere in the mean shape; the pose's misfit tells.
    shape = np.nan_to_num(mean_shape(cases)[0])
    count, dimension = shape.shape
    poses = [local_pose(structure.points, shape, structure.landmark) for structure in structures]
    spreads = [
        pose.rotation.T @ covariance(structure.mask, structure.geometry) @ pose.rotation
        for structure, pose in zip(structures, poses, strict=True)
    ]
    usual = np.median([principal_axes(spread).lengths for spread in spreads], axis=0)
    found = [principal_axes(spread, usual) for spread in spreads]
    owners = np.array([structure.landmark for structure in structures])
    groups = {landmark: np.flatnonzero(owners == landmark).tolist() for landmark in np.unique(owners).tolist()}

    sizes, scales = np.log([axes.lengths for axes in found]).mean(1), np.log([pose.scale for pose in poses])
    as_is, scaled = (sum(len(rows) * logs[rows].var() for rows in groups.values()) for logs in (sizes, sizes - scales))
    turns, offsets = np.tile(np.eye(dimension), (count, 1, 1)), np.zeros((count, dimension))
    layout = Layout(shape, turns, offsets, follows_size=bool(scaled < 0.5 * as_is))
    for landmark, rows in groups.items():
        turns[landmark] = mean_turn([found[row] for row in rows])
        centres = [in_patch(one, layout, one.mask.indices().mean(0)) for one in (structures[row] for row in rows)]
        offsets[landmark] = np.median(centres, axis=0)
    return layout


def in_patch(structure: Structure, layout: Layout, indices: np.ndarray) -> np.ndarray:
    """Voxels of a structure's image, measured from the middle of its patch along the patch's axes."""
    centre, axes = layout.place(structure.points, structure.landmark)
    return (structure.geometry.from_index(indices) - centre) @ np.linalg.inv(axes).T
