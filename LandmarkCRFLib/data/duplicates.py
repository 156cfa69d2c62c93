"""Finding the cases that hold the same voxels, whatever their file format, number type, axis order and flips."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import permutations, product
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.images.reader import open_image
from ..io.signatures import file_signature
from .cases import Case
from .dataset import Dataset

_READERS = 2  # images in memory at once
_SAMPLES = 4096  # about as many voxels of an image are compared one by one
_CHUNK_VOXELS = 1 << 16


def find_duplicates(dataset: Dataset) -> Iterator[tuple[Case, Case | InputError]]:
    """Compare the images of a data set. Only those that share their size with another are read.

    Args:
        dataset: The cases to compare. The position, spacing and direction in their headers play no part.

    Yields:
        Each case that repeats an earlier one, with that one, and each case that cannot be read, with the error.
    """
    sizes = {case: tuple(sorted(dataset.grids[case.name].size)) for case in dataset.cases}
    counts = Counter(sizes.values())
    cases = [case for case in dataset.cases if counts[sizes[case]] > 1]
    with ThreadPoolExecutor(_READERS) as pool:
        digests = list(pool.map(_case_digest, cases))
    first: dict[bytes, Case] = {}
    for case, digest in zip(cases, digests, strict=True):
        if isinstance(digest, InputError):
            yield case, digest
        elif (original := first.setdefault(digest, case)) is not case:
            yield case, original


def merge_duplicate_patients(dataset: Dataset) -> tuple[Dataset, list[tuple[Case, Case]]]:
    """Give patients who share an image the first one's name, so that no split by patient separates the copies.

    Args:
        dataset: The cases to compare.

    Returns:
        The data set with merged patients, and the (original, duplicate) pairs of cases that merged two of them.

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


def _case_digest(case: Case) -> bytes | InputError:
    try:
        return _cached_digest(case.images, file_signature(case.images) or object())
    except InputError as error:
        return error


@lru_cache(maxsize=100_000)
def _cached_digest(images: tuple[Path, ...], signature: object) -> bytes:
    """Cached until the files' `signature` changes, because the check, the folds and each training all need it."""
    digest = hashlib.sha256()
    for path in images:
        pixels = open_image(path).read_pixels()
        digest.update(ascii((sorted(pixels.shape), _checksum(pixels))).encode())
        digest.update(_canonical_sample(pixels))
    return digest.digest()


def _checksum(pixels: np.ndarray) -> int:
    """A 32-bit sum over all voxels, which tells apart images that differ only between the samples.

    It adds float32 bit patterns as integers, because a floating-point sum depends on the order of the voxels.
    """
    with np.errstate(all="ignore"):
        chunks = np.nditer(
            pixels, ["external_loop", "buffered"], op_dtypes=np.float32, casting="same_kind", buffersize=_CHUNK_VOXELS
        )
        # Whole numbers end in zero bits, which would shorten the checksum. The factor fills them.
        patterns = (np.multiply(chunk, np.float32(np.pi)).view(np.uint32) for chunk in chunks)
        return sum(int(some.sum(dtype=np.uint32)) for some in patterns) % 2**32


def _canonical_sample(pixels: np.ndarray) -> bytes:
    """The values on a coarse grid, as bytes that no permutation or flip of the axes changes."""
    axes = range(pixels.ndim)
    step = max(round((pixels.size / _SAMPLES) ** (1 / pixels.ndim)), 1)
    halves = [np.arange(0, (side + 1) // 2, step) for side in pixels.shape]
    symmetric = [np.append(half, side - 1 - half[::-1]) for half, side in zip(halves, pixels.shape, strict=True)]
    sample = pixels[np.ix_(*symmetric)].astype(float)
    orders = [order for order in permutations(axes) if [pixels.shape[axis] for axis in order] == sorted(pixels.shape)]
    flips = product([slice(None), slice(None, None, -1)], repeat=pixels.ndim)
    return min(sample.transpose(order)[flip].tobytes() for flip in flips for order in orders)
