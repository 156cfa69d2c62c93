"""From a data set to a model: check, fingerprint and plan; fit the appearance stages; fit the CRF stages on those."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..appearance.chains.search import find_chains
from ..appearance.examples import Example
from ..appearance.precision.stage import PrecisionStage
from ..appearance.precision.training import train_precision
from ..appearance.protocol import Fitted
from ..appearance.registry import POOLING, localizer_named
from ..confidence.features import ConfidenceFeatures
from ..crf.chains import Chains
from ..crf.inference.decoder import Decoder
from ..data.check import refuse_if_wrong
from ..data.dataset import Dataset
from ..executors import LOCAL, Executor
from ..geometry.procrustes import mean_shape
from ..io.files import PathLike
from ..io.signatures import FileVersion
from ..model.card import Card, CardSource
from ..model.model import Model
from ..model.predictor import Predictor, PredictorConfig
from ..model.slice_search import SliceSearch
from ..planning.fingerprint import Fingerprint
from ..planning.plan import Plan
from ..planning.rules import plan_from_fingerprint
from ..pose.search import PoseSearch
from ..pose.training import train_pose_search
from ..progress import Progress, part, silent
from ..settings import require_valid_seed
from .calibration import calibrate
from .card import training_card
from .crf import CrfPlan, LearnedCrf, train_crf
from .examples import read_examples
from .expected import expected_accuracy
from .imputation import imputable_landmarks
from .out_of_fold import OutOfFold, fold_decoders
from .pseudo_labels import unlinked, with_pseudo_labels
from .stage_plans import split_plan

# Rough times in the unit of `Localizer.TRAINING_COST`, so that a progress bar can tell how much is left.
_READING_COST, _POSE_COST, _PRECISION_COST, _CRF_COST = 2, 12, 16, 12


class Setup(NamedTuple):
    """A checked data set, with its fingerprint, its plan and the model's card so far."""

    dataset: Dataset
    fingerprint: Fingerprint
    plan: Plan
    card: Card


class Appearance(NamedTuple):
    """The stages that learn from pixels. They take most of the time, and serve any settings of the CRF."""

    examples: list[Example]
    chains: Chains
    pose_search: PoseSearch | None
    fitted: Fitted
    precision: PrecisionStage


def train(
    dataset: Dataset,
    *,
    settings: Mapping[str, Any] | None = None,
    card: CardSource | None = None,
    seed: int = 0,
    progress: Progress = silent,
    checkpoint: PathLike | None = None,
    executor: Executor = LOCAL,
) -> Model:
    """Train a model.

    Args:
        dataset: Every case of it is used.
        settings: Values in place of the automatic plan's; see docs/settings.md.
        card: The author's fields of its card, as a TOML file, a mapping or a `Card`; see docs/cards.md.
        seed: With trees, one seed gives one model, but for the date in its card.
        progress: Called with the stage's name and the finished share. An exception raised there stops the work.
        checkpoint: The file in which a network's training saves its state, and from which it resumes. The
            model's `save` deletes it.
        executor: Runs the grid of the CRF's hyperparameters.

    Returns:
        The model, which is not saved yet.

    Raises:
        InputError: If the data, a setting, the card, the seed or the checkpoint cannot be used.
    """
    require_valid_seed(seed)
    progress("Checking the data", 0.0)
    return fit_model(prepare(dataset, settings, card=card), seed, progress, checkpoint, executor)


def prepare(
    dataset: Dataset,
    settings: Mapping[str, Any] | None,
    on_warning: Callable[[str], object] | None = None,
    card: CardSource | None = None,
) -> Setup:
    """Check the data, fingerprint it, and make the plan and the card. `on_warning` gets what the check doubts.

    Raises:
        SettingError: If one of `settings` cannot be used.
        InputError: If the check finds an error, or `card` cannot be used.
    """
    for finding in refuse_if_wrong(dataset):
        if on_warning:
            on_warning(str(finding))
    fingerprint = Fingerprint.of(dataset)
    plan = plan_from_fingerprint(dataset, fingerprint, settings or {})
    return Setup(dataset, fingerprint, plan, training_card(dataset, card))


def fit_model(setup: Setup, seed: int, progress: Progress, checkpoint: PathLike | None, executor: Executor) -> Model:
    """`train` after `prepare`."""
    cost = sum(_appearance_costs(setup.plan))
    share = cost / (cost + _CRF_COST)
    path = Path(checkpoint) if checkpoint and setup.plan.network else None
    appearance = fit_appearance(setup, seed, part(progress, 0, share), path)
    model = fit_crf_stages(setup, appearance, seed, part(progress, share, 1), executor)
    return replace(model, checkpoint=FileVersion(path)) if path else model


def fit_appearance(setup: Setup, seed: int, progress: Progress, checkpoint: Path | None = None) -> Appearance:
    """Read the images, and train the pose search, the localizer and the precision stage."""
    plans = split_plan(setup.plan)
    reading, posing, localizing, refining = _parts(progress, *_appearance_costs(setup.plan))
    examples = read_examples(setup.dataset, setup.fingerprint, plans.examples, seed, reading)
    pose_search = train_pose_search(examples, plans.pose, seed, posing) if plans.pose else None
    chains = _chains(setup, examples)
    plan = replace(plans.localizer, chains=chains) if chains.config.pooled else plans.localizer
    fitted = localizer_named(setup.plan.localizer, chains.config.pooled).fit(
        examples, plan, seed, localizing, checkpoint
    )
    views = [view.of_landmarks(chains) for view in (*fitted.held_out, *fitted.surrogates)]
    return Appearance(
        examples, chains, pose_search, fitted, train_precision(examples, views, plans.precision, seed, refining)
    )


def _chains(setup: Setup, examples: list[Example]) -> Chains:
    """The chains that the examples show, numbered towards the head in a volume and towards the top of a flat image."""
    plan, shape = setup.plan, mean_shape(np.array([example.points for example in examples]))[0]
    up = np.array([0, 0, 1] if shape.shape[1] == 3 else [0, -1])
    return Chains.of(find_chains(examples, plan.spacing, up) if plan.chains else (), shape, plan.localizer in POOLING)


def fit_crf_stages(
    setup: Setup, appearance: Appearance, seed: int, progress: Progress, executor: Executor = LOCAL
) -> Model:
    """Learn the CRF; run it out of fold to choose what to impute, calibrate and measure; and assemble the model."""
    (dataset, _, plan, card), plans, (_, chains, pose_search, fitted, precision) = (
        setup,
        split_plan(setup.plan),
        appearance,
    )
    learning, decoding, finishing, calibrating = _parts(progress, 70, 12, 14, 4)
    crf = _learn_crf(appearance, dataset.names, plans.crf, seed, learning, executor)
    selected, steps = crf.selection

    held_out = OutOfFold.decode(fitted.held_out, appearance.examples, crf, plans.crf, decoding)
    imputable = imputable_landmarks(held_out)
    held_out, features = held_out.with_imputable(imputable), ConfidenceFeatures(plan.radius, selected.margin)
    answers = held_out.answers(range(len(held_out.views)), held_out.estimates, precision, features, finishing)
    confidence = calibrate(held_out, answers, precision, features, calibrating)
    expected = expected_accuracy(held_out, answers)

    predictor = Predictor(
        dataset.names,
        PredictorConfig(plan.localizer, plan.radius, selected.margin, dataset.pixel_scale()),
        plans.examples.preprocessing,
        SliceSearch() if dataset.plane else None,
        pose_search,
        fitted.localizer,
        Decoder(crf.field, plans.crf.decoder, plans.crf.refinement, imputable, chains),
        precision,
        confidence,
    )
    as_trained = msgspec.structs.replace(
        plan,
        margin=selected.margin,
        learning_rate=selected.learning_rate,
        regularization=selected.regularization,
        regularization_weight=selected.regularization_weight,
        learning_steps=steps,
    )
    model = Model(
        dataset.names, dataset.channels, dataset.unit, dataset.plane, as_trained, expected, crf.removed, predictor
    )
    return replace(model, card=msgspec.structs.replace(card, expected=model.describe_expected()))


def _learn_crf(
    appearance: Appearance, names: tuple[str, ...], plan: CrfPlan, seed: int, progress: Progress, executor: Executor
) -> LearnedCrf:
    """`train_crf`, and once more with pseudo-labels if groups of landmarks were annotated on different images."""
    examples, chains, search, fitted, _ = appearance
    examples, fitted = _of_variables(examples, fitted, chains)
    pose = search.config if search else None
    if unlinked(examples).any():
        first, completing, progress = _parts(progress, 3, 1, 6)
        crf = train_crf(examples, fitted, chains, pose, names, replace(plan, search="none"), seed, first, executor)
        examples, fitted = with_pseudo_labels(examples, fitted, fold_decoders(crf, plan), plan.radius, completing)
    return train_crf(examples, fitted, chains, pose, names, plan, seed, progress, executor)


def _of_variables(examples: list[Example], fitted: Fitted, chains: Chains) -> tuple[list[Example], Fitted]:
    """With the annotations of the CRF's variables. Views of one example still share it, which pseudo-labels rely on."""
    converted = {id(example): example.of_variables(chains) for example in examples}
    held_out, surrogates = (
        [replace(view.of_variables(chains), example=converted[id(view.example)]) for view in views]
        for views in (fitted.held_out, fitted.surrogates)
    )
    return list(converted.values()), fitted._replace(held_out=held_out, surrogates=surrogates)


def _appearance_costs(plan: Plan) -> tuple[float, ...]:
    pose_cost = _POSE_COST if plan.searches_pose else 0
    return _READING_COST, pose_cost, localizer_named(plan.localizer).TRAINING_COST, _PRECISION_COST


def _parts(progress: Progress, *costs: float) -> list[Progress]:
    """The progress of consecutive jobs that take such shares of the time."""
    ends = (np.cumsum(costs) / sum(costs)).tolist()
    return [part(progress, start, end) for start, end in zip([0, *ends], ends, strict=False)]
