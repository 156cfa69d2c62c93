"""Out-of-fold calibration: fits the confidence model to held-out answers and to synthetic failures."""

from collections.abc import Sequence

import numpy as np

from ..appearance.examples import HeldOut
from ..appearance.precision.stage import PrecisionStage
from ..confidence.features import ConfidenceFeatures
from ..confidence.logistic import ConfidenceModel
from ..crf.inference.decoder import Estimate
from ..parallel import parallel_map
from ..progress import Progress
from .out_of_fold import Answers, OutOfFold
from .synthetic_failures import Failure, synthetic_failure

_AUGMENTED_WEIGHT = 0.3  # new images are more like the views without augmentation
_SYNTHETIC_WEIGHT = 0.15


def calibrate(
    held_out: OutOfFold, answers: Answers, precision: PrecisionStage, features: ConfidenceFeatures, progress: Progress
) -> ConfidenceModel:
    """Fit to `answers`, one for each view, and to a quarter as many synthetic failures, at least six of each kind."""
    views = held_out.views
    rows = [number % len(views) for number in range(max(6 * len(Failure), len(views) // 4))]

    def fail(number: int) -> Estimate:
        view, kind, random = views[rows[number]], Failure(number % len(Failure)), np.random.default_rng(number)
        return synthetic_failure(
            kind, view.of_variables(held_out.chains), held_out.decoders[view.example.fold], features.radius, random
        )

    estimates = parallel_map(fail, range(len(rows)))
    failures = held_out.answers(rows, estimates, precision, features, progress)
    weights = _view_weights(views)[:, None] * held_out.known
    failure_weights = (
        _SYNTHETIC_WEIGHT
        * weights[rows]
        * ~np.array([estimate.pinned[held_out.chains.variables] for estimate in estimates])
    )
    both = Answers(*map(np.concatenate, zip(answers, failures, strict=True)))
    absent = np.isnan(both.points[..., 0])
    return ConfidenceModel.fit(features, both.features, absent, both.right, np.concatenate([weights, failure_weights]))


def _view_weights(views: Sequence[HeldOut]) -> np.ndarray:
    """Views of one patient are no independent observations, so together they count as two at most."""
    weights = np.where([view.augmented for view in views], _AUGMENTED_WEIGHT, 1.0)
    patients = np.array([view.example.patient for view in views])
    return weights * np.minimum(1, 2 / np.bincount(patients, weights)[patients])
