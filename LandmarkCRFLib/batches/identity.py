"""Deciding whether a journal's entry belongs to an input. Only then may the input's result replace it."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.cases import Case
from ..data.scan import Scan, subsample
from ..names import name_key
from .journal_format import Entry, Record, Source


def source_of(case: Case, channels: Sequence[str], output: Path) -> Source:
    """The `Source` of `case`, for results in the resolved folder `output`. The images are ordered like `channels`."""
    by_channel = dict(zip(case.channels, case.images, strict=True))
    images = [by_channel[channel] for channel in channels] if set(by_channel) == set(channels) else case.images
    absolute = tuple(str(image.absolute()) for image in images)
    return Source(case.listed_name, absolute, resolved_paths(images), case.spacing_mm, str(output))


def resolved_paths(images: Sequence[Path]) -> tuple[str, ...]:
    """The paths of `images` without links, sorted."""
    return tuple(sorted(map(os.path.realpath, images)))


def pixel_digest(scan: Scan) -> str:
    """A hash of the size of `scan` and of an even sample of its pixels."""
    digest = hashlib.sha256(repr(scan.pixels.shape).encode())
    for channel in scan.pixels:
        digest.update(subsample(channel).tobytes("F"))
    return digest.hexdigest()[:32]


def lookup_keys(source: Source) -> list[tuple[str, ...]]:
    """Keys to index entries by. Two sources of one input share at least one, unless one is of the first release."""
    name = name_key(source.name)
    return [(name, *source.resolved), *([(name, source.pixels)] if source.pixels else [])]


def is_same_input(entry: Entry, source: Source, record: Record | None) -> bool:
    """Whether `entry`, which has the name of `source` or one of its `lookup_keys`, belongs to that input.

    It does if the paths are the same, whatever the files hold now, or if the image has moved. A missing earlier file
    alone does not show a move, since another patient's scan may have been deleted: the pixels must match too.

    Args:
        entry: The stored entry.
        source: The input.
        record: Its new result, if there is one yet. It stands in for the pixels where the entry has no hash of them.
    """
    earlier = entry.source
    if earlier:
        if name_key(source.name) not in (name_key(earlier.name), name_key(entry.case)):
            return False
        if earlier.resolved == source.resolved:
            return True
        if any(map(os.path.exists, earlier.resolved)) and not _is_copied_with_output(earlier, source):
            return False
        if earlier.pixels:
            return earlier.pixels == source.pixels
    return not entry.checksums or (record is not None and _is_same_result(entry.record, record))


def _is_copied_with_output(earlier: Source, source: Source) -> bool:
    """Whether the images lie at the same place relative to the output folder, as in a copy of a whole project."""
    try:
        before, now = ([os.path.relpath(path, one.output) for path in one.resolved] for one in (earlier, source))
    except ValueError:  # on two drives of Windows
        return False
    return before == now


def _is_same_result(earlier: Record, record: Record) -> bool:
    """Whether the two differ by no more than rounding."""
    if (old := earlier.prediction) and (new := record.prediction):
        if (tuple(old.names), old.geometry.size) != (tuple(new.names), new.geometry.size):
            return False
        indices = [one.geometry.to_index(one.points) for one in (old, new)]
        confidences = [np.array(list(one.confidence.values()), float) for one in (old, new)]
        return _is_close(indices, atol=0.1) and _is_close(confidences, atol=0.01)
    sizes = [np.array([row[:2] for row in one.measures.values()]) for one in (earlier, record)]
    return bool(record.measures) and list(earlier.measures) == list(record.measures) and _is_close(sizes, rtol=1e-3)


def _is_close(pair: Sequence[np.ndarray], rtol: float = 0, atol: float = 0) -> bool:
    return pair[0].shape == pair[1].shape and np.allclose(pair[0], pair[1], rtol, atol, equal_nan=True)
