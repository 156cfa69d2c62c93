"""Refinement (thesis 4.4): a landmark left without a hypothesis goes where its placed neighbours want it."""

import itertools
from typing import Literal

import numpy as np

from .field import Field
from .in_view import IN_VIEW, IN_VIEW_ENERGY, Box

Refinement = Literal["none", "unknown", "refine"]

_GUIDES = 4
_ZOOMS = 3


def refine(field: Field, points: np.ndarray, wanted: np.ndarray, box: Box, always: bool, margin: float) -> np.ndarray:
    """Place the `wanted` landmarks that `points` lacks, best connected first, so that each wave supports the next.

    Unless they are `always` in view, they must come to lie `margin` inside the box and beat their missing energies.
    """
    points, wanted = points.copy(), wanted & np.isnan(points[:, 0])
    cliques = [terms.cliques for terms in field.terms]
    margins = np.minimum(margin, np.linalg.norm(box.edges, axis=0) / 8)
    while wanted.any() and np.isfinite(points).any():
        placed = np.isfinite(points[:, 0])
        support = np.zeros(len(points))
        for members in cliques:
            lacking = ~placed[members]
            support += np.bincount(members[lacking & (lacking.sum(1, keepdims=True) == 1)], minlength=len(points))
        best = support[wanted].max()
        if best == 0 and not always:
            break
        wave = np.flatnonzero(wanted & (support >= best / 3))
        wanted[wave] = False
        candidates, steps = _guesses(field.shape, points, wave)
        if not always:  # most missing landmarks are far out of view, and need no search
            near = (box.depths(candidates[:, 0]) > -2 * steps[:, None]).all(1)
            wave, candidates, steps = wave[near], candidates[near], steps[near]
        if len(wave):
            found, gains = _search(field, points, wave, candidates, steps, box if always else None)
            accepted = always | ((gains > 0) & (box.depths(found) > margins).all(1))
            points[wave[accepted]] = found[accepted]
    return points


def _guesses(shape: np.ndarray, points: np.ndarray, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the nearest placed landmarks expect each one, led by their mean; and how far off that may be."""
    placed = np.flatnonzero(np.isfinite(points[:, 0]))
    distances = np.linalg.norm(shape[wave, None] - shape[placed], axis=-1)
    guides = placed[np.argsort(distances, axis=1, kind="stable")[:, :_GUIDES]]
    guesses = points[guides] + shape[wave, None] - shape[guides]
    return np.concatenate([guesses.mean(1, keepdims=True), guesses], 1), 0.15 * distances.min(1)


def _search(
    field: Field, points: np.ndarray, wave: np.ndarray, candidates: np.ndarray, steps: np.ndarray, box: Box | None
) -> tuple[np.ndarray, np.ndarray]:
    """Minimize eq. 4.4 on ever finer grids. Returns the positions, and their gain over missing (eq. 4.5)."""
    row_of = np.full(len(points), -1)
    row_of[wave] = np.arange(len(wave))
    if_missing, connected = np.zeros(len(wave)), []
    for terms, span in field.spans():
        lacking = np.isnan(points[terms.cliques, 0])
        owners = row_of[(terms.cliques * lacking).max(1)]
        rows = np.flatnonzero((lacking.sum(1) == 1) & (owners >= 0))
        weights, missing = field.weights[span][rows], field.missing[span][rows]
        if_missing += np.bincount(
            owners[rows], weights * (missing + IN_VIEW_ENERGY * (terms.kind == IN_VIEW)), len(wave)
        )
        if terms.kind != IN_VIEW and len(rows):
            summing = (owners[rows] == np.arange(len(wave))[:, None]) * weights
            connected.append(
                (terms, rows, owners[rows], points[terms.cliques[rows]].transpose(1, 2, 0)[..., None], summing)
            )
    grid = np.array(list(itertools.product((0, -1, 1), repeat=points.shape[1])))
    for zoom in range(_ZOOMS + 1):
        if box is not None:
            candidates = box.clamp(candidates)
        energies = np.zeros(candidates.shape[:2])
        for terms, rows, owners, fixed, summing in connected:
            members = np.where(np.isnan(fixed), candidates[owners].transpose(2, 0, 1), fixed)
            energies += summing @ field.spatial_energy(terms, rows, list(members))
        found = candidates[np.arange(len(wave)), energies.argmin(1)]
        candidates = found[:, None] + grid * steps[:, None, None] / 2**zoom
    return found, if_missing - energies.min(1)
