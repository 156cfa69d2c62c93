"""`landmarkcrf train`."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from ..appearance.registry import LOCALIZERS
from ..errors import InputError, SettingError
from . import options
from .check import summary
from .console import one_line, progress_display, warn

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from ..model.model import Model
    from ..training.pipeline import Setup


@click.command()
@options.dataset_argument
@click.option("-o", "--output", metavar="MODEL", type=options.PATH, required=True, help="The model's file.")
@options.training_split_option
@click.option("--first", metavar="N", type=click.IntRange(min=1), help="Only the first N cases.")
@click.option("--localizer", type=click.Choice(list(LOCALIZERS)), help="What recognizes the landmarks. Default: trees.")
@options.config_option
@options.card_option
@options.seed_option
@options.checkpoint_option
@options.cluster_option
def train(
    folder: Path,
    output: Path,
    split: str | None,
    first: int | None,
    localizer: str | None,
    config: Path | None,
    card: Path | None,
    seed: int,
    checkpoint: Path | None,
    cluster: str | None,
) -> None:
    """Learn a model from annotated images."""
    from ..data.dataset import read_split
    from ..data.destinations import checkpoint_destination, require_model_destination
    from ..training.pipeline import fit_model

    require_model_destination(output)
    settings = options.read_settings(config) | ({"localizer": localizer} if localizer else {})
    dataset = read_split(folder, split, default="train")
    dataset = dataset.first(first or len(dataset))
    setup = plan_after_check(dataset, settings, config, card)
    plan = setup.plan
    checkpoint = checkpoint_destination(checkpoint, output) if plan.network else None
    if cluster is not None and plan.search != "full":
        warn('a cluster runs only the parameter grid, which is large only with search = "full"')
    show_plan(dataset, plan.describe())

    with options.executor_for(cluster) as executor, progress_display() as progress:
        model = fit_model(setup, seed, progress, checkpoint, executor)
    model.save(output)
    click.echo(f"{expectation(model)}\n{one_line(f'Wrote {output}')}")


def show_plan(dataset: "Dataset", plan: str) -> None:
    """Print the data set's summary and the text of a `plan`."""
    click.echo(f"{one_line(summary(dataset))}\nPlan, with lengths in {dataset.unit}:\n{indent(plan, '  ')}")


def expectation(model: "Model") -> str:
    """One line on the model's expected accuracy."""
    return f"Expected on new images: {model.describe_expected()}"


def warn_or_refuse(dataset: "Dataset") -> None:
    """Show the data check's warnings. Raises InputError if it finds an error."""
    from ..data.check import refuse_if_wrong

    for finding in refuse_if_wrong(dataset):
        warn(str(finding))


def plan_after_check(
    dataset: "Dataset", settings: Mapping[str, Any], config: Path | None, card: Path | None
) -> "Setup":
    """Show the data check's warnings, and plan. Raises InputError for wrong data, `settings` or `card`."""
    from ..training.pipeline import prepare

    try:
        return prepare(dataset, settings, warn, card)
    except SettingError as error:
        if config is None:
            raise
        raise InputError(f"{config}: {error}") from error
