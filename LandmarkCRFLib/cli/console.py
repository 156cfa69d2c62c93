"""What the commands print. Results go to standard output; progress, warnings and errors to standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ..progress import Progress


def warn(message: str) -> None:
    _say(f"Warning: {message}")


def complain(message: str) -> None:
    _say(f"Error: {message}")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """Line breaks and terminal codes in a user's file name are shown, not obeyed."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _say(message: str) -> None:
    erase_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    click.echo(erase_progress_bar + one_line(message), err=True)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar with the time left on a terminal, and a line for every tenth of the work in a log."""
    lock = threading.Lock()  # training reports from several threads
    if not sys.stderr.isatty():
        tenths = 0

        def log(stage: str, done: float) -> None:
            nonlocal tenths
            with lock:
                if int(10 * done) > tenths:
                    tenths = int(10 * done)
                    _say(f"{done:4.0%} {stage}")

        yield log
        return

    from tqdm import tqdm

    layout = "{percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} left  {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, smoothing=0, miniters=0) as bar:

        def draw(stage: str, done: float) -> None:
            with lock:
                bar.set_description_str(stage, refresh=False)
                bar.update(min(max(done, bar.n), 0.9999) - bar.n)

        yield draw
