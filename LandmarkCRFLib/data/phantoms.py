"""Synthetic spines for the demo and tests. Their discs look alike, and only counting from the sacrum names them."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..geometry.landmarks import Position
from ..io.annotations.markups import write_markups
from ..io.annotations.mask_files import split_labels
from ..io.files import PathLike, atomic_write
from ..io.images.itk import grid_of
from ..io.images.writer import write_image
from .masks import Masks

_VERTEBRAE = ["S1"] + [f"{part}{n}" for part, count in (("L", 5), ("T", 12), ("C", 7)) for n in range(count, 0, -1)]
_PITCH_MM = 30.0  # from one disc to the next
_SACRUM_MM = 55.0  # room below the lowest disc


def disc_names(count: int) -> list[str]:
    """The names of `count` discs from the sacrum upwards. A chain longer than a human spine is numbered."""
    if count >= len(_VERTEBRAE):
        return [f"disc{number}" for number in range(1, count + 1)]
    return [f"{upper}-{lower}" for lower, upper in pairwise(_VERTEBRAE[: count + 1])]


def spine_phantom(seed: int, dimension: int = 2, **options: Any) -> tuple[sitk.Image, dict[str, Position | None]]:
    """Generate a spine without masks.

    Args:
        seed: The random seed.
        dimension: 2 or 3.
        **options: The keyword arguments of `segmented_phantom`.

    Returns:
        The image and the disc centres that `segmented_phantom` returns.
    """
    return segmented_phantom(seed, dimension, **options)[:2]


def segmented_phantom(
    seed: int,
    dimension: int = 2,
    *,
    landmarks: int = 7,
    spacing: float | tuple[float, ...] | None = None,
    size: tuple[int, ...] | None = None,
    rotation: float = 10.0,
    crop: bool = True,
) -> tuple[sitk.Image, dict[str, Position | None], Masks]:
    """Generate a spine. The sacrum is at the bottom of a 2D image, and inferior in a volume, whose axes are LPS.

    Args:
        seed: The random seed.
        dimension: 2 or 3.
        landmarks: The number of discs.
        spacing: The voxel size in mm, for all axes or for each. The default is 1.5 in 2D and 3 in 3D.
        size: The number of voxels along each axis. The default fits the spine.
        rotation: The largest tilt of the spine, in degrees.
        crop: Whether half of the images lose their upper discs.

    Returns:
        An 8-bit image, the disc centres by name in its physical space, and the discs' masks. A disc outside the image
        has the position None and no mask.
    """
    random = np.random.default_rng(seed)
    step = np.broadcast_to(np.array(spacing or (1.5 if dimension == 2 else 3.0), dtype=float), dimension)
    # Rows: the anatomy's upwards, backwards and sideways directions in the image's space.
    upright = np.array([(0.0, -1.0), (1.0, 0.0)]) if dimension == 2 else np.eye(3)[::-1]
    lean = np.radians(random.uniform(-rotation, rotation))
    axes = upright.copy()
    axes[:2] = np.array([(np.cos(lean), np.sin(lean)), (-np.sin(lean), np.cos(lean))]) @ upright[:2]
    axes /= random.uniform(0.9, 1.1)

    heights = np.cumsum(_PITCH_MM * random.uniform(0.93, 1.07, landmarks))
    heights -= heights[0]
    bend = (random.uniform(4, 12), random.uniform(45, 65), random.uniform(-0.5, 0.5))
    discs = np.column_stack([heights, _curve(heights, *bend), np.zeros(landmarks)])[:, :dimension]
    centres = discs @ np.linalg.inv(axes).T

    low, high = _field_of_view(random, discs, axes, crop)
    shape = np.array(size) if size else np.ceil((high - low) / step).astype(int)
    corner = (low + high - (shape - 1) * step) / 2
    lines = np.ix_(*[(corner[axis] + step[axis] * np.arange(shape[axis])).astype("f4") for axis in range(dimension)])
    anatomy = [sum(np.float32(weight) * line for weight, line in zip(row, lines, strict=True)) for row in axes]
    values, labels = _draw(random, [np.asarray(axis) for axis in anatomy], heights, bend)

    image = sitk.GetImageFromArray(np.ascontiguousarray(values.T), isVector=False)
    origin = random.uniform(-100, 100, dimension).round(1)
    image.SetSpacing(step.tolist())
    image.SetOrigin(origin.tolist())
    inside = np.all((centres >= corner) & (centres <= corner + (shape - 1) * step), axis=1)
    positions = [tuple(centre) for centre in (centres - corner + origin).tolist()]
    names, parts = disc_names(landmarks), dict(split_labels(labels, Path("phantom")))
    geometry = grid_of(image, "phantom").geometry("phantom")
    masks = Masks(geometry, {name: parts.get(n + 1) for n, name in enumerate(names) if inside[n]})
    return image, {name: positions[n] if inside[n] else None for n, name in enumerate(names)}, masks


def write_phantom_dataset(
    folder: PathLike, count: int, dimension: int = 2, seed: int = 0, *, masks: bool = False, **options: Any
) -> Path:
    """Write a data set of phantoms as Slicer would save it: `phantom001.nrrd`, `phantom001.mrk.json`, ...

    Args:
        folder: The folder, which is created if needed.
        count: The number of cases.
        dimension: 2 or 3.
        seed: The random seed of the whole set.
        masks: Whether to write a `.seg.nrrd` for each case too.
        **options: The keyword arguments of `segmented_phantom`.

    Returns:
        The folder.

    Raises:
        InputError: If a file cannot be written.
    """
    folder = Path(folder)
    for number, own_seed in enumerate(np.random.SeedSequence(seed).generate_state(count), 1):
        image, positions, discs = segmented_phantom(int(own_seed), dimension, **options)
        path = folder / f"phantom{number:03}.nrrd"
        with atomic_write(path) as temporary:
            write_image(image, temporary)
        points = np.array([position or (np.nan,) * dimension for position in positions.values()])
        geometry = discs.geometry
        if masks:
            discs.save(path.with_suffix(".seg.nrrd"))
        write_markups(path.with_suffix(".mrk.json"), list(positions), geometry.from_user(points), geometry)
    return folder


def _curve(height: np.ndarray, depth: float, length: float, phase: float) -> np.ndarray:
    return -depth * np.sin(height / length + phase)


def _field_of_view(
    random: np.random.Generator, discs: np.ndarray, axes: np.ndarray, crop: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a box around the sacrum and the discs in view."""
    count, dimension = discs.shape
    lost = int(random.integers(1, max(count // 3, 1) + 1)) if crop and count > 1 and random.random() < 0.5 else 0
    upwards = np.eye(dimension)[0]
    top = discs[count - lost - 1] + upwards * _PITCH_MM * (random.uniform(0.4, 0.6) if lost else random.uniform(0.5, 1))
    ends = np.vstack([discs[: count - lost], top, discs[0] - upwards * _SACRUM_MM]) @ np.linalg.inv(axes).T
    # The box is wide across the spine and tight along it, however the spine leans.
    across = 1 - (axes[0] / np.linalg.norm(axes[0])) ** 2
    margin = across * (55 if dimension == 2 else np.array([32, 48, 48]))
    before, after = margin * random.uniform(0.8, 1.2, (2, dimension))
    return ends.min(axis=0) - before, ends.max(axis=0) + after


def _draw(
    random: np.random.Generator, anatomy: list[np.ndarray], heights: np.ndarray, bend: tuple[float, float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The grey values, and a label map that counts the discs from 1."""

    def soft(depth_mm: np.ndarray) -> np.ndarray:
        return np.clip(0.5 + depth_mm / 3, 0, 1)

    up = anatomy[0]
    back = anatomy[1] - _curve(up, *bend)
    side = anatomy[2] if len(anatomy) == 3 else np.float32(0)
    radius = np.hypot(back, side)
    nearest = np.searchsorted((heights[1:] + heights[:-1]) / 2, up).astype(np.uint16)
    to_disc = np.abs(up - heights.astype("f4")[nearest])
    below = np.maximum(-up, 0)

    column = soft(heights[-1] + 0.8 * _PITCH_MM - up) * soft(up)
    bodies = column * soft(17 - 2.5 * np.minimum(to_disc / 15, 1) - radius) * soft(to_disc - 5)
    discs = soft(4 * (1 - np.hypot(to_disc / 4, radius / 16)))
    sacrum = soft(below - 5) * soft(25 - 0.4 * below - np.hypot(back - 0.012 * below**2, 0.7 * side))
    canal = soft(4 - np.hypot(back - 26, side)) * soft(up + 10)
    bone, disc, fluid, tissue = random.uniform((0.25, 0.55, 0.2, 0.1), (0.35, 0.75, 0.4, 0.2))
    values = tissue + bone * bodies + disc * discs + 1.4 * bone * sacrum + fluid * canal
    values *= 1 + 0.15 * np.sin(up / 90 + back / 70 + random.uniform(0, 2 * np.pi))
    values += random.uniform(0.02, 0.05) * random.standard_normal(values.shape, dtype="f4")
    return np.clip(values * random.uniform(160, 230), 0, 255).astype(np.uint8), (nearest + 1) * (discs > 0.5)
