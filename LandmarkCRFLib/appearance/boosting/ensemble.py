"""Ensembles of complete binary trees, and the kernels that evaluate them.

Each node compares the difference of two bytes of a `FeatureBuffer` with a threshold. The kernels take that buffer's
`data` and `strides`, and check no index.
"""

from typing import NamedTuple

import numpy as np

from ...components import Component
from ...kernels import inlined, kernel
from ..features.buffer import check_offsets


class Trees(NamedTuple):
    """Node n has the children 2n+1 and 2n+2. Any leading axes (landmark, fold) come before the tree axis."""

    offsets: np.ndarray  # int8 (tree, node, 2, 4): two feature offsets, each a plane and three grid steps
    thresholds: np.ndarray  # int8 (tree, node)
    leaves: np.ndarray  # float32 (tree, leaf, output)

    def at(self, *index: int | slice) -> "Trees":
        """The trees at `index` along the leading axes."""
        return Trees(*(array[index] for array in self))

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays under their stored names."""
        return {"offsets": self.offsets, "thresholds": self.thresholds, "leaves": self.leaves}


def load_trees(
    stored: Component, leading: tuple[int | None, ...], outputs: int, planes: int, reach: tuple[int, ...]
) -> Trees:
    """The inverse of `Trees.arrays`.

    Raises:
        ValueError: Unless the trees have these `leading` axes and `outputs`, and read only `planes` within `reach`.
    """
    leaves = stored.array("leaves", "f", *leading, None, None, outputs)
    ensembles, nodes = leaves.shape[:-2], leaves.shape[-2] - 1
    offsets = stored.array("offsets", "i", *ensembles, nodes, 2, 4)
    trees = Trees(offsets, stored.array("thresholds", "i", *ensembles, nodes), leaves)
    if min(ensembles) < 1 or nodes < 1 or nodes & (nodes + 1):
        raise ValueError("its trees must be complete binary trees")
    if [array.dtype for array in trees] != [np.int8, np.int8, np.float32] or np.abs(leaves).max() > 1e6:
        raise ValueError("its trees must have int8 offsets and thresholds, and float32 leaves within ±1e6")
    check_offsets(offsets, planes, reach)
    return trees


def stack(parts: list[Trees], *leading: int) -> Trees:
    """Ensembles of one shape as one, with new `leading` axes."""
    return Trees(*(np.reshape(arrays, (*leading, *arrays[0].shape)) for arrays in zip(*parts, strict=True)))


def concatenate(parts: list[Trees]) -> Trees:
    """Ensembles joined along the tree axis."""
    return Trees(*map(np.concatenate, zip(*parts, strict=True)))


def fold_range(fold: int | None, count: int) -> tuple[int, int]:
    """The start and end of one fold, or of all `count` for None."""
    return (0, count) if fold is None else (int(fold), int(fold) + 1)


@inlined
def pick(trees: Trees, index: int) -> Trees:
    """`trees.at(index)` for kernels."""
    return Trees(trees.offsets[index], trees.thresholds[index], trees.leaves[index])


@inlined
def pick_folds(trees: Trees, folds: tuple[int, int]) -> Trees:
    """`trees.at(slice(*folds))` for kernels."""
    first, last = folds
    return Trees(trees.offsets[first:last], trees.thresholds[first:last], trees.leaves[first:last])


@kernel
def add_responses(
    data: np.ndarray, strides: np.ndarray, trees: Trees, first: int, last: int, addresses: np.ndarray, sums: np.ndarray
) -> None:
    """Add the leaves that trees `first`..`last` reach from each address to `sums` (address, output)."""
    offsets, thresholds, leaves = trees
    nodes, block = thresholds.shape[1], 256
    flat = np.empty((nodes, 3), np.int64)
    reached = np.empty(block, np.uint32)
    for tree in range(first, last):
        for node in range(nodes):
            for side in range(2):
                flat[node, side] = (
                    offsets[tree, node, side, 0] * strides[0]
                    + offsets[tree, node, side, 1] * strides[1]
                    + offsets[tree, node, side, 2] * strides[2]
                    + offsets[tree, node, side, 3]
                )
            flat[node, 2] = thresholds[tree, node]
        for start in range(0, len(addresses), block):
            count = min(block, len(addresses) - start)
            reached[:count] = 0
            width = 1
            # Many addresses a level at a time and without branches, so that their memory reads overlap.
            while width <= nodes:
                for k in range(count):
                    at, address = reached[k], addresses[np.uint64(start + k)]
                    one, other = data[np.uint64(address + flat[at, 0])], data[np.uint64(address + flat[at, 1])]
                    reached[k] = 2 * at + 1 + (np.int64(one) - np.int64(other) > flat[at, 2])
                width *= 2
            for output in range(sums.shape[1]):
                for k in range(count):
                    sums[np.uint64(start + k), output] += leaves[tree, np.uint64(reached[k] - nodes), output]


@kernel
def add_fold_responses(
    data: np.ndarray, strides: np.ndarray, folds: Trees, addresses: np.ndarray, sums: np.ndarray
) -> None:
    """Add each fold's response to its own row of `sums` (row, address, output), or to the only row."""
    for fold in range(len(folds.leaves)):
        trees = pick(folds, fold)
        add_responses(data, strides, trees, 0, len(trees.leaves), addresses, sums[fold % len(sums)])


@kernel
def mean_response(data: np.ndarray, strides: np.ndarray, folds: Trees, addresses: np.ndarray) -> np.ndarray:
    """The mean response over the leading axis of `folds`, as (address, output)."""
    sums = np.zeros((1, len(addresses), folds.leaves.shape[-1]), np.float32)
    add_fold_responses(data, strides, folds, addresses, sums)
    for k in range(len(addresses)):
        for output in range(sums.shape[2]):
            sums[0, k, output] /= len(folds.leaves)
    return sums[0]


@kernel
def responses_by_fold(
    data: np.ndarray, strides: np.ndarray, trees: Trees, folds: tuple[int, int], addresses: np.ndarray
) -> np.ndarray:
    """Each landmark's responses at its own row of `addresses`, as (landmark, fold, address, 1)."""
    values = np.zeros((len(addresses), folds[1] - folds[0], addresses.shape[1], 1), np.float32)
    for landmark in range(len(addresses)):
        own = pick_folds(pick(trees, landmark), folds)
        add_fold_responses(data, strides, own, addresses[landmark], values[landmark])
    return values
