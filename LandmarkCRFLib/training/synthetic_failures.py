"""Held-out evidence, spoiled on purpose. It shows calibration what failure looks like, where real answers do not."""

import numpy as np

from ..crf.field import Evidence
from ..crf.inference import Decision, Decoder

KINDS = 4


def decoy(kind: int, evidence: Evidence, truth: np.ndarray, decoder: Decoder, random: np.random.Generator) -> Decision:
    """Kinds: 0, nothing recognized; 1, an answer forced out of clutter; 2, a wrong pin amid clutter; 3, a part lost."""
    shape, chosen = decoder.field.shape, random.integers(len(truth))
    lost = np.ones(len(truth), bool)
    if kind == 3:
        distances = np.linalg.norm(shape - shape[chosen], axis=1)
        lost = distances <= np.quantile(distances, 0.3)
    spoiled = (np.linalg.norm(evidence.positions[:, :, None] - truth[lost], axis=-1) < decoder.radius).any(-1)[
        ..., None
    ]
    evidence = Evidence(
        np.where(spoiled, np.nan, evidence.positions), np.where(spoiled, np.nan, evidence.logits), evidence.box
    )
    somewhere = evidence.box.corner + evidence.box.edges @ random.uniform(0.2, 0.8, shape.shape[1])
    return decoder.decide(evidence, {int(chosen): somewhere} if kind == 2 else {}, conservative=-3 if kind == 1 else 0)
