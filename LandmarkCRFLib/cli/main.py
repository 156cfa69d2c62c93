"""The `landmarkcrf` command. Each subcommand imports the library only when it runs, so that all of them start fast."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

import click

from ..errors import InputError
from .check import check
from .console import complain
from .demo import demo
from .evaluate import crossval, evaluate
from .inspect import inspect
from .predict import predict
from .segment import segment
from .train import train
from .train_segmenter import train_segmenter

INTERRUPTED = 130  # what shells report for Ctrl-C


@click.group(
    commands=[demo, check, train, predict, evaluate, crossval, inspect, train_segmenter, segment],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="landmarkcrf")
def landmarkcrf() -> None:
    """Learn to find anatomical landmarks from a few annotated images. Start with `landmarkcrf demo`.

    Research software, not a medical device.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Whatever the user can put right ends in one line."""
    if arguments is None:  # the process is ours alone
        _spare_collections()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end a run
    try:
        return landmarkcrf.main(arguments, "landmarkcrf", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        complain(error.format_message())
        return error.exit_code
    except click.Abort:
        complain("interrupted")
        return INTERRUPTED
    except InputError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        complain("not enough memory")
    return 1


def _spare_collections() -> None:
    """Searching the libraries' objects for garbage, while they load and at the exit, takes a fifth of a short run."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
