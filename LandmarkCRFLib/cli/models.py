"""`landmarkcrf models`."""

import click

from ..ready import READY_MODELS


@click.command()
def models() -> None:
    """List the ready models, whose names go wherever a model's or a segmenter's file goes."""
    width = max(map(len, READY_MODELS))
    for ready in READY_MODELS.values():
        click.echo(f"{ready.name:{width}}  {ready.title}")
    click.echo("\n`landmarkcrf inspect NAME` shows a model's card, with its data, licence and accuracy.", err=True)
