"""`landmarkcrf segment`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import InputError
from . import options
from .console import complain, counted, one_line, progress_display
from .predict import find_cases

if TYPE_CHECKING:
    from ..data.cases import Case
    from ..data.landmarks import LandmarkList
    from ..data.scan import Scan
    from ..segmentation.segmenter import Positions, Segmenter

    Locator = Callable[[Case, Scan], Positions]

TABLE = "segments.csv"


@click.command()
@click.argument("segmenter_file", metavar="SEGMENTER", type=options.PATH)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", metavar="DIR", type=options.PATH, required=True, help="Where the results go.")
@click.option("--split", metavar="S", help="Of a data set, only the cases of this split. Default: all.")
@click.option(
    "--model", "model_file", metavar="MODEL", type=options.PATH, help="Finds the landmarks. Default: the inputs' own."
)
def segment(
    segmenter_file: Path, inputs: tuple[Path, ...], output: Path, split: str | None, model_file: Path | None
) -> None:
    """Segment the structure around each landmark.

    An INPUT is an image, a DICOM folder, a folder of images or a data set.
    """
    from ..data.files import name_key
    from ..evaluation.batch import read_ahead
    from ..segmentation.measures import segments_table
    from ..segmentation.segmenter_file import load_segmenter
    from .destinations import ReadyFolder

    cases, failures = find_cases(inputs, split)
    destination = ReadyFolder(output, cases, [TABLE])
    segmenter = load_segmenter(segmenter_file)
    locate = _by_model(model_file, segmenter) if model_file else _by_annotation(inputs, segmenter)

    rows = []
    with progress_display() as progress:
        for done, (case, reading) in enumerate(read_ahead(segmenter, cases), 1):
            try:
                scan = reading.result()
                segmenter.require_fit(scan)
                positions = locate(case, scan)
                masks = segmenter.segment(scan, positions)
            except InputError as error:
                complain(str(error))
                failures += 1
            else:  # a file that cannot be written ends the run, since the next would fail too
                destination.write_masks(case.name, masks)
                given = {name_key(name): position for name, position in positions.items()}
                placed = {name: bool(given[name_key(name)]) for name in segmenter.names if name_key(name) in given}
                rows.append((case.name, segmenter.measure(masks, positions), placed))
            if len(cases) > 1:
                progress("Segmenting", done / len(cases))

    if rows:
        table = destination.write_text(TABLE, segments_table(rows))
        click.echo(
            one_line(f"Wrote {counted(len(rows), 'case')} to {table}{f'; {failures} failed' if failures else ''}")
        )
    if failures:
        raise click.exceptions.Exit(1)


def _by_model(path: Path, segmenter: "Segmenter") -> "Locator":
    from ..evaluation.batch import read_for
    from ..evaluation.segment_scoring import require_partners
    from ..localization.model_file import load_model

    model = load_model(path)
    require_partners(model, segmenter, path)
    is_same_scan = (model.channels, model.unit) == (segmenter.channels, segmenter.unit)
    return lambda case, scan: model.predict(scan if is_same_scan else read_for(model, case)).positions


def _by_annotation(inputs: Sequence[Path], segmenter: "Segmenter") -> "Locator":
    from ..data.cases import list_cases
    from ..data.dataset import read_landmarks
    from ..data.landmarks import positions_of
    from ..data.naming import some_of

    lists: dict[Path, LandmarkList] = {}
    for folder in dict.fromkeys(path if path.is_dir() else path.parent for path in inputs if path.exists()):
        if folder.is_dir() and [case.images for case in list_cases(folder)] == [(folder,)]:
            folder = folder.resolve().parent  # a DICOM series, whose markups lie beside it
        cases = list_cases(folder)
        found = read_landmarks(folder, cases)[0]
        lists |= {case.images[0].resolve(): found[case.name] for case in cases if case.name in found}
    if not lists:
        raise InputError(f"{inputs[0]}: has no landmarks of its own; name a model with --model to find them")

    def locate(case: "Case", scan: "Scan") -> "Positions":
        if (listed := lists.get(case.images[0].resolve())) is None:
            raise InputError(f"{case.images[0]}: has no landmarks of its own; name a model with --model to find them")
        if not segmenter.knows_any(listed.labels):
            raise InputError(f"{listed.source}: has none of the segmenter's landmarks ({some_of(segmenter.names)})")
        return positions_of(segmenter.landmarks, listed.annotation(segmenter.landmarks, scan.geometry), scan.geometry)

    return locate
