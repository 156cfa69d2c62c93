"""Finding the cases that hold the same image, in any file format, number type, axis order, flip and intensity scale.

Each image is read once for a short descriptor that none of these change. Only images with matching descriptors are
compared voxel by voxel.
"""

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
_FREQUENCIES = 8  # cosine coefficients of each axis's intensity profile in a descriptor
_DESCRIPTOR_TOLERANCE = 1e-3
_ROUNDING = 1e-6  # the relative error that a few float32 operations leave in a rescaled copy
_CHUNK_VOXELS = 1 << 16

_Files = tuple[tuple[Path, ...], object]  # a case's images, and their signature as a cache key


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
    files = [(case.images, file_signature(case.images) or object()) for case in cases]
    with ThreadPoolExecutor(_READERS) as pool:
        descriptors = list(pool.map(_descriptor_or_error, files))
    originals: list[int] = []
    known = np.empty((len(cases), max((len(one) for one in descriptors if isinstance(one, np.ndarray)), default=0)))
    for index, (case, descriptor) in enumerate(zip(cases, descriptors, strict=True)):
        if isinstance(descriptor, InputError):
            yield case, descriptor
            continue
        distances = np.abs(known[: len(originals)] - descriptor).max(axis=1)
        similar = (originals[row] for row in np.flatnonzero(distances < _DESCRIPTOR_TOLERANCE))
        original = next((other for other in similar if _are_copies(files[other], files[index])), None)
        if original is None:
            known[len(originals)] = descriptor
            originals.append(index)
        else:
            yield case, cases[original]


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


def _descriptor_or_error(files: _Files) -> np.ndarray | InputError:
    try:
        return _case_descriptor(files)
    except InputError as error:
        return error


@lru_cache(maxsize=100_000)
def _case_descriptor(files: _Files) -> np.ndarray:
    """Cached until the files change, because the check, the folds and each training all need it."""
    return np.concatenate([_descriptor(_finite_pixels(path)) for path in files[0]])


@lru_cache(maxsize=100_000)
def _are_copies(first: _Files, second: _Files) -> bool:
    channels = zip(first[0], second[0], strict=True)
    return all(_is_copy(_finite_pixels(one), _finite_pixels(other)) for one, other in channels)


def _finite_pixels(path: Path) -> np.ndarray:
    """The image's pixels, with the lowest finite value in place of NaN and infinity."""
    pixels = open_image(path).read_pixels()
    if pixels.dtype.kind != "f" or (finite := np.isfinite(pixels)).all():
        return pixels
    return np.where(finite, pixels, pixels[finite].min() if finite.any() else 0)


def _descriptor(pixels: np.ndarray) -> np.ndarray:
    """The low-frequency cosine coefficients of the mean intensity along each axis, as a unit vector.

    Taking magnitudes makes it independent of flips, and sorting of the axes' order. It is zero for flat profiles.
    """
    coefficients = np.zeros((3, _FREQUENCIES))
    for axis, side in enumerate(pixels.shape):
        profile = pixels.mean(axis=tuple(other for other in range(pixels.ndim) if other != axis), dtype=float)
        if np.ptp(profile) > 1e-12 * np.abs(profile).max():
            cosines = np.cos(np.outer(np.arange(1, _FREQUENCIES + 1), (np.arange(side) + 0.5) * np.pi / side))
            coefficients[axis] = np.abs(cosines @ (profile - profile.mean())) / side
    return np.sort(coefficients, axis=0).ravel() / (np.linalg.norm(coefficients) or 1)


def _is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether some axis order and flip of `second` equals `first`, once both are scaled to the range 0 to 1."""
    lows, highs = np.array([(pixels.min(), pixels.max()) for pixels in (first, second)], dtype=float).T
    ranges = highs - lows
    if not ranges.all():
        return not ranges.any() and sorted(first.shape) == sorted(second.shape)
    tolerance = _ROUNDING * np.sum(np.maximum(np.abs(lows), np.abs(highs)) / ranges)

    def matches(turned: np.ndarray) -> bool:
        chunks = np.nditer(
            [first, turned], ["external_loop", "buffered"], op_dtypes=[float, float], buffersize=_CHUNK_VOXELS
        )
        return all(np.abs((a - lows[0]) / ranges[0] - (b - lows[1]) / ranges[1]).max() <= tolerance for a, b in chunks)

    orders = [order for order in permutations(range(second.ndim)) if second.transpose(order).shape == first.shape]
    flips = product([slice(None), slice(None, None, -1)], repeat=second.ndim)
    return any(matches(second.transpose(order)[flip]) for flip in flips for order in orders)
