"""Complete binary trees over differences of two probed bytes, and the kernels that evaluate them."""

from typing import NamedTuple

import numpy as np

from ..io.archive import Archive
from ..kernels import inlined, kernel


class Trees(NamedTuple):
    """Node n has the children 2n+1 and 2n+2. Any leading axes (landmark, fold) come before the tree axis."""

    probes: np.ndarray  # int8 (tree, node, 2, 4): two probes, each a plane and three grid steps
    thresholds: np.ndarray  # int8 (tree, node)
    leaves: np.ndarray  # float32 (tree, leaf, output)

    def at(self, *index: int | slice) -> "Trees":
        return Trees(*(array[index] for array in self))


def read_trees(
    archive: Archive, group: str, leading: tuple[int, ...], outputs: int, planes: int, reach: tuple[int, ...]
) -> Trees:
    """Kernels check no index, so stored trees are checked here."""
    leaves = archive.array(f"{group}/leaves", "f", *leading, None, None, outputs)
    count, nodes = leaves.shape[-3], leaves.shape[-2] - 1
    probes = archive.array(f"{group}/probes", "i", *leading, count, nodes, 2, 4)
    trees = Trees(probes, archive.array(f"{group}/thresholds", "i", *leading, count, nodes), leaves)
    if count < 1 or nodes < 1 or nodes & (nodes + 1):
        raise ValueError("its trees are not complete")
    if [array.dtype for array in trees] != [np.int8, np.int8, np.float32] or np.abs(leaves).max() > 1e6:
        raise ValueError("its trees hold the wrong kind of number")
    check_probes(probes, planes, reach)
    return trees


def check_probes(probes: np.ndarray, planes: int, reach: tuple[int, ...]) -> None:
    for column, (low, high) in enumerate([(0, planes - 1), *((-steps, steps) for steps in (0, *reach)[-3:])]):
        if probes[..., column].min() < low or probes[..., column].max() > high:
            raise ValueError("it reads outside its patches")


def stack(parts: list[Trees], *leading: int) -> Trees:
    return Trees(*(np.reshape(arrays, (*leading, *arrays[0].shape)) for arrays in zip(*parts, strict=True)))


def concatenate(parts: list[Trees]) -> Trees:
    return Trees(*map(np.concatenate, zip(*parts, strict=True)))


@inlined
def pick(trees: Trees, index: int) -> Trees:
    """`trees.at(index)` for kernels."""
    return Trees(trees.probes[index], trees.thresholds[index], trees.leaves[index])


@inlined
def some_folds(trees: Trees, folds: tuple[int, int]) -> Trees:
    first, last = folds
    return Trees(trees.probes[first:last], trees.thresholds[first:last], trees.leaves[first:last])


def fold_span(fold: int | None, count: int) -> tuple[int, int]:
    """One fold, or all for None."""
    return (0, count) if fold is None else (int(fold), int(fold) + 1)


@kernel
def add_responses(
    buffer: np.ndarray, strides: np.ndarray, trees: Trees, first: int, last: int, places: np.ndarray, sums: np.ndarray
) -> None:
    """Add the leaves that trees `first`..`last` reach from each flat place to `sums` (place, output)."""
    probes, thresholds, leaves = trees
    nodes, block = thresholds.shape[1], 256
    offsets = np.empty((nodes, 3), np.int64)
    reached = np.empty(block, np.uint32)
    for tree in range(first, last):
        for node in range(nodes):
            for side in range(2):
                offsets[node, side] = (
                    probes[tree, node, side, 0] * strides[0]
                    + probes[tree, node, side, 1] * strides[1]
                    + probes[tree, node, side, 2] * strides[2]
                    + probes[tree, node, side, 3]
                )
            offsets[node, 2] = thresholds[tree, node]
        for start in range(0, len(places), block):
            count = min(block, len(places) - start)
            reached[:count] = 0
            width = 1
            # Many places a level at a time and without branches, so that their memory reads overlap.
            while width <= nodes:
                for k in range(count):
                    at, place = reached[k], places[np.uint64(start + k)]
                    one, other = buffer[np.uint64(place + offsets[at, 0])], buffer[np.uint64(place + offsets[at, 1])]
                    reached[k] = 2 * at + 1 + (np.int64(one) - np.int64(other) > offsets[at, 2])
                width *= 2
            for output in range(sums.shape[1]):
                for k in range(count):
                    sums[np.uint64(start + k), output] += leaves[tree, np.uint64(reached[k] - nodes), output]


@kernel
def mean_response(buffer: np.ndarray, strides: np.ndarray, folds: Trees, places: np.ndarray) -> np.ndarray:
    """The mean over the leading axis of `folds`, as (place, output)."""
    sums = np.zeros((len(places), folds.leaves.shape[-1]), np.float32)
    for fold in range(len(folds.leaves)):
        trees = pick(folds, fold)
        add_responses(buffer, strides, trees, 0, len(trees.leaves), places, sums)
    for k in range(len(sums)):
        for output in range(sums.shape[1]):
            sums[k, output] /= len(folds.leaves)
    return sums
