"""Runs the whole prediction on held-out hypotheses, to learn when to refine and how sure to be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..appearance.precision import PrecisionStage
from ..appearance.protocol import HeldOut
from ..confidence.features import Calibration, agree, clues
from ..crf.inference import Decision, Decoder
from ..crf.solver import QUICK_NODE_LIMIT
from ..model.model import Expected
from ..parallel import parallel_map
from ..planning.plan import Plan
from ..progress import Progress, part
from .graph import LearnedField, evidence_of
from .synthetic_failures import KINDS, decoy

_MOST_ANSWERS = 8000  # landmarks times views
_AUGMENTED_WEIGHT = 0.3  # new images are more like the plain views
_OVERLOOKED = 0.02
_DECOY_WEIGHT = 0.15


class Rehearsal(NamedTuple):
    refillable: np.ndarray
    calibration: Calibration
    expected: Expected


def rehearse(
    held_out: Sequence[HeldOut], learned: LearnedField, precision: PrecisionStage, plan: Plan, progress: Progress
) -> Rehearsal:
    count = len(learned.learned.shape)
    sharp = [held for held in held_out if len(held.example.image.levels) > 1]
    most = max(40, _MOST_ANSWERS // count)
    plain, augmented = ([held for held in sharp if _is_as_given(held) == kind] for kind in (True, False))
    views = (plain[: max(2 * most // 3, most - len(augmented))] + augmented)[:most]
    node_limit, everyone = min(plan.node_limit, QUICK_NODE_LIMIT), np.ones(count, bool)
    decoders = [
        Decoder(learned.for_fold(fold), plan.scales, node_limit, plan.refinement, everyone, plan.radius)
        for fold in range(plan.folds)
    ]
    decisions = parallel_map(
        lambda held: decoders[held.example.fold].decide(evidence_of(held)), views, part(progress, 0, 0.4), "Rehearsing"
    )
    truths, known = np.array([held.points for held in views]), np.array([held.example.known for held in views])
    refined = np.array([decision.refined for decision in decisions]) & known
    refillable = _refillable(refined, np.isfinite(truths[..., 0])) | (plan.refinement == "refine")

    decisions = [
        replace(decision, points=np.where((decision.refined & ~refillable)[:, None], np.nan, decision.points))
        for decision in decisions
    ]
    decoders = [replace(decoder, refillable=refillable) for decoder in decoders]
    decoyed = [views[k % len(views)] for k in range(max(6 * KINDS, len(views) // 4))]

    def spoil(index: int) -> Decision:
        held, random = decoyed[index], np.random.default_rng(index)
        return decoy(index % KINDS, evidence_of(held), held.points, decoders[held.example.fold], random)

    decoys = parallel_map(spoil, range(len(decoyed)))

    def finish(task: tuple[HeldOut, Decision]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        held, decision = task
        points, scatter = precision.sharpen(held.example.image, decision.points, held.example.fold)
        seen = clues(decoders[held.example.fold].field, decision, points, scatter, plan.radius, plan.margin)
        return points, seen, agree(points, held.points, plan.radius)

    tasks = zip(views + decoyed, decisions + decoys, strict=True)
    finished = parallel_map(finish, tasks, part(progress, 0.4, 1), "Calibrating confidence")
    points, seen, right = map(np.array, zip(*finished, strict=True))
    absent, real = np.isnan(points[..., 0]), slice(len(views))
    # A landmark that only one fold shows was learned from that fold too, so finding it there proves nothing.
    folds = np.array([held.example.fold for held in views + decoyed])[:, None]
    placed = np.isfinite([held.example.points[:, 0] for held in views + decoyed])
    elsewhere = np.array([(placed & (folds != fold)).any(0) for fold in range(plan.folds)])[folds[:, 0]]
    right &= elsewhere | ~placed
    weights = _weights(views)[:, None] * known
    unpinned = ~np.array([decision.pinned for decision in decoys])
    decoy_weights = _DECOY_WEIGHT * weights[np.arange(len(decoyed)) % len(views)] * unpinned
    calibration = Calibration.fit(seen, absent, right, np.concatenate([weights, decoy_weights]))

    is_plain = np.array([_is_as_given(held) for held in views])[:, None]
    errors = np.linalg.norm(points[real] - truths, axis=-1)
    errors = errors[is_plain & np.isfinite(errors) & elsewhere[real]]
    success = round(100 * float(right[real][is_plain & known].mean()), 2)
    mean_error = float(f"{errors.mean():.4g}") if len(errors) else None
    return Rehearsal(refillable, calibration, Expected(success, mean_error, int(is_plain.sum())))


def _is_as_given(held: HeldOut) -> bool:
    return held.plain and not held.example.mirrored


def _weights(views: Sequence[HeldOut]) -> np.ndarray:
    """Views of one patient are no independent observations, so together they count as two at most."""
    weights = np.where([held.plain for held in views], 1.0, _AUGMENTED_WEIGHT)
    patients = np.array([held.example.patient for held in views])
    return weights * np.minimum(1, 2 / np.bincount(patients, weights)[patients])


def _refillable(refined: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Whether refinement finds more present landmarks than it invents absent ones.

    Where it hardly ever invents, a landmark gets the benefit of the doubt, since new images are harder than rehearsed
    ones. Where landmarks do go missing in plain view, as teeth do, it needs clear evidence.
    """
    found, invented, doubt = (refined & present).sum(0), (refined & ~present).sum(0), _OVERLOOKED * present.sum(0)
    return found + doubt > invented if invented.sum() < doubt.sum() else found > 2 * invented + 2
