"""Contact sheets: many tiles with their landmarks in one PNG file.

They are drawn with Pillow, since Matplotlib needs about 100 bytes for each pixel of an image that it shows.
"""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib import colormaps, get_data_path
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from ..io.files import atomic_write
from .drawing import BACKGROUND, PNG_METADATA, Tile, abbreviate

MAX_LABELS_ON_A_TILE = 24
_MARGIN, _TITLE_HEIGHT, _LINE_HEIGHT, _HEADING_HEIGHT = 12, 24, 18, 36
_DOT_RADIUS, _RING_RADIUS = 2.7, 6.6
_SUBPIXELS = 4  # positions and samples along a pixel's side, for smooth marks
_MARK_REACH = 8  # pixels from a mark's centre to the border of its mask

Colour = str | tuple[int, ...]


def save_sheet(path: Path, tiles: Sequence[Tile], names: Sequence[str], heading: str, *, label_points: bool) -> None:
    """Write `tiles` under `heading` as a contact sheet, to the PNG file `path`.

    The landmarks' `names` stand beside the points if `label_points` is set and they are few, and else in a legend.
    """
    label_points = label_points and len(names) <= MAX_LABELS_ON_A_TILE
    colours = [tuple(row[:3]) for row in colormaps["turbo"](np.linspace(0.1, 0.95, len(names)), bytes=True).tolist()]
    labels = list(map(abbreviate, names))
    width = max(tile.picture.shape[1] for tile in tiles) + _MARGIN
    height = max(tile.picture.shape[0] for tile in tiles) + _TITLE_HEIGHT
    columns = min(len(tiles), max(4, round(math.sqrt(1.5 * len(tiles) * height / width))))
    sheet_width = max(columns * width + _MARGIN, math.ceil(_font(13).getlength(heading)) + 2 * _MARGIN, 600)
    legend_width = 36 + math.ceil(max(map(_font().getlength, labels)))
    legend_columns = max(1, (sheet_width - _MARGIN) // legend_width)
    top = _HEADING_HEIGHT + (0 if label_points else _LINE_HEIGHT * math.ceil(len(names) / legend_columns))

    sheet = Image.new("RGB", (sheet_width, top + math.ceil(len(tiles) / columns) * height + _MARGIN), BACKGROUND)
    draw = ImageDraw.Draw(sheet, "RGBA")
    draw.text((_MARGIN, 22), heading, "white", _font(13), "ls")
    for index, label in enumerate(() if label_points else labels):
        row, column = divmod(index, legend_columns)
        x, y = _MARGIN + 5 + column * legend_width, _HEADING_HEIGHT + 6 + row * _LINE_HEIGHT
        _draw_circle(sheet, x, y, colours[index], 4.5)
        draw.text((x + 10, y), label, "white", _font(), "lm")
    corners = [
        (_MARGIN + index % columns * width, top + index // columns * height + _TITLE_HEIGHT)
        for index in range(len(tiles))
    ]
    for tile, (left, upper) in zip(tiles, corners, strict=True):
        sheet.paste(Image.fromarray(tile.picture), (left, upper))
        title = abbreviate(tile.title, width // 7)
        draw.text((left, upper - 5), title, "#ff7060" if tile.flagged else "white", _font(), "ls")
    for tile, corner in zip(tiles, corners, strict=True):  # afterwards, since a label may reach into the next tile
        _draw_points(sheet, tile, corner, colours, labels if label_points else ())

    metadata = PngInfo()
    for key, value in PNG_METADATA.items():
        metadata.add_text(key, value)
    with atomic_write(path) as temporary:
        sheet.save(temporary, "PNG", pnginfo=metadata, compress_level=2)


def is_sheet(path: Path) -> bool:
    """Whether `path` is a PNG file with the metadata that `save_sheet` writes."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return PNG_METADATA.items() <= picture.info.items()
    except (OSError, Image.DecompressionBombError):
        return False


def _draw_points(
    sheet: Image.Image, tile: Tile, corner: tuple[int, int], colours: Sequence[Colour], labels: Sequence[str]
) -> None:
    """Points outside the tile are clamped to its edge, so that they stay visible and off the other tiles."""
    points, rings = (each.clip(0, tile.picture.shape[::-1]) + corner for each in (tile.points, tile.reference))
    for x, y in rings[np.isfinite(rings).all(axis=-1)].tolist():
        _draw_circle(sheet, x, y, "white", _RING_RADIUS + 0.6, hole=_RING_RADIUS - 0.6)
    for view, landmark in np.argwhere(np.isfinite(points).all(axis=-1)).tolist():
        x, y = points[view, landmark].tolist()
        _draw_circle(sheet, x, y, "black", _DOT_RADIUS + 0.6)
        _draw_circle(sheet, x, y, colours[landmark], _DOT_RADIUS)
    draw = ImageDraw.Draw(sheet, "RGBA")
    for label, (x, y) in zip(labels, points[0].tolist(), strict=False):
        if math.isfinite(x):
            place = round(x) + 11, round(y)
            left, upper, right, lower = draw.textbbox(place, label, _font(), "lm")
            draw.rectangle((left - 2, upper - 2, right + 1, lower + 1), (0, 0, 0, 140))
            draw.text(place, label, "white", _font(), "lm")


def _draw_circle(sheet: Image.Image, x: float, y: float, colour: Colour, radius: float, hole: float = 0) -> None:
    """Draw an antialiased disc, or a ring if it has a `hole`. (0, 0) is the outer corner of the first pixel."""
    (column, across), (row, down) = (divmod(round(value * _SUBPIXELS), _SUBPIXELS) for value in (x, y))
    sheet.paste(colour, (column - _MARK_REACH, row - _MARK_REACH), _circle_mask(across, down, radius, hole))


@cache
def _circle_mask(across: int, down: int, radius: float, hole: float) -> Image.Image:
    steps = np.arange((2 * _MARK_REACH + 1) * _SUBPIXELS) + 0.5 - _MARK_REACH * _SUBPIXELS
    distances = np.hypot(steps - across, steps[:, None] - down) / _SUBPIXELS
    return Image.fromarray(((hole <= distances) & (distances <= radius)) * np.uint8(255)).reduce(_SUBPIXELS)


@cache
def _font(size: int = 11) -> ImageFont.FreeTypeFont:
    """Matplotlib's font, which has more alphabets than Pillow's own."""
    with Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf").open("rb") as file:
        return ImageFont.truetype(file, size)
