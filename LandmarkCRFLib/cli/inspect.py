"""`landmarkcrf inspect`."""

from pathlib import Path

import click

from . import options
from .console import counted, one_line, warn
from .train import expectation

PLAN, POTENTIALS, GRAPH = "plan.toml", "potentials.csv", "graph.png"


@click.command()
@options.model_argument
@click.option("-o", "--output", metavar="DIR", type=options.PATH, help="Also write the plan and the graph.")
@click.option("--uai", metavar="INPUT", type=options.PATH, help="Also write this image's graph for other solvers.")
@options.spacing_option
def inspect(model_file: Path, output: Path | None, uai: Path | None, spacing_mm: float | None) -> None:
    """Show a model's plan and what it has learned."""
    if uai and not output:
        raise click.UsageError("--uai needs -o DIR")
    if spacing_mm and not uai:
        raise click.UsageError("--spacing-mm needs --uai INPUT")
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
        cases = with_pixel_size(find_inputs([uai] if uai else []), spacing_mm, warn)
        exports = {case: f"{safe_name(case.name)}.uai" for case in cases}
        destination = OutputFolder(output, exports, [PLAN, POTENTIALS, GRAPH, *exports.values()])
        for case, scan in read_ahead(model, list(exports)):
            destination.write(exports[case], model.predict(scan.result()).to_uai())
        destination.write(PLAN, f"{model.plan.describe()}\n")
        header = ["kind", "weight", "missing_energy", "landmark_1", "landmark_2", "landmark_3"]
        rows = [
            [each.kind, each.weight, each.missing_energy, *[*(model.names[k] for k in each.members), "", ""][:3]]
            for each in graph.potentials
        ]
        destination.write(POTENTIALS, table_text([header, *rows]))
        with destination.writing(GRAPH) as path:
            save_graph(path, graph)

    click.echo(one_line(f"{model_file}: {model.dimension}D, in {model.unit}, channels: {', '.join(model.channels)}"))
    click.echo(one_line(f"{counted(len(model.names), 'landmark')}: {', '.join(model.names)}"))
    click.echo(f"{expectation(model)}\n\n{model.plan.describe()}\n\n{graph.describe()}")
