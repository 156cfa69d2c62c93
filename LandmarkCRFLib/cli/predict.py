"""`landmarkcrf predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import InputError
from . import options
from .console import complain, counted, one_line, progress_display, warn

if TYPE_CHECKING:
    from ..data.cases import Case
    from ..data.outputs import OutputFolder, Prediction
    from ..localization.result import Result


@click.command()
@options.model_argument
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", metavar="DIR", type=options.PATH, required=True, help="Where the results go.")
@click.option("--split", metavar="S", help="Of a data set, only the cases of this split. Default: all.")
@click.option("--heatmaps", is_flag=True, help="Also write one heatmap for each landmark.")
@click.option("--pin", metavar="LANDMARK_FILE", type=options.PATH, help="Hold these points and find the others.")
@options.conservative_option
def predict(
    model_file: Path,
    inputs: tuple[Path, ...],
    output: Path,
    split: str | None,
    heatmaps: bool,
    pin: Path | None,
    conservative: float,
) -> None:
    """Find a model's landmarks in new images.

    An INPUT is an image, a DICOM folder, a folder of images or a data set.
    """
    from ..data.pins import read_pins
    from ..evaluation.batch import read_ahead
    from ..localization.model_file import load_model
    from .destinations import ReadyFolder

    model = load_model(model_file)
    cases, failures = find_cases(inputs, split)
    pinned = _pinned_cases(pin, cases) if pin else set()
    heatmap_names = [_heatmap_name(case, name) for case in cases for name in model.names] if heatmaps else []
    destination = ReadyFolder(output, cases, heatmap_names)

    predictions = []
    with progress_display() as progress:
        for done, (case, scan) in enumerate(read_ahead(model, cases), 1):
            try:
                result = model.predict(scan.result(), conservative=conservative)
                if pin and case in pinned:
                    result = result.resolve(read_pins(pin, model.names, result.geometry, case))
            except InputError as error:
                complain(str(error))
                failures += 1
            else:  # a file that cannot be written ends the run, since the next would fail too
                predictions.append(_write(destination, case, result, heatmaps))
                del result
            if len(cases) > 1:
                progress("Predicting", done / len(cases))

    if predictions:
        table = destination.write_landmarks(predictions)
        count = counted(len(predictions), "case")
        click.echo(one_line(f"Wrote {count} to {table}{f'; {failures} failed' if failures else ''}"))
    if failures:
        raise click.exceptions.Exit(1)


def find_cases(inputs: Sequence[Path], split: str | None) -> tuple[list["Case"], int]:
    """The cases of all inputs that can be listed, and the number of those that cannot."""
    from ..data.inputs import find_inputs

    usable = []
    for path in inputs:
        try:
            find_inputs([path])
            usable.append(path)
        except InputError as error:
            complain(str(error))
    if not usable:
        raise click.exceptions.Exit(1)
    return find_inputs(usable, split), len(inputs) - len(usable)


def _pinned_cases(pin: Path, cases: Sequence["Case"]) -> set["Case"]:
    """Pins belong to one image, so with several images the file must say which."""
    from ..data.cases import CaseFinder
    from ..data.files import suffix_of
    from ..data.landmark_tables import read_landmark_table

    if len(cases) == 1:
        return set(cases)
    named = list(read_landmark_table(pin)) if suffix_of(pin) == ".csv" else [""]
    if "" in named:
        raise InputError(f"{pin}: pins one image, but {len(cases)} are given; use a table with a case column")
    finder = CaseFinder(cases)
    found = {name: finder.find(name, pin) for name in named}
    if unknown := [name for name, case in found.items() if case is None]:
        raise InputError(f"{pin}: the case {unknown[0]!r} is not among the inputs")
    return {case for case in found.values() if case}


def _write(destination: "OutputFolder", case: "Case", result: "Result", heatmaps: bool) -> "Prediction":
    from ..evaluation.batch import prediction_of

    if not result.proven:
        warn(f"{case.name}: the search reached its limit, so this is the best answer found, not a proven one")
    prediction = prediction_of(case, result)
    destination.write_markups(prediction)
    if heatmaps:
        for name in prediction.names:
            destination.write_image(_heatmap_name(case, name), result.heatmap(name))
    return prediction


def _heatmap_name(case: "Case", landmark: str) -> str:
    from ..data.outputs import safe_name

    return f"heatmaps/{safe_name(case.name)}/{safe_name(landmark)}.nrrd"
