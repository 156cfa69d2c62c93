"""The accuracy to expect on new images."""

import numpy as np

from ..model.model import Expected
from .out_of_fold import Answers, OutOfFold


def expected_accuracy(held_out: OutOfFold, answers: Answers) -> Expected:
    """The success and mean error of `answers`, one for each view, over the views that show a case as it was given."""
    original = np.array([view.is_original for view in held_out.views])[:, None]
    errors = np.linalg.norm(answers.points - held_out.truths, axis=-1)
    errors = errors[original & np.isfinite(errors) & answers.independent]
    success = round(100 * float(answers.right[original & held_out.known].mean()), 2)
    return Expected(success, float(f"{errors.mean():.4g}") if len(errors) else None, int(original.sum()))
