"""Reading an image as a model or a segmenter takes it, and refusing one that does not fit."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol

from ..errors import InputError
from ..geometry.grids import Geometry, Unit
from ..io.images.reader import open_image
from .cases import Case
from .scan import Scan, Source, read_scan


class ImageConsumer(Protocol):
    """A model or a segmenter."""

    noun: ClassVar[str]  # for messages

    @property
    def dimension(self) -> int: ...

    @property
    def channels(self) -> tuple[str, ...]: ...

    @property
    def unit(self) -> Unit: ...


def scan_for(consumer: ImageConsumer, source: Source | Scan, spacing_mm: float | None = None) -> Scan:
    scan = source if isinstance(source, Scan) else read_scan(source, unit=consumer.unit, spacing_mm=spacing_mm)
    _require_channel_count(consumer, scan.name, len(scan.pixels))
    _require_geometry(consumer, scan.name, scan.geometry)
    return scan


def read_for(consumer: ImageConsumer, case: Case) -> Scan:
    return scan_for(consumer, _images_for(consumer, case), case.spacing_mm)


def require_any_fit(consumer: ImageConsumer, cases: Sequence[Case]) -> None:
    """If no case fits, the wrong model or folder was chosen, which deserves one message. Reads only headers."""
    misfits = []
    for case in cases:
        try:
            opened = open_image(case.images[0])
        except InputError:
            continue  # a damaged file says nothing about that choice
        try:
            _images_for(consumer, case)
            _require_geometry(consumer, opened.name, opened.grid.geometry(opened.name, consumer.unit, case.spacing_mm))
            return
        except InputError as error:
            misfits.append(error)
    if misfits:
        raise InputError(f"{misfits[0]}{'; no other case fits either' if len(cases) > 1 else ''}")


def _images_for(consumer: ImageConsumer, case: Case) -> tuple[Path, ...]:
    """The columns of a data set may be in another order than those of the training set."""
    _require_channel_count(consumer, case.images[0], len(case.images))
    if len(case.images) == 1:
        return case.images
    if set(case.channels) != set(consumer.channels):
        raise InputError(
            f"{case.images[0]}: has the channels {', '.join(case.channels)}, "
            f"but the {consumer.noun} needs {', '.join(consumer.channels)}"
        )
    return tuple(case.images[case.channels.index(channel)] for channel in consumer.channels)


def _require_channel_count(consumer: ImageConsumer, name: object, count: int) -> None:
    if count != len(consumer.channels):
        raise InputError(
            f"{name}: the {consumer.noun} needs {len(consumer.channels)} channel(s) ({', '.join(consumer.channels)}), "
            f"and the image has {count}"
        )


def _require_geometry(consumer: ImageConsumer, name: str, geometry: Geometry) -> None:
    if geometry.dimension != consumer.dimension:
        raise InputError(
            f"{name}: the image is {geometry.dimension}D, and the {consumer.noun} is {consumer.dimension}D"
        )
    if geometry.unit != consumer.unit:
        raise InputError(
            f"{name}: the scan was read in {geometry.unit}, and the {consumer.noun} works in {consumer.unit}"
        )
