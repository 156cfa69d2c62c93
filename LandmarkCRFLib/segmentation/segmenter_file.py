"""What a segmenter's file holds."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np

from ..geometry.grids import Unit
from ..io.archive import Signature, open_archive, write_archive
from ..io.files import PathLike
from ..names import has_control_character, name_key
from ..networks.availability import require_torch
from .layout import Layout
from .plan import SegmenterPlan

if TYPE_CHECKING:
    from .segmenter import Segmenter

FORMAT = "landmarkcrf-segmenter"
SIGNATURE = Signature(FORMAT, 1)

_Names = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class _Header(Signature):
    names: _Names
    landmarks: _Names
    channels: _Names
    unit: Unit
    plan: SegmenterPlan
    follows_size: bool
    mirror_axes: tuple[int, ...]
    steps: int


def write_segmenter(segmenter: "Segmenter", path: PathLike) -> None:
    from ..networks.weights import arrays_of

    layout = segmenter.layout
    header = _Header(
        SIGNATURE.format, SIGNATURE.version, segmenter.names, segmenter.landmarks, segmenter.channels, segmenter.unit,
        segmenter.plan, layout.follows_size, segmenter.mirror_axes, segmenter.steps,
    )  # fmt: skip
    groups: dict[str, Mapping[str, np.ndarray]] = {
        "layout": {"shape": layout.shape, "turns": layout.turns, "offsets": layout.offsets},
        "intensity": {"histogram": segmenter.histogram},
        "members": arrays_of(segmenter.members),
    }
    write_archive(path, header, groups)


def load_segmenter(path: PathLike) -> "Segmenter":
    require_torch("A segmenter")
    with open_archive(path, SIGNATURE) as archive:
        header = archive.header(_Header)
        plan, count, channels = header.plan, len(header.landmarks), len(header.channels)
        dimension = len(plan.patch)
        is_named = len(set(map(name_key, header.landmarks))) == count and set(header.names) <= set(header.landmarks)
        if not is_named or any(map(has_control_character, header.landmarks)):
            raise ValueError("its structures' names are wrong")
        if header.mirror_axes != tuple(axis for axis in range(dimension) if axis in header.mirror_axes):
            raise ValueError("its mirror axes are wrong")
        turns = archive.array("layout/turns", "f", count, dimension, dimension)
        if not np.allclose(turns @ turns.transpose(0, 2, 1), np.eye(dimension), atol=1e-6):
            raise ValueError("its orientations are no rotations")
        shape, offsets = (archive.array(f"layout/{name}", "f", count, dimension) for name in ("shape", "offsets"))
        histogram = archive.array("intensity/histogram", "f", channels, plan.quantiles)

        from ..networks.weights import read_network
        from .segmenter import Segmenter
        from .vnet import ensemble

        members = read_network(archive, "members", lambda: ensemble(plan, channels))
    return Segmenter(
        header.names, header.landmarks, header.channels, header.unit, plan,
        Layout(shape, turns, offsets, header.follows_size), histogram, header.mirror_axes, members, header.steps,
    )  # fmt: skip
