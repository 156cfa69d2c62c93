"""Runs the CRF and the precision stage on held-out views, each with the components that left its fold out.

`imputation`, `calibration` and `expected` learn from these answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from ..appearance.examples import Example, HeldOut
from ..appearance.precision.stage import PrecisionStage
from ..confidence.features import ConfidenceFeatures, agree
from ..crf.chains import Chains
from ..crf.inference.decoder import Decoder, Estimate
from ..parallel import parallel_map
from ..progress import Progress
from .crf import CrfPlan, LearnedCrf

_MAX_ANSWERS = 8000  # landmarks times views


class Answers(NamedTuple):
    """Every array begins with the axes (view, landmark)."""

    points: np.ndarray  # after the precision stage; NaN where absent
    features: np.ndarray  # the confidence features
    right: np.ndarray
    # False where only the view's own fold shows the landmark. It was then learned from that fold, and is never right.
    independent: np.ndarray


def fold_decoders(crf: LearnedCrf, plan: CrfPlan) -> list[Decoder]:
    """A decoder for each fold's field, which has the quick node limit and imputes any landmark."""
    limit = min(plan.decoder.node_limit, plan.decoder.quick_node_limit)
    quick = msgspec.structs.replace(plan.decoder, node_limit=limit)
    return [
        Decoder(field, quick, plan.refinement, np.ones(len(field.shape), bool), crf.chains) for field in crf.by_fold
    ]


@dataclass(frozen=True)
class OutOfFold:
    """Held-out views, and the CRF's estimate for each."""

    views: list[HeldOut]
    estimates: list[Estimate]
    decoders: list[Decoder]  # by fold
    in_other_folds: np.ndarray  # (fold, landmark): whether any case of another fold shows it

    @classmethod
    def decode(
        cls,
        held_out: Sequence[HeldOut],
        examples: Sequence[Example],
        crf: LearnedCrf,
        plan: CrfPlan,
        progress: Progress,
    ) -> "OutOfFold":
        """Decode a bounded number of views, mostly original ones, with their fold's field. Any landmark is imputed."""
        count = len(crf.chains.offsets)
        usable, most = [view for view in held_out if view.example.image.has_fine_levels], max(40, _MAX_ANSWERS // count)
        original, others = ([view for view in usable if view.is_original == kind] for kind in (True, False))
        views = (original[: max(2 * most // 3, most - len(others))] + others)[:most]
        decoders = fold_decoders(crf, plan)
        estimates = parallel_map(
            lambda view: decoders[view.example.fold].decode(view.evidence), views, progress, "Decoding held-out views"
        )
        folds, placed = (
            np.array([each.fold for each in examples]),
            np.isfinite([each.points[:, 0] for each in examples]),
        )
        return cls(views, estimates, decoders, np.array([placed[folds != fold].any(0) for fold in range(plan.folds)]))

    @property
    def chains(self) -> Chains:
        """Those of the CRF."""
        return self.decoders[0].chains

    @property
    def truths(self) -> np.ndarray:
        """The annotations (view, landmark, axis), NaN where absent or out of view."""
        return np.array([view.points for view in self.views])

    @property
    def known(self) -> np.ndarray:
        """Marks the landmarks (view, landmark) that are annotated."""
        return np.array([view.example.known for view in self.views])

    def with_imputable(self, imputable: np.ndarray) -> "OutOfFold":
        """The same, but imputing only the landmarks that `imputable` marks."""
        estimates = [
            replace(estimate, points=np.where((estimate.imputed & ~imputable)[:, None], np.nan, estimate.points))
            for estimate in self.estimates
        ]
        decoders = [replace(decoder, imputable=imputable) for decoder in self.decoders]
        return replace(self, estimates=estimates, decoders=decoders)

    def answers(
        self,
        rows: Sequence[int],
        estimates: Sequence[Estimate],
        precision: PrecisionStage,
        features: ConfidenceFeatures,
        progress: Progress,
    ) -> Answers:
        """Run the precision stage on `estimates` for the views `rows`, and compare the results with the annotations."""

        def finish(task: tuple[int, Estimate]) -> tuple[np.ndarray, np.ndarray]:
            example, estimate = self.views[task[0]].example, task[1]
            decoder = self.decoders[example.fold]
            points, scatter = precision.apply(example.image, decoder.landmarks(estimate), example.fold)
            return points, features.compute(decoder, estimate, points, scatter)

        finished = parallel_map(finish, zip(rows, estimates, strict=True), progress, "Calibrating confidence")
        points, values = map(np.array, zip(*finished, strict=True))
        folds = np.array([view.example.fold for view in self.views])
        placed = np.isfinite([view.example.points[:, 0] for view in self.views])
        independent = (self.in_other_folds[folds] | ~placed)[list(rows)]
        right = agree(points, self.truths[list(rows)], features.radius) & independent
        return Answers(points, values, right, independent)
