"""Candidates: positions that look like any member of a chain, and what the member networks make of them."""

from typing import NamedTuple

import numpy as np

from ...crf.evidence import PARTS
from ...kernels import kernel


class Outputs(NamedTuple):
    """A member network's outputs, or their gradient. Each field is a view, with one row a position."""

    any_member: np.ndarray  # a logit
    members: np.ndarray  # (position, member): logits
    vectors: np.ndarray  # (position, vector, axis): to the member before, to the next, and to each part
    shifts: np.ndarray  # (position, member, axis): what each member adds to the vectors to its parts

    @classmethod
    def split(cls, outputs: np.ndarray, members: int, dimension: int) -> "Outputs":
        """The fields of `outputs` (position, output)."""
        columns = outputs[:, 1 + members :].reshape(
            len(outputs), (outputs.shape[1] - 1 - members) // dimension, dimension
        )
        return cls(outputs[:, 0], outputs[:, 1 : 1 + members], columns[:, :-members], columns[:, -members:])

    @staticmethod
    def width(members: int, parts: int, dimension: int) -> int:
        """The number of outputs."""
        return 1 + members + (PARTS + parts + members) * dimension


class Candidates(NamedTuple):
    """Each field has one row a candidate. Positions and vectors are in grid steps."""

    centres: np.ndarray
    steps: np.ndarray  # (candidate, 2, axis): to the member before, and to the next
    parts: np.ndarray  # (candidate, part, axis): from the centre
    by_trees: np.ndarray  # the logit of any member
    by_network: np.ndarray
    members: np.ndarray  # (candidate, member): logits

    def at(self, rows: np.ndarray | slice) -> "Candidates":
        """Those that `rows` index or mark."""
        return Candidates(*(field[rows] for field in self))

    @property
    def logits(self) -> np.ndarray:
        """Of any member, by the trees and the network."""
        return (self.by_trees + self.by_network) / 2

    @property
    def directions(self) -> np.ndarray:
        """The mean of the step that leads to each and the step that leaves it."""
        return (self.steps[:, 1] - self.steps[:, 0]) / 2

    def strongest(self, gap: float) -> "Candidates":
        """By falling logit, without those that lie within `gap` of a stronger one."""
        return self.at(distinct(self.centres, np.argsort(-self.logits, kind="stable"), gap))

    def neighbours(self, spread: float, limit: float) -> np.ndarray:
        """The candidate (candidate, 2) that best continues each before and after, or -1.

        `spread` and `limit` are the standard deviation and the bound of its miss, as shares of the step.
        """
        misses = np.square((self.centres[:, None] + self.steps)[:, :, None] - self.centres).sum(-1)
        misses /= np.square(self.steps).sum(-1, keepdims=True) + 1e-9
        scores = np.where(misses < limit**2, self.logits - misses / (2 * spread**2), -np.inf)
        padded = np.dstack([scores, np.full(scores.shape[:2], -1e30)]).argmax(-1)
        return np.where(padded < len(self.centres), padded, -1)


@kernel
def distinct(points: np.ndarray, order: np.ndarray, gap: float) -> np.ndarray:
    """Greedy non-maximum suppression: the indices of `order` whose points lie beyond `gap` of all kept before."""
    kept, count = np.empty(len(order), np.int64), 0
    for index in order:
        is_new = True
        for k in range(count):
            squared = 0.0
            for axis in range(points.shape[1]):
                squared += (points[index, axis] - points[kept[k], axis]) ** 2
            is_new &= squared >= gap * gap
        if is_new:
            kept[count] = index
            count += 1
    return kept[:count]
