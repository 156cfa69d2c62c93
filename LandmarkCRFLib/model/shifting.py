"""Counts a chain again, one or more members further up or down."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..geometry.landmarks import Position

Positions = dict[str, Position | None]


def shifted_pins(
    chains: Sequence[np.ndarray],
    members: int,
    positions: Positions,
    confidence: dict[str, float],
    pins: Positions,
    solve: Callable[[Positions], Positions],
) -> Positions:
    """Few pins under which each name of `chains` takes the place of the one so many `members` further up.

    Args:
        chains: Landmark indices (member, part), upwards.
        members: Negative for downwards.
        positions: Of the present answer.
        confidence: Its surest landmarks are pinned first.
        pins: Its pins. Those in `chains` keep their place, and get the name that now belongs there, if any.
        solve: From pins to the positions that they give.
    """
    names = np.array(list(positions))
    sources = {
        name: source
        for chain in chains
        for number in range(max(0, -members), min(len(chain), len(chain) - members))
        for name, source in zip(names[chain[number]].tolist(), names[chain[number + members]].tolist(), strict=True)
    }
    in_chains = {name for chain in chains for name in names[chain].ravel().tolist()}
    new = {name: pin for name, pin in pins.items() if name not in in_chains}
    new |= {name: pins[source] for name, source in sources.items() if source in pins}
    targets = {name: np.array(place) for name, source in sources.items() if (place := positions[source])}
    reach = _half_steps(chains, positions)
    # One pin mostly carries along the chain. Where it does not, the surest landmark that stayed behind is pinned too.
    while True:
        found = solve(new)
        behind = [
            name
            for name, target in targets.items()
            if name not in new and (found[name] is None or np.linalg.norm(found[name] - target) > reach[name])
        ]
        if not behind:
            return new
        surest = max(behind, key=lambda name: confidence[sources[name]])
        new[surest] = positions[sources[surest]]


def _half_steps(chains: Sequence[np.ndarray], positions: Positions) -> dict[str, float]:
    """For each landmark of `chains`, half the median distance between its chain's neighbouring members."""
    names, halves = list(positions), dict[str, float]()
    for chain in chains:
        pairs = [
            (positions[names[one]], positions[names[other]])
            for one, other in zip(chain[:-1].flat, chain[1:].flat, strict=True)
        ]
        steps = [math.dist(one, other) for one, other in pairs if one and other]
        halves |= {names[landmark]: float(np.median(steps or [0.0])) / 2 for landmark in chain.flat}
    return halves
