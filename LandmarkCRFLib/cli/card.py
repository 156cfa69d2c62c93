"""`landmarkcrf card`."""

from pathlib import Path

import click

from . import options
from .console import one_line, print_lines


@click.command()
@options.model_argument
@click.argument("card_file", metavar="FILE.toml", type=options.PATH)
@click.option("-o", "--output", metavar="FILE", type=options.PATH, required=True, help="A new file, or MODEL itself.")
@options.ready_segmenter_option
def card(model_file: Path, card_file: Path, output: Path, segmenter: bool) -> None:
    """Change the card of a model or a segmenter. The fields that FILE.toml does not name stay."""
    from ..data.destinations import require_model_destination
    from ..model.model_file import load_model
    from ..segmentation.segmenter_file import load_segmenter

    trained = load_segmenter(model_file) if segmenter or options.is_segmenter(model_file) else load_model(model_file)
    require_model_destination(output, trained.noun)
    trained = trained.with_card(card_file)
    trained.save(output)
    print_lines(trained.card.describe())
    click.echo(one_line(f"Wrote {output}"))
