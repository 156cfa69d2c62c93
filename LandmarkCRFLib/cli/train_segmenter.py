"""`landmarkcrf train-segmenter`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options
from .console import counted, one_line, progress_display, warn
from .train import show_plan

if TYPE_CHECKING:
    from ..segmentation.plan import SegmenterPlan


@click.command("train-segmenter")
@options.dataset_argument
@click.option("-o", "--output", metavar="SEGMENTER", type=options.PATH, required=True, help="The segmenter's file.")
@options.training_split_option
@options.config_option
@options.card_option
@options.seed_option
@options.checkpoint_option
def train_segmenter(
    folder: Path,
    output: Path,
    split: str | None,
    config: Path | None,
    card: Path | None,
    seed: int,
    checkpoint: Path | None,
) -> None:
    """Learn to segment the structure around each landmark, from masks."""
    from ..data.dataset import read_split
    from ..data.destinations import checkpoint_destination, require_model_destination
    from ..segmentation import training

    require_model_destination(output, "segmenter")
    checkpoint = checkpoint_destination(checkpoint, output)
    settings = read_segmenter_settings(config)
    dataset = read_split(folder, split, default="train")

    def show(plan: "SegmenterPlan") -> None:
        for case in dataset.cases:
            if not case.labels:
                warn(f"{case.name}: left out, because it has no masks")
        show_plan(dataset, plan.describe())

    with progress_display() as progress:
        segmenter = training.train_segmenter(
            dataset,
            settings=settings,
            card=card,
            seed=seed,
            progress=progress,
            checkpoint=checkpoint,
            on_plan=show,
            on_warning=warn,
        )
    segmenter.save(output)
    click.echo(f"Learned {counted(len(segmenter.names), 'structure')} in {counted(segmenter.steps, 'step')}")
    click.echo(one_line(f"Wrote {output}"))


def read_segmenter_settings(config: Path | None) -> dict[str, Any]:
    """The segmenter's settings in a TOML file. Raises `InputError`, naming the file, for a wrong one."""
    from ..segmentation.plan import checked

    settings = options.read_settings(config)
    try:
        checked(settings)
    except InputError as error:
        raise InputError(f"{config}: {error}") from error
    return settings
