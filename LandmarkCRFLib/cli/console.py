"""What the commands print. Results go to standard output; progress, warnings and errors to standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ..progress import Progress


def warn(message: str) -> None:
    """Print a warning to standard error, as one line."""
    _say(f"Warning: {message}")


def report_error(message: str) -> None:
    """Print an error to standard error, as one line."""
    _say(f"Error: {message}")


def counted(count: int, noun: str) -> str:
    """The count and the noun, with a plural "s" unless the count is 1."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """The text with line breaks and terminal codes escaped, since a file's name may hold them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_lines(text: str) -> None:
    """Print each line of `text` to standard output, escaped as by `one_line`."""
    for line in text.splitlines():
        click.echo(one_line(line))


def _say(message: str) -> None:
    erase_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    click.echo(erase_progress_bar + one_line(message), err=True)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Yield a progress callback: a bar with the time left on a terminal, else a line for every tenth."""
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
