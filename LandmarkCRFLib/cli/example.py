"""`landmarkcrf example`."""

import shutil
from pathlib import Path

import click

from ..ready import READY_MODELS
from . import options
from .console import counted, one_line, report_error, warn

NAME = "lumbar-mr"
OVERLAY, RESULTS = "overlay.png", "results"


@click.command()
@click.option(
    "-o", "--output", metavar="DIR", type=options.PATH, default="landmarkcrf-example",
    help="Default: landmarkcrf-example.",
)  # fmt: skip
def example(output: Path) -> None:
    """Find the discs of a real MR scan with the ready model, and draw them."""
    from ..batches.predict import predict_batch
    from ..batches.segment import segment_batch
    from ..data.outputs import OutputFolder, markups_name, masks_name
    from ..data.scan import read_scan
    from ..evaluation.overlay import save_overlay
    from ..io.annotations.markups import read_markups
    from ..io.annotations.mask_files import read_masks
    from ..networks.availability import TORCH_INSTALLATION, has_torch

    ready, results = READY_MODELS[NAME], output / RESULTS
    home = OutputFolder(output, names=[ready.example.name, OVERLAY])
    OutputFolder(results)  # refused now, and not after the scan was copied
    click.echo(f"Running {NAME} on its example scan. The first run also compiles code.")
    with home.writing(ready.example.name) as path:
        shutil.copyfile(ready.example, path)
    image = home.folder / ready.example.name
    if has_torch():
        batch = segment_batch(
            ready.segmenter, image, results, model_file=ready.model, on_failure=report_error, on_warning=warn
        )
    else:
        batch = predict_batch(ready.model, image, results, on_failure=report_error, on_warning=warn)
    if batch.failures:
        raise click.exceptions.Exit(1)

    (case,), scan = batch.finished, read_scan(image)
    listed = read_markups(results / markups_name(case))
    names = list(listed.labels.values())
    points = listed.annotation(names, scan.geometry).points
    found = {name: point for name, point in zip(names, points, strict=True) if scan.geometry.contains(point[None])[0]}
    masks = read_masks(results / masks_name(case), scan.geometry) if has_torch() else {}
    with home.writing(OVERLAY) as path:
        save_overlay(path, scan, found, masks, title=ready.title, credit=ready.example_credit)

    click.echo(one_line(f"Found {counted(len(found), 'disc')}: {', '.join(found)}"))
    click.echo(ready.example_credit)
    if not has_torch():
        click.echo(f"For the discs' masks too, install PyTorch and run this again: {TORCH_INSTALLATION}")
    click.echo(one_line(f"Look at {output / OVERLAY}. The scan and the results, for Slicer, are beside it."))
