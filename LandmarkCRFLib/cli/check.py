"""`landmarkcrf check`."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import InputError
from ..progress import Progress
from . import options
from .console import counted, one_line, progress_display

if TYPE_CHECKING:
    from ..data.cases import Case
    from ..data.check import Finding
    from ..data.dataset import Dataset
    from ..evaluation.drawing import Tile

MOST_CASES_ON_A_SHEET = 400
FEW_CASES = 12  # these get large pictures with names


@click.command(short_help="Find faults in a data set, and draw a contact sheet.")
@options.dataset_argument
@click.option(
    "-o",
    "--output",
    metavar="SHEET.png",
    type=options.PATH,
    help="Where the contact sheet goes. Default: <DATASET>-check.png in the current folder.",
)
def check(folder: Path, output: Path | None) -> None:
    """List what is wrong or doubtful in a data set, and draw a contact sheet.

    The exit status is 1 if training would refuse the data.
    """
    from ..data.check import check_dataset
    from ..data.dataset import read_dataset
    from ..evaluation.contact_sheet import save_sheet

    dataset = read_dataset(folder)
    sheet = _sheet_destination(output, dataset)
    click.echo(one_line(summary(dataset)))
    findings = check_dataset(dataset)
    with progress_display() as progress:
        tiles, unreadable = _read_images(dataset, {finding.case for finding in findings}, progress)
    findings += [finding for finding in unreadable if finding not in findings]
    places = {case.name: place for place, case in enumerate(dataset.cases)}
    for finding in sorted(findings, key=lambda finding: places.get(finding.case or "", len(places))):
        click.echo(one_line(f"{'Error' if finding.fatal else 'Warning'}: {finding}"))
    errors = sum(finding.fatal for finding in findings)
    click.echo(f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}")

    if tiles:
        heading = f"{len(tiles)} of {counted(len(dataset), 'case')}. Those with a finding come first, titled in red."
        save_sheet(sheet, tiles, dataset.names, heading, label_points=len(dataset) <= FEW_CASES)
        click.echo(one_line(f"Contact sheet: {sheet}"))
    if errors:
        raise click.exceptions.Exit(1)


def _sheet_destination(wanted: Path | None, dataset: "Dataset") -> Path:
    """A contact sheet replaces only another one, and stays out of the data set, where it would count as an image."""
    from ..evaluation.contact_sheet import is_sheet
    from ..io.files import require_writable, suffix_of

    folder = dataset.folder.resolve()
    path = wanted or (folder.parent if Path.cwd().is_relative_to(folder) else Path())
    if wanted is None or suffix_of(path) != ".png":
        path /= f"{folder.name}-check.png"
    if path.parent.resolve().is_relative_to(folder):
        raise InputError(f"{path}: lies in the data set; choose another place with -o")
    require_writable(path.parent, path)
    if path.resolve().exists() and not is_sheet(path.resolve()):
        raise InputError(f"{path}: exists and is not a contact sheet; choose another name with -o")
    return path


def summary(dataset: "Dataset") -> str:
    """One line with the data set's folder, numbers of cases and landmarks, dimension and unit."""
    return (
        f"{dataset.folder}: {counted(len(dataset), 'case')}, {counted(len(dataset.names), 'landmark')}, "
        f"{dataset.dimension}D, in {dataset.unit}"
    )


def _read_images(
    dataset: "Dataset", flagged: Collection[str | None], progress: Progress
) -> tuple[list["Tile"], list["Finding"]]:
    """Read every image in full, which the quick check before training does not, and draw those that fit on a sheet."""
    from ..data.check import Finding
    from ..evaluation.drawing import make_tile
    from ..prefetch import prefetch

    size = 420 if len(dataset) <= FEW_CASES else 260
    cases = sorted(dataset.cases, key=lambda case: case.name not in flagged)
    tiles: list[Tile] = []
    unreadable = []

    def read(case: "Case") -> "Tile | None":
        scan = case.read_scan(dataset.unit)
        points = dataset.annotation(case, scan.geometry).points
        if len(tiles) >= MOST_CASES_ON_A_SHEET:
            return None
        return make_tile(case.name, scan, points, size=size, flagged=case.name in flagged)

    with closing(prefetch(read, cases, threads=2, ahead=2)) as futures:
        for done, (case, future) in enumerate(zip(cases, futures, strict=True), 1):
            try:
                if (tile := future.result()) and len(tiles) < MOST_CASES_ON_A_SHEET:
                    tiles.append(tile)
            except InputError as error:
                unreadable.append(Finding(case.name, "unreadable", str(error), fatal=True))
            progress("Reading the images", done / len(dataset))
    return tiles, unreadable
