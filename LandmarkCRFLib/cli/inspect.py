"""`landmarkcrf inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .console import counted, one_line, print_lines, warn
from .train import expectation

if TYPE_CHECKING:
    from ..data.outputs import OutputFolder
    from ..model.model import Model
    from ..segmentation.segmenter_file import SegmenterSummary

PLAN, POTENTIALS, GRAPH, PICTURE = "plan.toml", "potentials.csv", "graph.png", "card-picture.png"


@click.command()
@options.model_argument
@options.ready_segmenter_option
@click.option(
    "-o", "--output", metavar="DIR", type=options.PATH, help="Also write the plan, the graph and the card's picture."
)
@click.option("--uai", metavar="INPUT", type=options.PATH, help="Also write this image's graph for other solvers.")
@options.spacing_option
def inspect(model_file: Path, segmenter: bool, output: Path | None, uai: Path | None, spacing_mm: float | None) -> None:
    """Show the card and the plan of a model or a segmenter, and what a model has learned."""
    if uai and not output:
        raise click.UsageError("--uai needs -o DIR")
    if spacing_mm and not uai:
        raise click.UsageError("--spacing-mm needs --uai INPUT")
    if not (segmenter or options.is_segmenter(model_file)):
        _inspect_model(model_file, output, uai, spacing_mm)
    elif uai:
        raise click.UsageError("--uai needs a model, not a segmenter")
    else:
        _inspect_segmenter(model_file, output)


def _inspect_segmenter(file: Path, output: Path | None) -> None:
    from ..data.outputs import OutputFolder
    from ..segmentation.segmenter_file import read_summary

    summary = read_summary(file)
    if output:
        _write_plan_and_picture(OutputFolder(output, names=[PLAN, PICTURE]), summary)
    _print_card(file, summary, "structure")
    click.echo(f"\n{summary.plan.describe()}")


def _inspect_model(model_file: Path, output: Path | None, uai: Path | None, spacing_mm: float | None) -> None:
    from ..batches.pixel_size import with_pixel_size
    from ..data.inputs import find_inputs
    from ..data.outputs import OutputFolder
    from ..evaluation.batch import read_ahead
    from ..evaluation.inspection import graph_of, save_graph
    from ..io.files import safe_name
    from ..io.tables import table_text
    from ..model.model_file import load_model

    model = load_model(model_file)
    graph = graph_of(model)
    if output:
        cases = with_pixel_size(find_inputs([uai] if uai else [], on_left_out=warn), spacing_mm, warn)
        exports = {case: f"{safe_name(case.name)}.uai" for case in cases}
        destination = OutputFolder(output, exports, [PLAN, POTENTIALS, GRAPH, PICTURE, *exports.values()])
        for case, scan in read_ahead(model, list(exports)):
            destination.write(exports[case], model.predict(scan.result()).to_uai())
        _write_plan_and_picture(destination, model)
        header = ["kind", "weight", "missing_energy", "landmark_1", "landmark_2", "landmark_3"]
        rows = [
            [each.kind, each.weight, each.missing_energy, *[*(graph.names[k] for k in each.members), "", ""][:3]]
            for each in graph.potentials
        ]
        destination.write(POTENTIALS, table_text([header, *rows]))
        with destination.writing(GRAPH) as path:
            save_graph(path, graph)

    _print_card(model_file, model, "landmark")
    for chain in model.chains:
        click.echo(one_line(f"Chain, upwards: {', '.join(' + '.join(member) for member in chain)}"))
    if not model.card.expected:  # a file of the first release
        click.echo(expectation(model))
    click.echo(f"\n{model.plan.describe()}\n\n{graph.describe()}")


def _write_plan_and_picture(destination: "OutputFolder", trained: "Model | SegmenterSummary") -> None:
    destination.write(PLAN, f"{trained.plan.describe()}\n")
    if trained.card.picture:
        with destination.writing(PICTURE) as path:
            path.write_bytes(trained.card.picture)
    else:
        destination.remove(PICTURE)  # of another model


def _print_card(file: Path, trained: "Model | SegmenterSummary", noun: str) -> None:
    click.echo(one_line(f"{file}: {trained.dimension}D, in {trained.unit}, channels: {', '.join(trained.channels)}"))
    click.echo(one_line(f"{counted(len(trained.names), noun)}: {', '.join(trained.names)}"))
    print_lines(trained.card.describe())
    if trained.card.picture:
        click.echo(f"Reference picture: -o DIR writes it as {PICTURE}")
