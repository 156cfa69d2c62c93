"""Arguments and options that several commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import warn

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from ..executors import Executor

PATH = click.Path(path_type=Path, readable=False)  # the library says what is wrong with a path

model_argument = click.argument("model_file", metavar="MODEL", type=PATH)
dataset_argument = click.argument("folder", metavar="DATASET", type=PATH)
inputs_argument = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
results_option = click.option("-o", "--output", metavar="DIR", type=PATH, required=True, help="Where the results go.")
input_split_option = click.option(
    "--split", metavar="S", help="Of a data set, only the cases of this split. Default: all."
)
training_split_option = click.option(
    "--split", metavar="S", help="A value of the split column, or 'all'. Default: train, if there are splits."
)
config_option = click.option("--config", metavar="FILE.toml", type=PATH, help="Values that override the plan.")
card_option = click.option(
    "--card", metavar="FILE.toml", type=PATH, help="What it is for and who made it: title, author, licence and more."
)
ready_segmenter_option = click.option("--segmenter", is_flag=True, help="Of a ready model, take its segmenter.")
seed_option = click.option(
    "--seed", metavar="N", type=click.IntRange(0, 2**32 - 1), default=0, help="One seed gives one model. Default: 0."
)
radius_option = click.option(
    "--radius",
    metavar="R",
    type=float,
    help="How close counts as right: in mm, or in pixels without spacing_mm. Default: the model's own.",
)
checkpoint_option = click.option(
    "--checkpoint",
    metavar="FILE",
    type=PATH,
    help="From where a network's interrupted training goes on. Default: the output's name with .checkpoint added.",
)
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="Run on Dask: the scheduler's address, or its .json file."
)


def executor_for(cluster: str | None) -> "AbstractContextManager[Executor]":
    """The executor for `--cluster`, as a context manager that prints its warnings."""
    from .. import executors

    return executors.executor_for(cluster, warn)


def _from_0_to_1(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not 0 <= value <= 1:  # click's own range lets NaN through
        raise click.BadParameter(f"{value} is not between 0 and 1")
    return value


conservative_option = click.option(
    "--conservative",
    metavar="C",
    default=0.0,
    callback=_from_0_to_1,
    help="From 0, as learned, to 1: call doubtful landmarks absent rather than place them. Default: 0.",
)


def _positive(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise click.BadParameter(f"{value} is not a positive number")
    return value


spacing_option = click.option(
    "--spacing-mm",
    metavar="S",
    type=float,
    callback=_positive,
    help="The pixel size of the pictures that have none in their header or cases.csv.",
)


def read_settings(config: Path | None) -> dict[str, Any]:
    """The settings in a TOML file; none if `config` is None. Raises `InputError` if it cannot be read."""
    from ..io.files import read_toml

    return read_toml(config) if config else {}


def is_segmenter(path: Path) -> bool:
    """Whether the file at `path` says that it holds a segmenter."""
    from ..io.archive import format_of
    from ..segmentation.schemas import SegmenterConfig

    return format_of(path) == SegmenterConfig.FORMAT


def warn_of_left_out(dataset: "Dataset") -> None:
    """Print a warning for each case that was left out of the data set."""
    for name, reason in dataset.left_out.items():
        warn(f"{name}: left out, because {reason}")
