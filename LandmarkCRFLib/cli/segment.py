"""`landmarkcrf segment`."""

from pathlib import Path

import click

from . import options
from .console import progress_display, report_error, warn
from .predict import print_summary


@click.command()
@click.argument("segmenter_file", metavar="SEGMENTER", type=options.PATH)
@options.inputs_argument
@options.results_option
@options.input_split_option
@options.spacing_option
@click.option(
    "--model", "model_file", metavar="MODEL", type=options.PATH,
    help="Finds the landmarks. Default: the ready model that SEGMENTER names, or else the inputs' own landmarks.",
)  # fmt: skip
@click.option("--annotated", is_flag=True, help="Take the inputs' own landmarks also for a ready model.")
@options.cluster_option
def segment(
    segmenter_file: Path,
    inputs: tuple[Path, ...],
    output: Path,
    split: str | None,
    spacing_mm: float | None,
    model_file: Path | None,
    annotated: bool,
    cluster: str | None,
) -> None:
    """Segment the structure around each landmark.

    SEGMENTER is a file or a ready model's name. An INPUT is an image, a DICOM folder, a folder of images or a data
    set. With a model, it also writes what predict writes. Run it again to resume.
    """
    if annotated and model_file:
        raise click.UsageError("--annotated and --model exclude each other")
    from ..batches.segment import segment_batch

    with options.executor_for(cluster) as executor, progress_display() as progress:
        batch = segment_batch(
            segmenter_file, inputs, output, split=split, spacing_mm=spacing_mm, model_file=model_file,
            annotated=annotated, executor=executor, progress=progress, on_failure=report_error, on_warning=warn,
        )  # fmt: skip
    print_summary(batch)
