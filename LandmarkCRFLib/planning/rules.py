"""Derives the plan from a data set's fingerprint, by general rules. None may name a data set or assume a unit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..appearance.plan import ProblemSize
from ..appearance.registry import DEFAULT_LOCALIZER, localizer_named
from ..appearance.working_image import MAX_GRID_POINTS
from ..crf.potentials.geometric import PLANES
from ..data.dataset import Dataset
from ..errors import InputError, SettingError
from ..geometry.procrustes import typical_distances
from ..settings import Chooser
from .fingerprint import Fingerprint
from .overrides import check_edges, check_potentials, given_values
from .plan import Plan

_USUAL_GRID_POINTS = 300_000
_FULL_GRAPH_UP_TO = 20
_SMALL_GRAPH = 15  # landmarks, with which more scales cost hardly any time
_VIEWED_GRID_POINTS = 30_000_000
# Augmentation covers poses up to these; beyond them, cases are aligned and a new image's pose is searched.
_MILD_ROTATION, _MILD_SCALING = 35.0, 1.35


def make_plan(dataset: Dataset, settings: Mapping[str, Any] | None = None) -> Plan:
    """The plan that `train` would follow.

    Args:
        dataset: The training cases.
        settings: Values in place of the rules'. Later rules follow them.

    Returns:
        The plan.

    Raises:
        InputError: If a setting cannot be used, no landmark is placed, or an image is too large.
    """
    return plan_from_fingerprint(dataset, Fingerprint.of(dataset), settings or {})


def plan_from_fingerprint(dataset: Dataset, fingerprint: Fingerprint, settings: Mapping[str, Any]) -> Plan:
    """`make_plan`, for a caller that needs the `fingerprint` too."""
    given = given_values(settings)
    choose, (cases, landmarks, _) = Chooser(given), fingerprint.points.shape
    localizer = localizer_named(choose("localizer", DEFAULT_LOCALIZER))
    effort = choose("effort", 1.0)
    choose("folds", 3)
    choose("chains", True)

    angle, ratio, size_deviation = fingerprint.pose_spread(
        0.1 * np.median(np.linalg.norm(fingerprint.boxes, axis=1).max(1))
    )
    rotate = choose("search_rotation", 0.0 if angle < _MILD_ROTATION else 180.0 if angle > 80 else 1.3 * angle) > 0
    rescale = choose("search_scaling", 1.0 if ratio < _MILD_SCALING else min(8.0, 1.1 * ratio)) > 1
    choose("rotation", 12.0 if rotate else float(np.clip(angle * (0.7 if cases > 50 else 1.0), 8, 30)))
    choose("scaling", 1.12)
    choose("contrast", 0.4)
    choose("cropped_share", 0.3)
    choose("mirroring", True)

    poses = fingerprint.undone_poses(rotate, rescale)
    shapes = np.array([points @ pose.inverse.T for points, pose in zip(fingerprint.points, poses, strict=True)])
    extents = np.array([np.abs(pose.inverse @ box).sum(1) for box, pose in zip(fingerprint.boxes, poses, strict=True)])
    extent = np.median(extents, 0)
    voxel = float(np.median(fingerprint.voxels.min(1) / [pose.scale for pose in poses]))
    spacing = choose("spacing", _spacing(typical_distances(shapes), extent, voxel))
    if np.prod(extents.max(0) / spacing) > MAX_GRID_POINTS:
        largest, error = (
            dataset.cases[int(extents.prod(1).argmax())],
            SettingError if "spacing" in given else InputError,
        )
        raise error(f"{largest.images[0]}: too large for a working grid with the spacing {spacing:g} {dataset.unit}")
    choose("radius", 2.5 * spacing)

    size = ProblemSize(extent, spacing, landmarks, cases, effort)
    _choose_trees(choose, size)
    _choose_precision(choose, size, voxel)
    _choose_graph(choose, dataset.names, fingerprint.mean)
    choose("scales", (1.0,) if rescale else _scales(size_deviation, cases, landmarks))
    _choose_learning(choose, size)
    return Plan(**choose.values, network=localizer.plan(size, given.get("network", {})))


def _case_factor(size: ProblemSize) -> float:
    """Few cases support fewer trees and steps."""
    return float(np.clip((size.cases / 150) ** 0.25, 0.65, 1))


def _landmark_effort(size: ProblemSize) -> float:
    """The effort for each landmark falls once there are many, which keeps training short."""
    return size.effort * min(1.0, (32 / size.landmarks) ** 0.5)


def _choose_trees(choose: Chooser, size: ProblemSize) -> None:
    steps, flat, cases, work = (
        size.extent / size.spacing,
        len(size.extent) == 2,
        _case_factor(size),
        _landmark_effort(size),
    )
    reach = choose("reach", tuple(np.clip(np.ceil(steps / 2), 1, 56 if flat else 40).astype(int).tolist()))
    if len(reach) != len(steps):
        raise SettingError(f"the setting 'reach' needs {len(steps)} numbers, not {len(reach)}")
    choose("trees", _scaled(110 if flat else 120, cases * work**0.5, 24))
    choose("depth", 5)
    choose("views", _scaled(np.clip(_VIEWED_GRID_POINTS / np.prod(steps), 150, 900), size.effort, 30))
    choose("samples", _scaled(3500, work**0.5, 1000))
    choose("judge_steps", _scaled(1600, cases * size.effort, 150))
    choose("hypotheses", 15)


def _choose_precision(choose: Chooser, size: ProblemSize, voxel: float) -> None:
    spacing, flat, cases, work = size.spacing, len(size.extent) == 2, _case_factor(size), _landmark_effort(size)
    # A patch in 3D has fewer steps, so they are longer. A level hardly finer than the one before is left out.
    first, second = (
        max(share * spacing, min(0.9 * voxel, spacing)) for share in ((0.55, 0.25) if flat else (0.8, 0.3))
    )
    choose("precision_spacings", (first, second)[: 1 + (first > 1.4 * second)])
    choose("precision_reach", 20 if flat else 9)
    choose("precision_window", 5 if flat else 4)
    choose("precision_trees", _scaled(120, cases * work**0.5, 20))
    choose("precision_depth", 5)
    choose("precision_patches", _scaled(400 * cases if flat else 120, work, 30))
    choose("precision_samples", _scaled(2500, work**0.5, 1000))


def _choose_graph(choose: Chooser, names: tuple[str, ...], mean_shape: np.ndarray) -> None:
    edges = choose("edges", ())
    topology = choose("topology", "edges" if edges else "full" if len(names) <= _FULL_GRAPH_UP_TO else "nearest")
    check_edges(edges, topology, names)
    choose("neighbours", 12)
    check_potentials(choose("potentials", _potentials(mean_shape)), mean_shape.shape[1])
    choose("tail", 10.0)
    choose("refinement", "unknown")
    choose("node_limit", 30_000)


def _choose_learning(choose: Chooser, size: ProblemSize) -> None:
    effort, by_landmarks = size.effort, min(1.0, (60 if len(size.extent) == 2 else 20) / size.landmarks)
    choose("lessons", _scaled(360, _case_factor(size) * effort * by_landmarks, 30))
    choose("learning_steps", _scaled(120, effort**0.5, 8))
    choose("rivals", "exact" if size.landmarks <= 150 else "gibbs")
    choose("search", "quick" if effort >= 0.5 else "none")
    choose("margin", 2.0)
    choose("learning_rate", 0.1)
    choose("regularization", "l1")
    choose("regularization_weight", 0.0001)


def _scaled(usual: float, factor: float, least: int) -> int:
    return max(least, round(usual * factor))


def _spacing(distances: np.ndarray, extent: np.ndarray, voxel: float) -> float:
    """Some 60 steps across the landmarks or 128 across the image, and nearly 6 between neighbours."""
    apart = np.where(np.isfinite(distances) & (distances > 0), distances, np.nan)
    spacing = extent.max() / 128
    if np.isfinite(apart).any():
        nearest = np.median(np.nanmin(apart[np.isfinite(apart).any(1)], axis=1))
        spacing = min(max(spacing, np.nanmax(apart) / 60), nearest / 5.7)
        spacing = np.clip(spacing, extent.max() / 200, extent.max() / 64)
    return float(max(spacing, voxel, (extent.prod() / _USUAL_GRID_POINTS) ** (1 / len(extent))))


def _scales(deviation: float, cases: int, count: int) -> tuple[float, ...]:
    """Few cases may not show how much size varies, so an upper bound of the `deviation` decides."""
    if deviation * (1 + 2 / cases**0.5) < 0.05:
        return (1.0,)
    steps = range(-2, 3) if deviation >= 0.1 or count <= _SMALL_GRAPH else [-1.5, 0, 1.5]
    return tuple(np.exp(np.multiply(steps, max(deviation, 0.06))).tolist())


def _potentials(mean: np.ndarray) -> tuple[str, ...]:
    """In 3D, angles are taken in the two planes that hold the mean shape's longest axis."""
    longest = int(np.nanstd(mean, axis=0).argmax())
    angles = ["angle"] if mean.shape[1] == 2 else [f"angle:{name}" for name, axes in PLANES.items() if longest in axes]
    return "distance", *angles, "vector", "in-view", "step", "overlap"
