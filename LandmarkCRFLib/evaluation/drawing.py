"""Small pictures of images with the places of their landmarks, in 2D and 3D, for overlays and contact sheets."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ..data.scan import Scan

BACKGROUND = "#181818"
PNG_METADATA = {"Software": "LandmarkCRF"}


@dataclass(frozen=True)
class Tile:
    """A small picture of one case, so that a sheet of hundreds holds no scan. Points are (view, landmark, 2) pixels."""

    title: str
    picture: np.ndarray
    points: np.ndarray
    reference: np.ndarray
    flagged: bool


def make_tile(
    title: str, scan: Scan, points: np.ndarray, *, reference: np.ndarray | None = None, size: int, flagged: bool = False
) -> Tile:
    """Render a scan's first channel as a tile. A volume gives two slices side by side, through the points' median.

    Args:
        title: Shown above the tile.
        scan: The image.
        points: (N, D) in the scan's frame, NaN for absent. They are drawn as dots.
        reference: Like `points`, and drawn as rings.
        size: The tile's longer side, in pixels.
        flagged: Shows the title in red.
    """
    geometry = scan.geometry
    edges = np.array(list(product(*[(-0.5, length - 0.5) for length in geometry.size])))
    corners = geometry.from_index(edges)
    low, high = corners.min(axis=0), corners.max(axis=0)
    inside = points[geometry.contains(points)]
    centre = np.median(inside, axis=0) if len(inside) else (low + high) / 2
    planes = view_planes(inside if len(inside) > 1 else corners)

    extents = np.array([(high - low)[list(plane)] for plane in planes])
    step = max(extents[:, 0].sum(), extents[:, 1].max()) / size
    height = max(1, round(extents[:, 1].max() / step))
    marks = np.stack([points, np.full_like(points, np.nan) if reference is None else reference])
    slices: list[np.ndarray] = []
    places = []
    for across, down in planes:
        axes = np.eye(len(low))[[across, down]]
        start = centre.copy()
        start[[across, down]] = low[[across, down]]
        if _points_to_the_head(scan, axes[1]):
            start[down], axes[1] = high[down], -axes[1]
        width = max(1, round((high - low)[across] / step))
        places.append((marks - start) @ axes.T / step + (sum(each.shape[1] for each in slices), 0))
        slices.append(_sample(scan, start, axes * step, width, height))
    shown = np.stack(places, axis=1)
    return Tile(title, to_grey(np.hstack(slices)), shown[0], shown[1], flagged)


def view_planes(points: np.ndarray) -> list[tuple[int, int]]:
    """The (across, down) axes of each view. In 3D both views hold the axis along which the points spread most."""
    if points.shape[1] == 2:
        return [(0, 1)]
    narrow, middle, wide = np.argsort(np.ptp(points, axis=0)).tolist()
    return [(min(other, wide), max(other, wide)) for other in (middle, narrow)]


def _points_to_the_head(scan: Scan, direction: np.ndarray) -> bool:
    start, end = scan.geometry.to_physical(np.stack([0 * direction, direction]))
    return bool((end - start)[2] > 0.7 * np.linalg.norm(end - start))


def _sample(scan: Scan, start: np.ndarray, steps: np.ndarray, width: int, height: int) -> np.ndarray:
    """The first channel on a plane, as rows; NaN off the image. Four samples a pixel keep shrunken pictures smooth."""
    origin, *ends = scan.geometry.to_index(np.stack([start, start + steps[0], start + steps[1]]))
    across, down = (
        np.outer(end - origin, np.arange(2 * count) / 2 + 0.25)
        for end, count in zip(ends, (width, height), strict=True)
    )
    indices = (origin[:, None] + across)[:, None, :] + down[:, :, None]
    values = ndimage.map_coordinates(scan.pixels[0], indices, np.float32, order=1, mode="nearest")
    for index, length in zip(indices, scan.geometry.size, strict=True):
        values[(index < -0.5) | (index > length - 0.5)] = np.nan
    return (values[::2, ::2] + values[::2, 1::2] + values[1::2, ::2] + values[1::2, 1::2]) / 4


def to_grey(values: np.ndarray) -> np.ndarray:
    """`values` in 8 bits, between two of their percentiles. NaN is black."""
    seen = values[np.isfinite(values)]
    low, high = np.percentile(seen, [1, 99.5]) if seen.size else (0, 0)
    return (255 * np.nan_to_num((values - low) / ((high - low) or 1)).clip(0, 1)).astype(np.uint8)


def abbreviate(text: str, length: int = 24) -> str:
    """`text` on one line, with its middle replaced by an ellipsis if it is longer than `length`."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"
