"""`landmarkcrf demo`."""

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .console import one_line, progress_display

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from ..evaluation.report import Report

TRAINING_CASES = 20
TEST_CASES = 8
MODEL, OVERLAY = "spine.lcrf", "overlay.png"


@click.command()
@click.option(
    "-o", "--output", metavar="DIR", type=options.PATH, default="landmarkcrf-demo", help="Default: landmarkcrf-demo."
)
def demo(output: Path) -> None:
    """Train on generated spines and find the discs of new ones."""
    from ..data.dataset import read_dataset
    from ..data.outputs import OutputFolder
    from ..data.phantoms import write_phantom_dataset
    from ..evaluation.scoring import evaluate
    from ..training.pipeline import train

    home = OutputFolder(output, names=[MODEL, OVERLAY])
    results = OutputFolder(output / "results")
    copies = {name: OutputFolder(output / name) for name in ("training", "test")}
    # The work is done on fresh phantoms, whatever an earlier run or the user has left in the output folder.
    with tempfile.TemporaryDirectory() as scratch:
        training = read_dataset(write_phantom_dataset(Path(scratch, "training"), TRAINING_CASES, seed=0))
        test = read_dataset(write_phantom_dataset(Path(scratch, "test"), TEST_CASES, seed=1))
        click.echo(f"Training on {len(training)} generated spines, some cropped. The first run also compiles code.")
        with progress_display() as progress:
            model = train(training, progress=progress)
        report = evaluate(model, test)

        for name, copy in copies.items():
            for file in Path(scratch, name).iterdir():
                with copy.writing(file.name) as path:
                    shutil.copyfile(file, path)
        with home.writing(MODEL) as path:
            model.save(path)
        for prediction in report.predictions:
            results.write_markups(prediction)
        results.write_landmarks(report.predictions)
        with home.writing(OVERLAY) as path:
            _draw_overlay(path, test, report)

    click.echo(f"\nOn {len(test)} new spines:\n\n{report.describe()}\n")
    click.echo(one_line(f"Look at {output / OVERLAY}. The images, the model and the results are beside it."))


def _draw_overlay(path: Path, dataset: "Dataset", report: "Report") -> None:
    from ..evaluation.contact_sheet import save_sheet
    from ..evaluation.drawing import make_tile

    tiles = []
    for case, prediction in zip(dataset.cases, report.predictions, strict=True):
        scan = case.read_scan(dataset.unit)
        truth = dataset.annotation(case, scan.geometry, prediction.names)
        tiles.append(make_tile(case.name, scan, prediction.points, reference=truth.points, size=420))
    heading = "Dots: found by the model. Rings: the true disc centres. Discs out of view should have neither."
    save_sheet(path, tiles, report.predictions[0].names, heading, label_points=True)
