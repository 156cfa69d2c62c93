"""Finds chains in the training cases, from their shape and their images. Names play no part.

A *row* is a smooth, evenly spaced sequence of landmarks along which the image repeats itself. Rows that run side by
side, such as the four corners of vertebrae, form one chain.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...geometry.procrustes import mean_shape
from ..examples import Example
from .repetition import repetition

MIN_MEMBERS = 4
_NEIGHBOURS = 16  # that may follow a landmark
_MIN_STEP = 2.5  # in steps of the working grid
_MAX_KINK = 0.9  # the change from one step to the next, as a share of their length
_NEAR = 0.4  # as a share of a step: landmarks this close are rivals for one place in a row
_MIN_REPETITION, _MIN_EXCESS = 0.3, 0.6  # a row's sum of repetitions must exceed that of the minimum by this
_MAX_WIDTH = 2.5  # of a member, in steps
_GAP = 0.05  # in steps, at least, from a member's last landmark to the next one's first
_STARTS = 12  # the most places in a row from which members are grown
_MIN_COPRESENCE = 0.9  # the share of the annotations in which a member's landmarks are all placed or all absent

_Links = dict[int, dict[int, float]]  # for each landmark, the repetition towards those that may follow it


def find_chains(examples: Sequence[Example], spacing: float, up: np.ndarray) -> tuple[np.ndarray, ...]:
    """The chains, each as landmark indices (member, part).

    Args:
        examples: The training cases.
        spacing: Of the working grid.
        up: The direction in which members are numbered. A chain across it runs along its own main axis.
    """
    examples = [example for example in examples if not example.mirrored]
    shape = mean_shape(np.array([example.points for example in examples]))[0]
    free, chains = np.isfinite(shape[:, 0]), []
    if free.sum() < MIN_MEMBERS:
        return ()
    links = _links(examples, shape, spacing)
    while row := _best_row(links, shape, free):
        chain = _widened(row, examples, shape, free)
        free[chain], along = False, shape[chain[-1, 0]] - shape[chain[0, 0]]
        rise = along @ up if abs(along @ up) > 0.5 * np.linalg.norm(along) else along[np.abs(along).argmax()]
        chains.append(chain if rise > 0 else chain[::-1].copy())
    return tuple(sorted(chains, key=np.min))


def _links(examples: Sequence[Example], shape: np.ndarray, spacing: float) -> _Links:
    """The pairs of near landmarks, less those for which a rival at either end repeats the other end better."""
    distances = np.nan_to_num(np.linalg.norm(shape[:, None] - shape, axis=-1), nan=np.inf)
    placed = np.isfinite([example.points[:, 0] for example in examples]).astype(float)
    usable = (distances.argsort(1).argsort(1) <= _NEIGHBOURS) & (distances > _MIN_STEP * spacing)
    pairs = np.argwhere(np.triu(usable | usable.T) & (placed.T @ placed > 0))
    scores = np.full(distances.shape, -np.inf)
    if len(pairs):
        scores[*pairs.T] = scores[*pairs.T[::-1]] = repetition(examples, pairs)
    links: _Links = {landmark: {} for landmark in range(len(shape))}
    for one, other in pairs.tolist():
        near = distances[[one, other]] < _NEAR * distances[one, other]
        if scores[one, other] >= scores[[other, one]][near].max():
            links[one][other] = links[other][one] = float(scores[one, other])
    return links


def _best_row(links: _Links, shape: np.ndarray, free: np.ndarray) -> list[int]:
    """Of the rows that grow from each clear pair of `free` landmarks, the one that repeats most; or an empty list."""
    best, most = [], _MIN_EXCESS
    for one in np.flatnonzero(free).tolist():
        for other, score in links[one].items():
            if one < other and free[other] and score > _MIN_REPETITION:
                row = _extended(_extended([one, other], links, shape, free)[::-1], links, shape, free)
                excess = sum(links[start][end] - _MIN_REPETITION for start, end in pairwise(row))
                if len(row) >= MIN_MEMBERS and excess > most:
                    best, most = row, excess
    return best


def _extended(row: list[int], links: _Links, shape: np.ndarray, free: np.ndarray) -> list[int]:
    """`row`, continued greedily and cut where its score is highest. So a weak link counts if strong ones follow."""
    row, total, best, length = row.copy(), 0.0, 0.0, len(row)
    while options := [other for other in links[row[-1]] if free[other] and other not in row]:
        last, steps = shape[row[-1]] - shape[row[-2]], shape[options] - shape[row[-1]]
        kinks = 2 * np.linalg.norm(steps - last, axis=1) / (np.linalg.norm(steps, axis=1) + np.linalg.norm(last))
        gains = np.maximum([links[row[-1]][other] for other in options], 0) + 0.05 - 0.6 * kinks**2
        gains[kinks > _MAX_KINK] = -np.inf
        total += gains.max()
        if total < best - 0.5:
            break
        row.append(options[gains.argmax()])
        if total > best:
            best, length = total, len(row)
    return row[:length]


def _widened(row: list[int], examples: Sequence[Example], shape: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The chain (member, part) with the most `free` landmarks that repeat along `row`, and then the smoothest.

    It is that row alone if none repeat beside it.
    """
    options = []
    placed, known = np.isfinite([each.points[:, 0] for each in examples]), np.array([each.known for each in examples])
    for one, other in list(pairwise(row))[:: 1 + len(row) // _STARTS]:
        step, vectors = shape[other] - shape[one], shape - shape[one]
        length, along = np.linalg.norm(step), vectors @ step / (step @ step)
        is_beside = free & (np.linalg.norm(vectors - along[:, None] * step, axis=1) < _MAX_WIDTH * length)
        is_beside &= ((placed == placed[:, [one]]) & (known == known[:, [one]])).mean(0) >= _MIN_COPRESENCE
        # Any landmark of the last step may begin the member. Only the right one leaves none over at the ends.
        for first in along[is_beside & (along > -1) & (along <= 0)]:
            member = np.flatnonzero(is_beside & (along >= first) & (along < first + 1 - _GAP))
            if len(member) > 1 and len(chain := _repeated(member, step, shape, free)) >= max(
                MIN_MEMBERS, 0.7 * len(row)
            ):
                options.append(chain)
    for chain in sorted(
        {frozenset(map(frozenset, each.tolist())): each for each in options}.values(),
        key=lambda each: (-each.size, np.square(np.diff(shape[each], 2, axis=0)).sum()),
    ):
        pairs = np.stack([chain[:-1].T, chain[1:].T], -1).reshape(-1, 2)
        if repetition(examples, pairs).reshape(chain.shape[1], -1).mean(1).min() > _MIN_REPETITION / 3:
            return chain
    return np.array(row)[:, None]


def _repeated(member: np.ndarray, step: np.ndarray, shape: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The landmarks `member` with all their copies among the `free` ones, each about one step from the last."""
    from scipy.optimize import linear_sum_assignment

    members = [member]
    for last in (step, -step):
        while len(options := np.setdiff1d(np.flatnonzero(free), members)) >= len(member):
            # Matching the member after it too keeps two close landmarks of neighbouring members in their order.
            expected, limit = np.concatenate([shape[members[-1]] + k * last for k in (1, 2)]), _NEAR**2 * (last @ last)
            costs = np.square(expected[:, None] - shape[options]).sum(-1)
            unmatched = np.repeat([2 * limit, limit], len(member))[:, None].repeat(len(costs), 1)
            columns = linear_sum_assignment(np.hstack([costs, unmatched]))[1][: len(member)]
            if columns.max() >= len(options):
                break
            last = (shape[options[columns]] - shape[members[-1]]).mean(0)
            members.append(options[columns])
        members.reverse()
    return np.array(members)
