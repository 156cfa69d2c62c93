"""Finding the cases that show the same pixels, in any file format."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.images.reader import open_image
from ..io.signatures import file_signature
from .cases import Case
from .dataset import Dataset
from .scan import sample

_READERS = 2  # images in memory at once


def find_duplicates(dataset: Dataset) -> Iterator[tuple[Case, Case | InputError]]:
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


def merge_duplicate_patients(dataset: Dataset) -> tuple[Dataset, list[tuple[Case, Case]]]:
    """Give patients who share an image the first one's name, so that no split by patient separates the copies.

    Returns:
        The data set, and the (original, duplicate) pairs of cases that merged two patients.

    Raises:
        InputError: If an image cannot be read.
    """
    from scipy.cluster.hierarchy import DisjointSet

    patients = DisjointSet(case.patient for case in dataset.cases)
    pairs = []
    for case, original in find_duplicates(dataset):
        if isinstance(original, InputError):
            raise original
        if patients.merge(original.patient, case.patient):
            pairs.append((original, case))
    names: dict[str, str] = {}
    cases = [replace(case, patient=names.setdefault(patients[case.patient], case.patient)) for case in dataset.cases]
    return dataset.subset(cases), pairs


def _fingerprint(case: Case) -> bytes | InputError:
    try:
        return _digest(case.images, file_signature(case.images) or object())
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
