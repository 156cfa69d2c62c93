"""`landmarkcrf predict`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .console import counted, one_line, progress_display, report_error, warn

if TYPE_CHECKING:
    from ..batches.run import Batch


@click.command()
@options.model_argument
@options.inputs_argument
@options.results_option
@options.input_split_option
@options.spacing_option
@click.option("--heatmaps", is_flag=True, help="Also write one heatmap for each landmark.")
@click.option("--tps", is_flag=True, help="Also write landmarks.tps, for morphometrics software.")
@click.option("--pin", metavar="LANDMARK_FILE", type=options.PATH, help="Hold these points and find the others.")
@options.conservative_option
@options.cluster_option
def predict(
    model_file: Path,
    inputs: tuple[Path, ...],
    output: Path,
    split: str | None,
    spacing_mm: float | None,
    heatmaps: bool,
    tps: bool,
    pin: Path | None,
    conservative: float,
    cluster: str | None,
) -> None:
    """Find a model's landmarks in new images.

    MODEL is a file or a ready model's name. An INPUT is an image, a DICOM folder, a folder of images or a data set.
    Run it again to resume.
    """
    from ..batches.predict import predict_batch

    with options.executor_for(cluster) as executor, progress_display() as progress:
        batch = predict_batch(
            model_file, inputs, output, split=split, spacing_mm=spacing_mm, heatmaps=heatmaps, tps=tps, pin=pin,
            conservative=conservative, executor=executor, progress=progress, on_failure=report_error, on_warning=warn,
        )  # fmt: skip
    print_summary(batch)


def print_summary(batch: "Batch") -> None:
    """Print what the batch has written, and exit with status 1 if any case has failed."""
    if batch.table:
        resumed = f" ({batch.resumed} done before)" if batch.resumed else ""
        failed = f"; {len(batch.failures)} failed" if batch.failures else ""
        click.echo(one_line(f"Wrote {counted(len(batch.finished), 'case')}{resumed} to {batch.table}{failed}"))
    if batch.failures:
        raise click.exceptions.Exit(1)
