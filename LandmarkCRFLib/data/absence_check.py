"""Finding gaps in a long table that may mean "not annotated", although they are read as "absent".

A gap is a landmark that has neither coordinates nor a status for a case. True absences are scattered, as with lost
teeth, or follow the field of view. Gaps that come from annotating groups of landmarks on different images are neither.
"""

from collections import Counter
from collections.abc import Mapping
from math import comb

import numpy as np

from ..geometry.grids import Geometry
from ..geometry.landmarks import Annotation
from ..geometry.procrustes import linked_groups, nan_median, pose_of
from ..names import name_key
from .cases import Case
from .dataset import Dataset

_LARGE_SHARE = 0.25  # of the landmarks for a group, and of the cases for those that lack one
_SMALL_SHARE = 0.1  # of the cases, for a group whose gaps are not scattered at all
_MOST = 0.75
_FEWEST_REPEATS = 3
_BORDER = 0.03  # of the image's side; a landmark that is expected this near the border may be out of view
_SAME_PLACE = 0.1  # of the image's side


def doubtful_gaps(dataset: Dataset, annotations: Mapping[Case, Annotation]) -> np.ndarray:
    """Find the gaps that follow groups of landmarks, and that the field of view does not explain.

    Args:
        dataset: The data set.
        annotations: The landmarks of the cases to examine.

    Returns:
        (case, landmark) whether each is such a gap.
    """
    shape = (len(annotations), len(dataset.names))
    placed = np.array([annotation.placed for annotation in annotations.values()], dtype=bool).reshape(shape)
    gaps = np.array([_gaps_of(dataset, case) for case in annotations], dtype=bool).reshape(shape) & placed.any(axis=0)
    if not (grouped := _grouped(placed, gaps)).any():
        return grouped
    points = np.array([annotation.points for annotation in annotations.values()])
    geometries = [dataset.geometry(case) for case in annotations]
    if placed.sum(axis=1).max() == 1:  # crops around one structure each, of which the table gives the name
        shares = np.array([_shares(*pair) for pair in zip(points, geometries, strict=True)])
        if np.abs(nan_median(shares)[placed.any(axis=0)] - 0.5).max() < _SAME_PLACE:
            return np.zeros(shape, dtype=bool)
    cut_off = np.array([_out_of_view(points, row, gaps[row], geometry) for row, geometry in enumerate(geometries)])
    return _grouped(placed, gaps & (2 * cut_off.sum(axis=0) < gaps.sum(axis=0)))


def _gaps_of(dataset: Dataset, case: Case) -> list[bool]:
    listed = dataset.landmarks[case.name]
    if not listed.unlisted_are_absent or listed.source == case.labels:
        return [False] * len(dataset.names)
    empty = {key for key in listed.without_status if not listed.positions.get(key)}
    return [key not in listed.labels or key in empty for key in map(name_key, dataset.names)]


def _grouped(placed: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The `gaps` that any of the tests finds. All arrays are (case, landmark)."""
    if not gaps.any():
        return gaps
    landmarks = _never_linked(placed, gaps) | _correlated(placed, gaps) | _added_or_dropped(placed, gaps)
    return gaps & (landmarks | (_large_groups(placed, gaps) | _few_patterns(gaps))[:, None])


def _never_linked(placed: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The landmarks, as (landmark,), of groups of several that no case links, if two such groups have gaps."""
    groups = linked_groups(placed)
    in_group = (np.bincount(groups)[groups] > 1) & gaps.any(axis=0)
    return in_group & (len(set(groups[in_group])) > 1)


def _correlated(placed: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The landmarks, as (landmark,), that are placed mostly where another one has gaps, beyond chance.

    So are those that share nearly all their many gaps with another one, unless the rest has more, as teeth have.
    """
    has, lacks = placed.astype(float), gaps.astype(float)
    both, one, neither = has.T @ has, has.T @ lacks, lacks.T @ lacks
    margins = (both + one) * (both + one.T) * (neither + one) * (neither + one.T)
    phi = (both * neither - one * one.T) / np.sqrt(np.maximum(margins, 1))
    chi_squared = (both + one + one.T + neither) * phi**2
    # The threshold grows with the number of pairs that are tested.
    phi *= (chi_squared > 8 + 4 * np.log(len(phi))) & ~np.eye(len(phi), dtype=bool)
    together = ((phi > 0.85) & (neither >= _LARGE_SHARE * len(gaps))).any(axis=1)
    return (phi < -0.4).any(axis=1) | (together & (2 * gaps[:, together].sum() > gaps.sum()))


def _added_or_dropped(placed: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The landmarks, as (landmark,), whose gaps are exactly the first or the last cases, beyond chance."""
    found = np.zeros(gaps.shape[1], dtype=bool)
    for landmark in np.flatnonzero(gaps.any(axis=0)):
        lacks = gaps[(placed | gaps)[:, landmark], landmark]
        is_one_run = np.count_nonzero(np.diff(lacks)) == 1 and lacks.sum() >= _FEWEST_REPEATS
        found[landmark] = is_one_run and comb(len(lacks), int(lacks.sum())) > 200 * len(found)
    return found


def _repeats(gaps: np.ndarray) -> np.ndarray:
    """For each case, the number of cases with exactly its gaps."""
    counts = Counter(row.tobytes() for row in gaps)
    return np.array([counts[row.tobytes()] for row in gaps])


def _few_patterns(gaps: np.ndarray) -> np.ndarray:
    """The cases, as (case,), whose gaps recur exactly, if few cases have any other gaps.

    Cases that lack only one landmark count if they are most of all cases, and do not all lack the same one.
    """
    sizes = gaps.sum(axis=1)
    recurs = (sizes > 0) & (_repeats(gaps) >= _FEWEST_REPEATS)
    take_turns = recurs.mean() >= _MOST and gaps[recurs].any(axis=0).sum() > 1
    found = recurs & ((sizes > 1) | take_turns)
    return found & (found.mean() >= _SMALL_SHARE and gaps[found].sum() >= _MOST * gaps.sum())


def _large_groups(placed: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The cases, as (case,), that lack exactly the same large group as other cases, if there are many of them."""
    repeats = _repeats(gaps)
    is_large = gaps.sum(axis=1) >= max(2, _LARGE_SHARE * placed.any(axis=0).sum())
    # Fewer cases or landmarks suffice where two sets of cases each have what the other lacks.
    twice = gaps[is_large & (repeats >= 2)]
    patterns = np.unique(twice, axis=0).astype(float)
    unshared = patterns @ (1 - patterns.T)
    is_opposed = bool((np.minimum(unshared, unshared.T) >= 2).any())
    found = is_large & ((repeats >= 2) if is_opposed else (repeats >= _FEWEST_REPEATS) & (gaps.sum(axis=1) >= 3))
    return found & (found.mean() >= _LARGE_SHARE)


def _out_of_view(points: np.ndarray, row: int, gaps: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Which `gaps` of the case `row` of the (case, landmark, D) `points` lie outside its image.

    Each is expected where it lies in the case that shares the most landmarks, after alignment. One that no such case
    has counts as outside if another does.
    """
    placed = ~np.isnan(points[..., 0])
    shared = placed & placed[row]
    expected = np.full_like(points[row], np.nan)
    for other in np.argsort(-shared.sum(axis=1), kind="stable")[: shared.any(axis=1).sum()]:
        if (wanted := gaps & placed[other] & np.isnan(expected[:, 0])).any():
            pose = pose_of(points[row], points[other])
            centre, other_centre = (points[case, shared[other]].mean(axis=0) for case in (row, other))
            expected[wanted] = centre + pose.scale * (points[other, wanted] - other_centre) @ pose.rotation.T
    outside = np.abs(_shares(expected, geometry) - 0.5).max(axis=1) > 0.5 - _BORDER
    return outside | (gaps & np.isnan(expected[:, 0]) & outside.any())


def _shares(points: np.ndarray, geometry: Geometry) -> np.ndarray:
    """The position of `points` in the image, from 0 to 1 along each axis."""
    return (geometry.to_index(points) + 0.5) / geometry.size
