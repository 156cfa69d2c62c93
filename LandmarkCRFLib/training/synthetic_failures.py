"""Held-out views with their true hypotheses removed. They give calibration wrong answers where real ones are rare."""

from enum import IntEnum

import numpy as np

from ..appearance.examples import HeldOut
from ..crf.evidence import Evidence
from ..crf.inference.decoder import Decoder, Estimate


class Failure(IntEnum):
    """The ways in which a view is made to fail."""

    ALL_HIDDEN = 0
    ALL_HIDDEN_BUT_PLACED = 1  # with four times the missing energies, so that false positives are chosen
    ALL_HIDDEN_WITH_WRONG_PIN = 2
    PART_HIDDEN = 3  # the 30 % of the landmarks nearest to a random one


def synthetic_failure(
    kind: Failure, view: HeldOut, decoder: Decoder, radius: float, random: np.random.Generator
) -> Estimate:
    """Decode `view` without any hypothesis that lies within `radius` of a hidden landmark."""
    (positions, logits, field_of_view, vectors), shape = view.evidence, decoder.field.shape
    chosen, hidden = int(random.integers(len(shape))), np.ones(len(shape), bool)
    if kind == Failure.PART_HIDDEN:
        distances = np.linalg.norm(shape - shape[chosen], axis=1)
        hidden = distances <= np.quantile(distances, 0.3)
    removed = (np.linalg.norm(positions[:, :, None] - view.points[hidden], axis=-1) < radius).any(-1, keepdims=True)
    evidence = Evidence(np.where(removed, np.nan, positions), np.where(removed, np.nan, logits), field_of_view, vectors)
    anywhere = field_of_view.corner + field_of_view.edges @ random.uniform(0.2, 0.8, shape.shape[1])
    pins = {chosen: anywhere} if kind == Failure.ALL_HIDDEN_WITH_WRONG_PIN else {}
    return decoder.decode(evidence, pins, conservative=-3 if kind == Failure.ALL_HIDDEN_BUT_PLACED else 0)
