"""`landmarkcrf evaluate` and `landmarkcrf crossval`."""

from pathlib import Path

import click

from . import options
from .console import progress_display


@click.command()
@options.model_argument
@options.dataset_argument
@click.option("--split", metavar="S", help="A value of the split column, or 'all'. Default: test, if there are splits.")
@options.radius_option
@options.conservative_option
@click.option("-o", "--output", metavar="DIR", type=options.PATH, help="Also write the figures as JSON and CSV.")
def evaluate(
    model_file: Path, folder: Path, split: str | None, radius: float | None, conservative: float, output: Path | None
) -> None:
    """Score a model on annotated images."""
    from ..evaluation import scoring
    from ..evaluation.report import REPORT_FILES
    from ..localization.model_file import load_model
    from .destinations import ReadyFolder

    model = load_model(model_file)
    dataset = options.read_split(folder, split, default="test")
    destination = ReadyFolder(output, dataset.cases, REPORT_FILES) if output else None
    options.warn_of_left_out(dataset)
    with progress_display() as progress:
        report = scoring.evaluate(model, dataset, radius, conservative=conservative, progress=progress)
    if destination:
        report.save(destination)
    click.echo(report.describe())


@click.command()
@options.dataset_argument
@click.option("--folds", metavar="K", type=int, help="How many folds, unless there is a fold column. Default: 5.")
@click.option("-o", "--output", metavar="DIR", type=options.PATH, required=True, help="Where the tables go.")
@options.config_option
@options.seed_option
@options.radius_option
def crossval(
    folder: Path, folds: int | None, output: Path, config: Path | None, seed: int, radius: float | None
) -> None:
    """Score every case by cross-validation, grouped by patient."""
    from ..data.dataset import read_dataset
    from ..evaluation.crossval import cross_validate
    from ..evaluation.report import REPORT_FILES
    from .destinations import ReadyFolder
    from .train import plan_after_check

    settings = options.read_settings(config)
    dataset = read_dataset(folder)
    destination = ReadyFolder(output, dataset.cases, REPORT_FILES)
    plan_after_check(dataset, settings, config)  # only to refuse early: each fold makes a plan of its own
    with progress_display() as progress:
        report = cross_validate(dataset, folds, settings=settings, seed=seed, radius=radius, progress=progress)
    destination.write_landmarks(report.predictions)
    report.save(destination)
    click.echo(report.describe())
