"""The candidates for the beam's next depth: the children of its partial labellings.

The first `count` entries of `bounds` and rows of `children` are in use. `slots` is a hash table over the children's
keys, with linear probing; its length is a power of two.
"""

import numpy as np

from ...kernels import kernel

KEY, PARENT, LABEL = range(3)  # the columns of `children`


@kernel
def insert_child(
    bounds: np.ndarray,
    children: np.ndarray,
    count: int,
    slots: np.ndarray,
    m: int,
    bound: float,
    key: int,
    parent: int,
    label: int,
) -> int:
    """Insert the child if it is among the `m` best with its frontier's hash `key`, and return the new count."""
    slot, same_key, child = key & (len(slots) - 1), 0, -1
    while slots[slot] >= 0:
        other = slots[slot]
        if children[other, KEY] == key:
            same_key += 1
            if child < 0 or bounds[other] > bounds[child]:
                child = other
        slot = (slot + 1) & (len(slots) - 1)
    if same_key < m:
        slots[slot] = child = count
        count += 1
    if same_key < m or bound < bounds[child]:
        bounds[child] = bound
        children[child, KEY], children[child, PARENT], children[child, LABEL] = key, parent, label
    return count


@kernel
def rebuild_slots(children: np.ndarray, count: int, slots: np.ndarray) -> None:
    """Clear the hash table `slots`, and enter the first `count` children."""
    for slot in range(len(slots)):
        slots[slot] = -1
    for child in range(count):
        slot = children[child, KEY] & (len(slots) - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = child


@kernel
def keep_best(bounds: np.ndarray, children: np.ndarray, count: int, capacity: int, scratch: np.ndarray) -> float:
    """Move the `capacity` best children to the front, and return the least bound of the others."""
    # Quickselect, because numba's np.partition allocates and takes seconds to compile.
    for child in range(count):
        scratch[child] = bounds[child]
    left, right = 0, count - 1
    while left < right:
        pivot, up, down = scratch[capacity], left, right
        while up <= down:
            while scratch[up] < pivot:
                up += 1
            while scratch[down] > pivot:
                down -= 1
            if up <= down:
                scratch[up], scratch[down] = scratch[down], scratch[up]
                up, down = up + 1, down - 1
        if down < capacity:
            left = up
        if up > capacity:
            right = down

    cutoff, room_for_ties, size = scratch[capacity], 0, 0
    for child in range(capacity):
        room_for_ties += scratch[child] == cutoff
    for child in range(count):
        if bounds[child] < cutoff or (bounds[child] == cutoff and room_for_ties > 0):
            room_for_ties -= bounds[child] == cutoff
            bounds[size] = bounds[child]
            for column in range(3):
                children[size, column] = children[child, column]
            size += 1
    return cutoff
