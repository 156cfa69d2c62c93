"""From a data set to a model."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..appearance.precision import PrecisionStage, train_precision
from ..appearance.protocol import Example
from ..appearance.tree_detector import TreeDetector
from ..crf.inference import Decoder
from ..data.check import refuse_if_wrong
from ..data.dataset import Dataset
from ..errors import InputError
from ..executors import LOCAL, Executor
from ..io.files import PathLike
from ..model.model import Model
from ..planning.fingerprint import Fingerprint
from ..planning.plan import Plan
from ..planning.rules import make_plan
from ..planning.stages import augmentation_of, precision_plan
from ..pose.search import searches_poses, train_scout
from ..progress import Progress, part, silent
from .calibration import rehearse
from .examples import read_examples
from .graph import train_field
from .localizers import TrainedAppearance, train_appearance


class Appearances(NamedTuple):
    """The costly part of training, on which graphs of many kinds can be learned."""

    examples: list[Example]
    scout: TreeDetector | None
    trained: TrainedAppearance
    precision: PrecisionStage


def train(
    dataset: Dataset,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Progress = silent,
    checkpoint: PathLike | None = None,
    executor: Executor = LOCAL,
) -> Model:
    """Train on every case of `dataset`. `settings` override values of the automatic plan.

    A network's training saves its state to the file `checkpoint`, and an interrupted one resumes from there.
    `executor` runs the grid of learning parameters.
    """
    if seed < 0:
        raise InputError(f"the seed must not be negative, unlike {seed}")
    progress("Checking the data", 0.0)
    refuse_if_wrong(dataset)
    fingerprint = Fingerprint.of(dataset)
    plan = make_plan(dataset, settings, fingerprint)
    share = 0.85 if plan.network is None else 0.97
    appearances = learn_appearances(dataset, fingerprint, plan, seed, part(progress, 0, share), checkpoint)
    return learn_graph(dataset, appearances, plan, seed, part(progress, share, 1), executor)


def learn_appearances(
    dataset: Dataset,
    fingerprint: Fingerprint,
    plan: Plan,
    seed: int,
    progress: Progress,
    checkpoint: PathLike | None = None,
) -> Appearances:
    # Rough shares of the time, so that a progress bar can tell how much is left.
    costs = np.array([0, 2, 12 * searches_poses(plan), 50 if plan.network is None else 400, 16])
    reading, scouting, detecting, sharpening = (
        part(progress, *span) for span in pairwise(costs.cumsum() / costs.sum())
    )
    examples = read_examples(dataset, fingerprint, plan, seed, reading)
    scout = train_scout(examples, plan, seed, scouting) if searches_poses(plan) else None
    trained = train_appearance(examples, plan, seed, detecting, Path(checkpoint) if checkpoint else None)
    sharp = [example for example in examples if len(example.image.levels) > 1]
    precision = train_precision(
        sharp, trained.held_out + trained.stand_ins, precision_plan(plan), augmentation_of(plan), seed, sharpening
    )
    return Appearances(examples, scout, trained, precision)


def learn_graph(
    dataset: Dataset, appearances: Appearances, plan: Plan, seed: int, progress: Progress, executor: Executor = LOCAL
) -> Model:
    examples, scout, trained, precision = appearances
    learned = train_field(examples, trained, dataset.names, plan, seed, part(progress, 0, 0.7), executor)
    recipe = learned.choice.recipe
    plan = msgspec.structs.replace(
        plan, margin=recipe.margin, learning_rate=recipe.rate, regularization=recipe.penalty,
        regularization_weight=recipe.strength, learning_steps=learned.choice.steps,
    )  # fmt: skip
    refillable, calibration, expected = rehearse(trained.held_out, learned, precision, plan, part(progress, 0.7, 1))
    field = learned.learned.without_unweighted()
    removed = Counter({terms.kind: len(terms.cliques) for terms in learned.start.terms})
    removed.subtract({terms.kind: len(terms.cliques) for terms in field.terms})
    decoder = Decoder(field, plan.scales, plan.node_limit, plan.refinement, refillable, plan.radius)
    return Model(
        dataset.names, dataset.channels, dataset.unit, _typical_mm_per_unit(dataset), plan, expected,
        trained.appearance, scout, decoder, precision, calibration, dict(removed),
    )  # fmt: skip


def _typical_mm_per_unit(dataset: Dataset) -> float | None:
    sizes = [1.0 if dataset.unit == "mm" else case.spacing_mm for case in dataset.cases]
    return None if None in sizes else float(np.median(np.array(sizes)))
