"""Pictures of landmarks on their images, in 2D and 3D: overlays and contact sheets."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image
from scipy import ndimage

from ..data.scan import Scan
from ..io.files import atomic_write

DOTS_PER_INCH = 100
MAX_LABELS_ON_A_TILE = 24
PNG_METADATA = {"Software": "LandmarkCRF"}
# A name such as `$x$` stays as it is, whatever the user's matplotlibrc says.
STYLE = {"text.parse_math": False, "text.usetex": False, "text.color": "white", "font.size": 8}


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
    return Tile(title, _to_grey(np.hstack(slices)), shown[0], shown[1], flagged)


def save_sheet(path: Path, tiles: Sequence[Tile], names: Sequence[str], heading: str, *, label_points: bool) -> None:
    """Write `tiles` under `heading` as a contact sheet, to the PNG file `path`.

    The landmarks' `names` stand beside the points if `label_points` is set and they are few, and else in a legend.
    """
    label_points = label_points and len(names) <= MAX_LABELS_ON_A_TILE
    colours = colormaps["turbo"](np.linspace(0.1, 0.95, len(names)))
    margin, title_height, line_height = 12, 24, 18
    width = max(tile.picture.shape[1] for tile in tiles) + margin
    height = max(tile.picture.shape[0] for tile in tiles) + title_height
    columns = min(len(tiles), max(4, round(math.sqrt(1.5 * len(tiles) * height / width))))
    sheet_width = max(columns * width + margin, 7 * len(heading), 600)
    legend_columns = max(1, sheet_width // (60 + 8 * max(map(len, map(abbreviate, names)))))
    top = 36 if label_points else 44 + line_height * math.ceil(len(names) / legend_columns)
    sheet_height = top + math.ceil(len(tiles) / columns) * height + margin

    with picture_file(path, sheet_width, sheet_height) as figure:
        # One set of axes in sheet pixels draws many times faster than one for each tile.
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, sheet_width), ylim=(sheet_height, 0))
        axes.set_axis_off()
        background = np.full((sheet_height, sheet_width), 0x18, np.uint8)
        axes.text(margin, 22, heading, size=9)
        for index, tile in enumerate(tiles):
            left, upper = margin + index % columns * width, top + index // columns * height + title_height
            background[upper : upper + tile.picture.shape[0], left : left + tile.picture.shape[1]] = tile.picture
            colour = "#ff7060" if tile.flagged else "white"
            axes.text(left, upper - 5, abbreviate(tile.title, width // 7), color=colour)
            _draw_points(axes, tile, np.array([left, upper]), colours, names if label_points else ())
        figure.figimage(np.repeat(background[..., None], 3, axis=2), origin="upper", zorder=-1)
        if not label_points:
            dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
            legend = axes.legend(dots, ["x"] * len(names), ncols=legend_columns, frameon=False, loc="upper left",
                                 bbox_to_anchor=(0, 28), bbox_transform=axes.transData, handletextpad=0)  # fmt: skip
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set_text(abbreviate(name))  # set afterwards, because a legend drops labels that start with "_"


@contextmanager
def picture_file(path: Path, width: int, height: int) -> Iterator[Figure]:
    """Give a dark figure of `width` by `height` pixels, and save it to the PNG file `path` when the block ends."""
    with rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # such letters show as boxes
        figure = Figure(figsize=(width / DOTS_PER_INCH, height / DOTS_PER_INCH), dpi=DOTS_PER_INCH)
        yield figure
        with atomic_write(path) as temporary:
            figure.savefig(temporary, format="png", dpi=DOTS_PER_INCH, facecolor="#181818", metadata=PNG_METADATA)


def is_sheet(path: Path) -> bool:
    """Whether `path` is a PNG file with the metadata that `picture_file` writes."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return PNG_METADATA.items() <= picture.info.items()
    except (OSError, Image.DecompressionBombError):
        return False


def _draw_points(axes: Axes, tile: Tile, corner: np.ndarray, colours: np.ndarray, labels: Sequence[str]) -> None:
    """Points outside the tile are clamped to its edge, so that they stay visible and off the other tiles."""
    points, rings = (corner + each.clip(0, tile.picture.shape[::-1]) for each in (tile.points, tile.reference))
    if np.isfinite(rings).any():
        axes.scatter(rings[..., 0], rings[..., 1], s=90, facecolors="none", edgecolors="white", linewidths=0.9)
    colours_of_all_views = np.tile(colours, (len(points), 1))
    axes.scatter(points[..., 0], points[..., 1], s=16, c=colours_of_all_views, edgecolors="black", linewidths=0.4)
    backdrop = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 1}
    for label, (x, y) in zip(labels, points[0], strict=False):
        if np.isfinite(x):
            axes.text(x + 11, y, abbreviate(label), va="center", bbox=backdrop)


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
    rows, columns = (np.mgrid[: 2 * height, : 2 * width] + 0.5) / 2
    places = start + columns[..., None] * steps[0] + rows[..., None] * steps[1]
    indices = np.moveaxis(scan.geometry.to_index(places), -1, 0)
    values = ndimage.map_coordinates(scan.pixels[0], indices, np.float32, order=1, mode="nearest")
    values[~scan.geometry.contains(places)] = np.nan
    return values.reshape(height, 2, width, 2).mean(axis=(1, 3))


def _to_grey(values: np.ndarray) -> np.ndarray:
    seen = values[np.isfinite(values)]
    low, high = np.percentile(seen, [1, 99.5]) if seen.size else (0, 0)
    return (255 * np.nan_to_num((values - low) / ((high - low) or 1)).clip(0, 1)).astype(np.uint8)


def abbreviate(text: str, length: int = 24) -> str:
    """`text` on one line, with its middle replaced by an ellipsis if it is longer than `length`."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"
