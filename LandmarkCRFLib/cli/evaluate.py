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
@click.option("--segmenter", "segmenter_file", metavar="SEGMENTER", type=options.PATH, help="Also score its masks.")
@click.option("-o", "--output", metavar="DIR", type=options.PATH, help="Also write the figures as JSON and CSV.")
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
    from ..data.archive import format_of
    from ..evaluation import scoring, segment_scoring
    from ..evaluation.report import REPORT_FILES
    from ..localization.model_file import load_model
    from ..progress import part
    from ..segmentation.segmenter_file import SIGNATURE, load_segmenter
    from .destinations import ReadyFolder

    if segmenter_file is None and format_of(model_file) == SIGNATURE.format:
        model, segmenter_file = None, model_file
    else:
        model = load_model(model_file)
    dataset = options.read_split(folder, split, default="test")
    files = [*(REPORT_FILES if model else ()), *([segment_scoring.OVERLAP_FILE] if segmenter_file else ())]
    destination = ReadyFolder(output, dataset.cases, files) if output else None
    if segmenter := load_segmenter(segmenter_file) if segmenter_file else None:
        segment_scoring.require_scorable(segmenter, dataset)
        if model:
            segment_scoring.require_partners(model, segmenter, model_file)
    options.warn_of_left_out(dataset)

    report, overlaps, turn = None, None, bool(model) / (bool(model) + bool(segmenter))
    with progress_display() as progress:
        if model:
            localizing = part(progress, 0, turn)
            report = scoring.evaluate(model, dataset, radius, conservative=conservative, progress=localizing)
        if segmenter:
            overlaps = segment_scoring.evaluate_segmenter(segmenter, dataset, report, progress=part(progress, turn, 1))
    reports = [each for each in (report, overlaps) if each]
    if destination:
        for each in reports:
            each.save(destination)
    click.echo("\n\n".join(each.describe() for each in reports))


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
