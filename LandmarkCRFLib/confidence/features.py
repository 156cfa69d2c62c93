"""The chance that a landmark's answer is right, from logistic models fitted to held-out answers."""

from dataclasses import dataclass

import numpy as np

from ..crf.field import MISSING, Field
from ..crf.in_view import IN_VIEW
from ..crf.inference import Decision, challengers

TOLLS = np.array([0.15, 0.4, 0.9, 1.8])  # as shares of the margin that learning asked for
CLUES = 17
_LOWEST_LOGIT = -10.0


def clues(
    field: Field, decision: Decision, points: np.ndarray, scatter: np.ndarray, radius: float, margin: float
) -> np.ndarray:
    """What speaks for or against each landmark's answer, as (landmark, clue). `points` are the precise ones."""
    labels, logits, rows = decision.labels, decision.evidence.logits.mean(-1), np.arange(len(points))
    chosen = labels != MISSING
    logits = np.maximum(np.nan_to_num(logits, nan=_LOWEST_LOGIT), _LOWEST_LOGIT)
    own = np.where(chosen, logits[rows, labels - 1], _LOWEST_LOGIT)

    stays = np.mean(
        [
            agree(rival.points, decision.evidence.points(labels), radius)
            for rival in challengers(decision, margin * TOLLS, radius)
        ],
        0,
    )
    energies = _conditional_energies(decision) / margin
    gaps = np.clip(energies - energies[rows, labels, None], -8, 8)
    elsewhere = np.column_stack(
        [chosen, ~agree(decision.evidence.positions, decision.evidence.points(labels)[:, None], radius)]
    )
    elsewhere[:, MISSING] = False

    usual = np.linalg.norm(field.shape[:, None] - field.shape, axis=-1)
    crowding = (np.linalg.norm(points[:, None] - points, axis=-1) + radius / 4) / (usual + radius / 4)
    nearness = np.exp(-usual / (8 * radius)) * chosen + 1e-9
    nearness /= nearness.sum(1, keepdims=True)
    misfit = _misfits(field, decision)
    return np.column_stack(
        [
            own,
            np.where(chosen, np.fmax(decision.evidence.logits[rows, labels - 1, 0], _LOWEST_LOGIT), _LOWEST_LOGIT),
            logits.max(1),
            nearness @ own,
            np.full(len(rows), own[chosen].mean() if chosen.any() else _LOWEST_LOGIT),
            stays,
            nearness @ stays,
            np.arcsinh(np.where(elsewhere, gaps, 8).min(1)),
            np.arcsinh(gaps[:, MISSING]),
            misfit,
            nearness @ misfit,
            decision.refined,
            _depths(field, decision, points, usual, radius),
            np.nan_to_num(crowding, nan=1).min(1),
            np.log(scatter + 0.1),
            nearness @ np.log(scatter + 0.1),
            np.nan_to_num(np.linalg.norm(points - decision.points, axis=1)) / radius,
        ]
    )


def agree(one: np.ndarray, other: np.ndarray, radius: float) -> np.ndarray:
    """Whether two answers lie within the radius of each other, or are both absent."""
    return (np.linalg.norm(one - other, axis=-1) < radius) | (np.isnan(one[..., 0]) & np.isnan(other[..., 0]))


def _depths(field: Field, decision: Decision, points: np.ndarray, usual: np.ndarray, radius: float) -> np.ndarray:
    """How many radii inside the image each landmark lies, or would lie by its nearest placed neighbour; at most 2."""
    placed, box = np.isfinite(points[:, 0]), decision.evidence.box
    guides = np.where(placed, usual, np.inf).argmin(1)
    depths = box.depths(points[guides] + decision.scale * (field.shape - field.shape[guides])) / radius
    wide = np.linalg.norm(box.edges, axis=0) > 6 * radius  # in a thin slab, everything is near a face
    return np.nan_to_num(depths[:, wide].min(1, initial=2), nan=2).clip(-2)


def _conditional_energies(decision: Decision) -> np.ndarray:
    """Each label's energy while all other landmarks keep theirs."""
    energies = decision.graph.unary.copy()
    for scopes, tables in decision.graph.factor_groups():
        for member in range(scopes.shape[1]):
            others = decision.labels[np.delete(scopes, member, 1)].T
            np.add.at(energies, scopes[:, member], np.moveaxis(tables, member + 1, -1)[np.arange(len(scopes)), *others])
    return energies


def _misfits(field: Field, decision: Decision) -> np.ndarray:
    """The weighted mean of each landmark's spatial energies; for a missing one, of how surely it would be in view."""
    entries, absent = field.energies(decision.tables, decision.labels)
    sums, totals = np.zeros(len(field.shape)), np.full(len(field.shape), 1e-9)
    for terms, span in field.spans():
        for members in terms.cliques.T:
            missing = decision.labels[members] == MISSING
            weights = field.weights[span] * (
                missing & (terms.kind == IN_VIEW) if terms.kind == IN_VIEW else ~absent[span]
            )
            sums += np.bincount(members, weights * entries[span], len(sums))
            totals += np.bincount(members, weights, len(sums))
    return sums / totals


@dataclass(frozen=True)
class Calibration:
    """Row 0 judges placed landmarks, and row 1 absent ones."""

    slopes: np.ndarray  # (2, CLUES)
    offsets: np.ndarray  # (2, N)

    def confidence(self, clues: np.ndarray, absent: np.ndarray) -> np.ndarray:
        rows = absent.astype(int)
        logits = (self.slopes[rows] * clues).sum(1) + self.offsets[rows, np.arange(len(rows))]
        return np.exp(-np.logaddexp(0, -logits))

    @classmethod
    def fit(cls, clues: np.ndarray, absent: np.ndarray, right: np.ndarray, weights: np.ndarray) -> "Calibration":
        """All arrays begin with (answer, landmark). A weight of 1 is one independent observation; 0 is none."""
        from sklearn.linear_model import LogisticRegression

        count = clues.shape[1]
        slopes, offsets = np.zeros((2, CLUES)), np.zeros((2, count))
        for row, used in enumerate([~absent & (weights > 0), absent & (weights > 0)]):
            if not used.any():
                continue
            centre, spread = clues[used].mean(0), np.maximum(clues[used].std(0), 0.1)
            # Scaled down, a landmark's own offset is regularized more strongly than the shared slopes.
            inputs = np.column_stack([(clues[used] - centre) / spread, 0.5 * np.eye(count)[np.nonzero(used)[1]]])
            # One imagined right and wrong answer keep the chance off 0 and 1, as in Laplace's rule.
            fit = LogisticRegression(solver="newton-cholesky").fit(
                np.vstack([inputs, np.zeros((2, inputs.shape[1]))]),
                [*right[used], True, False],
                [*weights[used], 0.5, 0.5],
            )
            slopes[row] = fit.coef_[0, :CLUES] / spread
            offsets[row] = fit.intercept_[0] + 0.5 * fit.coef_[0, CLUES:] - slopes[row] @ centre
        offsets[:, ~weights.any(0)] = -30  # never annotated, so nothing is known about it
        # Rounded, so that the order in which a threaded BLAS adds cannot reach the model file.
        return cls(slopes.round(5), offsets.round(5))
