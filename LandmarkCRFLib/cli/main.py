"""The `landmarkcrf` command. Each subcommand imports the library only when it runs, so that all of them start fast."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

import click

from ..errors import InputError
from .card import card
from .check import check
from .console import report_error
from .demo import demo
from .evaluate import crossval, evaluate
from .example import example
from .inspect import inspect
from .models import models
from .predict import predict
from .segment import segment
from .train import train
from .train_segmenter import train_segmenter

INTERRUPTED = 130  # what shells report for Ctrl-C


@click.group(
    commands=[
        example,
        models,
        demo,
        check,
        train,
        predict,
        evaluate,
        crossval,
        inspect,
        card,
        train_segmenter,
        segment,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="landmarkcrf")
def landmarkcrf() -> None:
    """Learn to find anatomical landmarks from a few annotated images. Start with `landmarkcrf example`.

    Research software, not a medical device.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. An error that the user can put right is printed as one line, without a traceback.

    Args:
        arguments: The command line after the program's name. Default: that of the process.

    Returns:
        The exit status: 0, 1 for an unusable input or output, 2 for wrong arguments, or 130 after Ctrl-C.
    """
    if arguments is None:  # the process is ours alone
        _reduce_garbage_collection()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end a run
    try:
        return landmarkcrf.main(arguments, "landmarkcrf", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        report_error(error.format_message())
        return error.exit_code
    except click.Abort:
        report_error("interrupted")
        return INTERRUPTED
    except InputError as error:
        report_error(str(error))
    except OSError as error:
        report_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        report_error("not enough memory")
    return 1


def _reduce_garbage_collection() -> None:
    """Collect the oldest generation less often, and not at the exit: that takes a fifth of a short run."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
