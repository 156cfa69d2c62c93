"""Runs the whole prediction on held-out hypotheses, to learn when to refine and how sure to be."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..appearance.precision import PrecisionStage
from ..appearance.protocol import HeldOut
from ..crf.inference import Decider, Decision
from ..crf.solver import QUICK_NODE_LIMIT
from ..parallel import parallel_map
from ..progress import Progress, part
from .confidence import Calibration, clues
from .field_training import LearnedField, evidence_of
from .model import Expected
from .plan import Plan

_MOST_ANSWERS = 8000  # landmarks times views
_AUGMENTED_WEIGHT = 0.3  # new images are more like the plain views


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
    plain, augmented = ([held for held in sharp if held.plain == kind] for kind in (True, False))
    views = (plain[: max(2 * most // 3, most - len(augmented))] + augmented)[:most]
    node_limit, everyone = min(plan.node_limit, QUICK_NODE_LIMIT), np.ones(count, bool)
    deciders = [
        Decider(learned.for_fold(fold), plan.scales, node_limit, plan.refinement, everyone, plan.radius)
        for fold in range(plan.folds)
    ]
    decisions = parallel_map(
        lambda held: deciders[held.example.fold].decide(evidence_of(held)), views, part(progress, 0, 0.4), "Rehearsing"
    )
    truths, known = np.array([held.points for held in views]), np.array([held.example.known for held in views])
    refined = np.array([decision.refined for decision in decisions]) & known
    refillable = _refillable(refined, np.isfinite(truths[..., 0])) | (plan.refinement == "refine")

    def finish(task: tuple[HeldOut, Decision]) -> tuple[np.ndarray, np.ndarray]:
        held, decision = task
        decision = replace(
            decision, points=np.where((decision.refined & ~refillable)[:, None], np.nan, decision.points)
        )
        points, scatter = precision.sharpen(held.example.image, decision.points, held.example.fold)
        return points, clues(deciders[held.example.fold].field, decision, points, scatter, plan.radius, plan.margin)

    finished = parallel_map(
        finish, zip(views, decisions, strict=True), part(progress, 0.4, 1), "Calibrating confidence"
    )
    points, seen = map(np.array, zip(*finished, strict=True))
    errors, absent = np.linalg.norm(points - truths, axis=-1), np.isnan(points[..., 0])
    right = (errors < plan.radius) | (absent & np.isnan(truths[..., 0]))
    is_plain = np.array([held.plain for held in views])[:, None]
    # Views of one patient are no independent observations, so together they count as two.
    weights, totals = np.where(is_plain[:, 0], 1.0, _AUGMENTED_WEIGHT), Counter[int]()
    for held, weight in zip(views, weights, strict=True):
        totals[held.example.patient] += weight  # type: ignore[assignment]
    weights *= [min(1.0, 2 / totals[held.example.patient]) for held in views]
    measured = errors[is_plain & np.isfinite(errors)]
    expected = Expected(
        round(100 * float(right[is_plain & known].mean()), 2),
        float(f"{measured.mean():.4g}") if len(measured) else None,
        int(is_plain.sum()),
    )
    return Rehearsal(refillable, Calibration.fit(seen, absent, right, weights[:, None] * known), expected)


def _refillable(refined: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Whether refinement finds more present landmarks than it invents absent ones; rare cases follow the others."""
    overall = ((refined & present).sum() + 1) / (refined.sum() + 1)
    return ((refined & present).sum(0) + 2 * overall) / (refined.sum(0) + 2) > 0.5
