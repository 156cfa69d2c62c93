"""The logistic regression from confidence features to the probability that an answer is right."""

from dataclasses import dataclass

import numpy as np

from ..components import Component, Schema
from ..crf.chains import Chains
from ..crf.inference.decoder import Decoder, Estimate
from .anchor import Anchor
from .features import ConfidenceFeatures


class _Config(Schema, frozen=True):
    FORMAT = "confidence-model"


@dataclass(frozen=True)
class ConfidenceModel:
    """Two regressions: row 0 of the arrays is for placed landmarks, and row 1 for absent ones."""

    features: ConfidenceFeatures
    coefficients: np.ndarray  # (2, feature)
    intercepts: np.ndarray  # (2, landmark)
    anchor: Anchor | None = None  # caps what `predict` returns

    def predict(self, decoder: Decoder, estimate: Estimate, points: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        """Each landmark's probability of being right. The arguments are those of `ConfidenceFeatures.compute`."""
        values, rows = self.features.compute(decoder, estimate, points, scatter), np.isnan(points[:, 0]).astype(int)
        logits = (self.coefficients[rows] * values).sum(1) + self.intercepts[rows, np.arange(len(rows))]
        return np.exp(-np.logaddexp(0, -logits))

    @classmethod
    def fit(
        cls,
        features: ConfidenceFeatures,
        values: np.ndarray,
        absent: np.ndarray,
        right: np.ndarray,
        weights: np.ndarray,
    ) -> "ConfidenceModel":
        """Fit both regressions. Every array begins with the axes (answer, landmark).

        Args:
            features: What `values` were computed by.
            values: The features of each answer.
            absent: Whether the answer is "absent".
            right: Whether it is right.
            weights: 1 for an independent observation, and 0 for none.
        """
        from sklearn.linear_model import LogisticRegression

        _, landmarks, count = values.shape
        coefficients, intercepts = np.zeros((2, count)), np.zeros((2, landmarks))
        for row, used in enumerate([~absent & (weights > 0), absent & (weights > 0)]):
            if not used.any():
                continue
            mean, deviation = values[used].mean(0), np.maximum(values[used].std(0), 0.1)
            # Scaled down, a landmark's own intercept is regularized more strongly than the shared coefficients.
            inputs = np.column_stack([(values[used] - mean) / deviation, 0.5 * np.eye(landmarks)[np.nonzero(used)[1]]])
            # Half a right and half a wrong pseudo-observation keep the probability off 0 and 1.
            fit = LogisticRegression(solver="newton-cholesky").fit(
                np.vstack([inputs, np.zeros((2, inputs.shape[1]))]),
                [*right[used], True, False],
                [*weights[used], 0.5, 0.5],
            )
            coefficients[row] = fit.coef_[0, :count] / deviation
            intercepts[row] = fit.intercept_[0] + 0.5 * fit.coef_[0, count:] - coefficients[row] @ mean
        intercepts[:, ~weights.any(0)] = -30  # never annotated, so nothing is known about it
        # Rounded, so that the order in which a threaded BLAS adds cannot reach the model file.
        return cls(features, coefficients.round(5), intercepts.round(5))

    def save(self) -> Component:
        """The stored form."""
        arrays = {"coefficients": self.coefficients, "intercepts": self.intercepts}
        anchor = {"anchor": Component.of(self.anchor)} if self.anchor else {}
        return Component.of(_Config(), arrays, {"features": Component.of(self.features), **anchor})

    @classmethod
    def load(cls, stored: Component, chains: Chains) -> "ConfidenceModel":
        """The inverse of `save`. Raises ValueError for content that does not fit the landmarks of `chains`."""
        stored.config(_Config)
        features = stored.parts["features"].config(ConfidenceFeatures)
        coefficients = stored.array("coefficients", "f", 2, len(features.names))
        anchor = stored.parts["anchor"].config(Anchor) if "anchor" in stored.parts else None
        if anchor and anchor.landmark >= chains.count:
            raise ValueError("its anchor is none of its landmarks")
        return cls(features, coefficients, stored.array("intercepts", "f", 2, len(chains.offsets)), anchor)
