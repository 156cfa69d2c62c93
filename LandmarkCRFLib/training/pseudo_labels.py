"""Pseudo-labels for groups of landmarks that were annotated on different images.

No case relates such groups, so a first CRF has no edge between them. Its out-of-fold answers complete the annotations,
and a second CRF is learned from those.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..appearance.examples import Example, HeldOut
from ..appearance.protocol import Fitted
from ..crf.inference.decoder import Decoder
from ..geometry.procrustes import linked_groups, nan_median
from ..parallel import parallel_map
from ..progress import Progress

_MAX_DEVIATION = 3.0  # in robust spreads of a pseudo-label's distances to the annotated landmarks


def unlinked(examples: Sequence[Example]) -> np.ndarray:
    """Marks the landmarks (example, landmark) that are not annotated, and that no path joins to the placed ones."""
    placed, known = np.isfinite([each.points[:, 0] for each in examples]), np.array([each.known for each in examples])
    groups = linked_groups(placed)
    linked = placed @ (groups[:, None] == groups)
    return ~known & ~linked & placed.any(0) & placed.any(1, keepdims=True)


def with_pseudo_labels(
    examples: Sequence[Example], fitted: Fitted, decoders: Sequence[Decoder], radius: float, progress: Progress
) -> tuple[list[Example], Fitted]:
    """Complete the `unlinked` landmarks of every held-out example.

    Args:
        examples: The annotated cases.
        fitted: The localizer, whose whole held-out views are decoded.
        decoders: The first CRF, by fold.
        radius: The model's. No distance's spread counts as less than half of it.
        progress: Is told how far it is.

    Returns:
        The examples and the views with the pseudo-labels as annotations. Outliers stay unannotated.
    """
    all_views = [*fitted.surrogates, *fitted.held_out]
    views = list({id(view.example): view for view in all_views if not view.augmented}.values())

    def decode(view: HeldOut) -> np.ndarray:
        return view.evidence.points(decoders[view.example.fold].decode(view.evidence).labels)

    found = np.array(parallel_map(decode, views, progress, "Joining groups of landmarks"))
    annotated = np.array([view.example.points for view in views])
    found[~unlinked([*(view.example for view in views), *examples])[: len(views)]] = np.nan
    found[_outliers(found, annotated, radius)] = np.nan
    added = {id(view.example): points for view, points in zip(views, found, strict=True)}

    def completed(example: Example) -> Example:
        points = added.get(id(example), example.points)
        return replace(example, points=np.fmin(example.points, points), known=example.known | np.isfinite(points[:, 0]))

    def completed_view(view: HeldOut) -> HeldOut:
        example = completed(view.example)
        is_new = example.known & ~view.example.known & (view.field_of_view.depths(example.points).min(1) >= 0)
        return replace(view, example=example, points=np.where(is_new[:, None], example.points, view.points))

    held_out, surrogates = ([completed_view(view) for view in some] for some in (fitted.held_out, fitted.surrogates))
    return [completed(example) for example in examples], fitted._replace(held_out=held_out, surrogates=surrogates)


def _outliers(found: np.ndarray, annotated: np.ndarray, radius: float) -> np.ndarray:
    """Marks the `found` points (case, landmark) whose distances to the case's `annotated` points are unusual."""
    deviations = []
    for landmark in range(found.shape[1]):
        distances = np.linalg.norm(annotated - found[:, landmark, None], axis=-1)
        residuals = np.abs(distances - nan_median(distances))
        deviations.append(nan_median((residuals / np.fmax(1.5 * nan_median(residuals), radius / 2)).T))
    return np.transpose(deviations) > _MAX_DEVIATION
