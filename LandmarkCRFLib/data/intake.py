"""Reading an image as a model or a segmenter takes it, and refusing one that does not fit."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol

from ..errors import InputError
from .cases import Case
from .geometry import Geometry, Unit
from .images import open_image
from .scan import Scan, Source, read_scan


class Taker(Protocol):
    """A model or a segmenter."""

    noun: ClassVar[str]  # for messages

    @property
    def dimension(self) -> int: ...

    @property
    def channels(self) -> tuple[str, ...]: ...

    @property
    def unit(self) -> Unit: ...


def scan_for(taker: Taker, source: Source | Scan, spacing_mm: float | None = None) -> Scan:
    scan = source if isinstance(source, Scan) else read_scan(source, unit=taker.unit, spacing_mm=spacing_mm)
    _require_channel_count(taker, scan.name, len(scan.pixels))
    _require_geometry(taker, scan.name, scan.geometry)
    return scan


def read_for(taker: Taker, case: Case) -> Scan:
    return scan_for(taker, _images_for(taker, case), case.spacing_mm)


def require_any_fit(taker: Taker, cases: Sequence[Case]) -> None:
    """If no case fits, the wrong model or folder was chosen, which deserves one message. Reads only headers."""
    misfits = []
    for case in cases:
        try:
            opened = open_image(case.images[0])
        except InputError:
            continue  # a damaged file says nothing about that choice
        try:
            _images_for(taker, case)
            _require_geometry(taker, opened.name, opened.grid.geometry(opened.name, taker.unit, case.spacing_mm))
            return
        except InputError as error:
            misfits.append(error)
    if misfits:
        raise InputError(f"{misfits[0]}{'; no other case fits either' if len(cases) > 1 else ''}")


def _images_for(taker: Taker, case: Case) -> tuple[Path, ...]:
    """The columns of a data set may be in another order than those of the training set."""
    _require_channel_count(taker, case.images[0], len(case.images))
    if len(case.images) == 1:
        return case.images
    if set(case.channels) != set(taker.channels):
        raise InputError(
            f"{case.images[0]}: has the channels {', '.join(case.channels)}, "
            f"but the {taker.noun} needs {', '.join(taker.channels)}"
        )
    return tuple(case.images[case.channels.index(channel)] for channel in taker.channels)


def _require_channel_count(taker: Taker, name: object, count: int) -> None:
    if count != len(taker.channels):
        raise InputError(
            f"{name}: the {taker.noun} needs {len(taker.channels)} channel(s) ({', '.join(taker.channels)}), "
            f"and the image has {count}"
        )


def _require_geometry(taker: Taker, name: str, geometry: Geometry) -> None:
    if geometry.dimension != taker.dimension:
        raise InputError(f"{name}: the image is {geometry.dimension}D, and the {taker.noun} is {taker.dimension}D")
    if geometry.unit != taker.unit:
        raise InputError(f"{name}: the scan was read in {geometry.unit}, and the {taker.noun} works in {taker.unit}")
