"""Input validation: reading an image for a model or a segmenter, and refusing one that does not match it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Protocol

from ..errors import InputError
from ..geometry.grids import Geometry, Unit
from ..geometry.pixel_scale import PixelScale
from ..geometry.planes import SliceAxes
from ..io.images.reader import open_image
from .cases import Case
from .scan import Scan, Source, read_scan


class ImageConsumer(Protocol):
    """What a model or a segmenter requires of its images."""

    noun: ClassVar[str]  # for messages

    @property
    def dimension(self) -> int:
        """2 or 3."""

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the channels, in the order in which it takes them."""

    @property
    def unit(self) -> Unit:
        """The unit of its frame."""

    @property
    def plane(self) -> SliceAxes | None:
        """The mean plane of its training slices, which gives a slice its frame."""

    @property
    def pixel_scale(self) -> PixelScale:
        """The pixel size of its training images."""

    @property
    def takes_volumes(self) -> bool:
        """Whether it was trained on volumes, or on slices of volumes."""


def scan_for(consumer: ImageConsumer, source: Source | Scan, spacing_mm: float | None = None) -> Scan:
    """Read an image for a model or a segmenter, or validate one that has been read.

    Args:
        consumer: The model or segmenter.
        source: A scan, or anything that `read_scan` takes.
        spacing_mm: The pixel size of a picture. It is ignored for a scan.

    Returns:
        The scan, in the consumer's unit and frame.

    Raises:
        InputError: If it cannot be read, or its dimension, unit or number of channels differs from the consumer's.
    """
    unit, keep_header = consumer.unit, consumer.unit == "mm" and not consumer.pixel_scale.replaces_placeholders
    scan = (
        source
        if isinstance(source, Scan)
        else read_scan(source, unit=unit, spacing_mm=spacing_mm, keep_header=keep_header)
    )
    _require_channel_count(consumer, scan.name, len(scan.pixels))
    _require_geometry(consumer, scan.name, scan.geometry)
    return replace(scan, geometry=scan.geometry.aligned_to(consumer.plane))


def read_for(consumer: ImageConsumer, case: Case) -> Scan:
    """Like `scan_for`, for the images of `case`. Several channels are matched to the consumer's by name."""
    return scan_for(consumer, _images_for(consumer, case), case.spacing_mm)


def require_any_fit(consumer: ImageConsumer, cases: Sequence[Case]) -> None:
    """Raise one `InputError` if none of the readable `cases` matches `consumer`, as with a wrong model or folder.

    It reads only headers.
    """
    mismatches = []
    for case in cases:
        try:
            opened = open_image(case.images[0])
        except InputError:
            continue  # a damaged file does not show that the wrong model was chosen
        try:
            _images_for(consumer, case)
            _require_geometry(consumer, opened.name, opened.grid.geometry(opened.name, consumer.unit, case.spacing_mm))
            return
        except InputError as error:
            mismatches.append(error)
    if mismatches:
        raise InputError(f"{mismatches[0]}{'; no other case fits either' if len(cases) > 1 else ''}")


def _images_for(consumer: ImageConsumer, case: Case) -> tuple[Path, ...]:
    """The case's images in the order of the consumer's channels, which may differ from the data set's."""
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
    if not (consumer.takes_volumes if geometry.dimension == 3 else consumer.dimension == 2):
        raise InputError(
            f"{name}: the image is {geometry.dimension}D, and the {consumer.noun} is {consumer.dimension}D"
        )
    if geometry.unit != consumer.unit:
        raise InputError(
            f"{name}: the scan was read in {geometry.unit}, and the {consumer.noun} works in {consumer.unit}"
        )
