"""`landmarkcrf evaluate` and `landmarkcrf crossval`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .console import one_line, progress_display

if TYPE_CHECKING:
    from ..evaluation.study import Study


@click.command()
@options.model_argument
@options.dataset_argument
@click.option("--split", metavar="S", help="A value of the split column, or 'all'. Default: test, if there are splits.")
@options.radius_option
@options.conservative_option
@click.option("--segmenter", "segmenter_file", metavar="SEGMENTER", type=options.PATH, help="Also score its masks.")
@click.option("-o", "--output", metavar="DIR", type=options.PATH, help="Also write a report: HTML, JSON and CSV.")
def evaluate(
    model_file: Path,
    folder: Path,
    split: str | None,
    radius: float | None,
    conservative: float,
    segmenter_file: Path | None,
    output: Path | None,
) -> None:
    """Score a model on annotated images. A segmenter in its place is scored at the annotated landmarks."""
    from ..data.dataset import read_split
    from ..evaluation.study import evaluation_study
    from ..model.model_file import load_model
    from ..segmentation.segmenter_file import load_segmenter

    if segmenter_file is None and options.is_segmenter(model_file):
        model, segmenter_file = None, model_file
    else:
        model = load_model(model_file)
    dataset = read_split(folder, split, default="test")
    segmenter = load_segmenter(segmenter_file) if segmenter_file else None
    if model and segmenter:
        segmenter.require_compatible(model, model_file)
    options.warn_of_left_out(dataset)
    with progress_display() as progress:
        study = evaluation_study(
            dataset, model, segmenter, output=output, radius=radius, conservative=conservative, progress=progress
        )
    _print_study(study, output)


@click.command()
@options.dataset_argument
@click.option("--folds", metavar="K", type=int, help="How many folds, unless there is a fold column. Default: 5.")
@click.option("-o", "--output", metavar="DIR", type=options.PATH, required=True, help="Where the report goes.")
@options.config_option
@options.card_option
@options.seed_option
@options.radius_option
@click.option("--segmenter", is_flag=True, help="Also train and score a segmenter in each fold.")
@click.option("--segmenter-only", is_flag=True, help="Train no model, and segment at the annotated landmarks.")
@click.option("--segmenter-config", metavar="FILE.toml", type=options.PATH, help="Overrides the segmenter's plan.")
@options.cluster_option
def crossval(
    folder: Path,
    folds: int | None,
    output: Path,
    config: Path | None,
    card: Path | None,
    seed: int,
    radius: float | None,
    segmenter: bool,
    segmenter_only: bool,
    segmenter_config: Path | None,
    cluster: str | None,
) -> None:
    """Score every case by cross-validation, grouped by patient."""
    segmenter = segmenter or segmenter_only
    if segmenter_config and not segmenter:
        raise click.UsageError("--segmenter-config needs --segmenter or --segmenter-only")
    if config and segmenter_only:
        raise click.UsageError("--config is for the model; with --segmenter-only, use --segmenter-config")
    from ..data.dataset import read_dataset
    from ..evaluation.crossval import crossval_study
    from ..evaluation.study import study_folder
    from .train import plan_after_check, warn_or_refuse
    from .train_segmenter import read_segmenter_settings

    settings, segmenter_settings = options.read_settings(config), read_segmenter_settings(segmenter_config)
    dataset = read_dataset(folder)
    study_folder(output, dataset, not segmenter_only, segmenter, True)
    if segmenter_only:
        warn_or_refuse(dataset)
    else:
        plan_after_check(dataset, settings, config, card)  # only to refuse early: each fold makes its own plan
    with options.executor_for(cluster) as executor, progress_display() as progress:
        study = crossval_study(
            dataset, folds, output=output, model=not segmenter_only, segmenter=segmenter, settings=settings,
            segmenter_settings=segmenter_settings, card=card, seed=seed, radius=radius, executor=executor,
            progress=progress,
        )  # fmt: skip
    _print_study(study, output)


def _print_study(study: "Study", output: Path | None) -> None:
    from ..evaluation.study import PAGE_FILE

    click.echo(study.describe())
    if output:
        click.echo(one_line(f"The report is {output / PAGE_FILE}"), err=True)
