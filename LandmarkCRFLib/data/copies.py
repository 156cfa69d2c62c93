"""Finding the cases that show the same pixels, in any file format."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..errors import InputError
from .cases import Case
from .dataset import Dataset
from .images import open_image
from .scan import sample
from .stamps import stamp_of

_READERS = 2  # images in memory at once


def copies_in(dataset: Dataset) -> Iterator[tuple[Case, Case | InputError]]:
    """Each case that repeats an earlier one, with that one, and each that could not be compared, with the cause."""
    sizes = Counter(dataset.grids[case.name].size for case in dataset.cases)
    cases = [case for case in dataset.cases if sizes[dataset.grids[case.name].size] > 1]
    with ThreadPoolExecutor(_READERS) as pool:
        fingerprints = list(pool.map(_fingerprint, cases))
    first: dict[bytes, Case] = {}
    for case, fingerprint in zip(cases, fingerprints, strict=True):
        if isinstance(fingerprint, InputError):
            yield case, fingerprint
        elif (original := first.setdefault(fingerprint, case)) is not case:
            yield case, original


def _fingerprint(case: Case) -> bytes | InputError:
    try:
        return _digest(case.images, stamp_of(case.images) or object())
    except InputError as error:
        return error


@lru_cache(maxsize=100_000)
def _digest(images: tuple[Path, ...], stamp: object) -> bytes:
    """Kept while the files stay the same, since a front end, the folds and each training all ask."""
    digest = hashlib.sha256()
    for path in images:
        pixels = open_image(path).read_pixels()
        # A sum over all pixels tells apart images that differ only between the samples.
        with np.errstate(all="ignore"):
            digest.update(pixels.sum(dtype=float).tobytes())
        digest.update(sample(pixels, 4096).astype(float).tobytes())
    return digest.digest()
