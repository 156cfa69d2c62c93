"""One slice of a scan as a large picture, with its named landmarks and their masks."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from scipy import ndimage

from ..data.scan import Scan
from ..geometry.masks import Mask, box_at
from ..geometry.planes import in_plane_axes, unit_normal
from .drawing import PNG_METADATA, to_grey

_COLOURS = ("#ff6b6b", "#ffa94d", "#ffe066", "#69db7c", "#3bd6e6", "#74a9ff", "#d0a2ff")
_WIDTH, _HEIGHT, _HEADER, _FOOTER = 6.0, 7.0, 0.5, 0.5  # inches; the height is the image's alone
_GAMMA = 0.75  # brightens bone, which is dark beside fluid and fat
_MARGIN = 0.17  # around the landmarks, as a share of their extent
_LABEL_OFFSET = 0.15  # from the leftmost landmark, as a share of the picture's width


class _Slice(NamedTuple):
    box: tuple[slice | int, ...]  # of the image's array
    transform: np.ndarray  # (3, 3): index in the slice -> rightwards and downwards
    points: np.ndarray  # the landmarks, projected onto it


def save_overlay(
    path: Path, scan: Scan, points: Mapping[str, np.ndarray], masks: Mapping[str, Mask], *, title: str, credit: str
) -> None:
    """Write a PNG of the first channel around the landmarks. Of a volume it shows the stored slice at their median.

    Args:
        path: The file.
        scan: The image.
        points: The placed landmarks in the scan's frame, by name.
        masks: On the scan's grid, by the names of their landmarks.
        title: Shown above the image.
        credit: Shown below it.
    """
    shown = _slice_through(scan, np.reshape(list(points.values()), (-1, scan.geometry.dimension)))
    pixels, total = scan.pixels[0][shown.box], _HEADER + _HEIGHT + _FOOTER
    with style.context(["default", {"text.parse_math": False}]):
        figure = Figure(figsize=(_WIDTH, total), facecolor="black")
        axes = figure.add_axes((0, _FOOTER / total, 1, _HEIGHT / total))
        axes.set_axis_off()
        placed = Affine2D(shown.transform) + axes.transData
        axes.imshow(
            (to_grey(pixels.T.astype(float)) / 255) ** _GAMMA,
            "gray",
            vmin=0,
            vmax=1,
            interpolation="bicubic",
            transform=placed,
        )
        whole = box_at((0,) * scan.geometry.dimension, scan.geometry.size)
        centre, size = _view(shown, pixels.shape)
        column = max(shown.points[:, 0].min(initial=centre[0]) - _LABEL_OFFSET * size[0], centre[0] - 0.33 * size[0])
        for index, (name, point) in enumerate(zip(points, shown.points, strict=True)):
            colour = _COLOURS[index % len(_COLOURS)]
            if name in masks and (inside := masks[name].within(whole)[shown.box]).any():
                smooth = ndimage.gaussian_filter(inside.T.astype(float), 0.7)
                axes.contourf(smooth, [0.5, 2], colors=colour, alpha=0.25, transform=placed)
                axes.contour(smooth, [0.5], colors=colour, linewidths=1.3, transform=placed)
            _mark(axes, name, point, column, colour)
        low, high = centre - size / 2, centre + size / 2
        axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
        figure.text(0.5, 1 - _HEADER / total / 2, title, color="white", size=14, ha="center", va="center")
        lines = textwrap.fill(credit, 95)
        figure.text(0.5, _FOOTER / total / 2, lines, color="#b0b6bd", size=7.5, ha="center", va="center")
        figure.savefig(path, format="png", dpi=150, metadata=PNG_METADATA)


def _slice_through(scan: Scan, points: np.ndarray) -> _Slice:
    """In a volume, the slice across its thinnest axis, seen as a radiologist views that plane."""
    geometry = scan.geometry
    if geometry.dimension == 2:
        return _Slice((slice(None),) * 2, geometry.affine, points)
    across = int(np.argmin(geometry.spacing * geometry.size))
    number = round(np.median(geometry.to_index(points)[:, across])) if len(points) else geometry.size[across] // 2
    steps = np.delete(geometry.affine[:3, :3], across, axis=1)
    axes = in_plane_axes(unit_normal(steps))
    transform = np.eye(3)
    transform[:2, :2], transform[:2, 2] = axes @ steps, axes @ geometry.affine[:3, 3]
    return _Slice(tuple(number if axis == across else slice(None) for axis in range(3)), transform, points @ axes.T)


def _view(shown: _Slice, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and size of the region to show: around the landmarks, and within the slice where that is possible."""
    corners = Affine2D(shown.transform).transform(np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * shape - 0.5)
    points, sides = shown.points if len(shown.points) > 1 else corners, np.array([_WIDTH, _HEIGHT])
    size = sides * (np.ptp(points, axis=0) / sides).max() * (1 + 2 * _MARGIN)
    slack = np.maximum(np.ptp(corners, axis=0) - size, 0) / 2
    middle = corners.mean(axis=0)
    return np.clip((points.min(axis=0) + points.max(axis=0)) / 2, middle - slack, middle + slack), size


def _mark(axes: Axes, name: str, point: np.ndarray, column: float, colour: str) -> None:
    """A dot at `point`, and a line from it to its name in the `column` of names."""
    axes.plot([point[0], column], [point[1]] * 2, color=colour, linewidth=0.8, linestyle=(0, (1, 2)))
    axes.plot(*point, "o", color=colour, markeredgecolor="black", markersize=7)
    box = {"boxstyle": "round,pad=0.3", "facecolor": "black", "edgecolor": "none", "alpha": 0.75}
    axes.text(column, point[1], name, color=colour, size=12, weight="bold", ha="right", va="center", bbox=box)
