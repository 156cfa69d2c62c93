"""Helpers for running a model over many cases: reading ahead, and keeping only the small part of each result."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING

from ..data.cases import Case
from ..data.outputs import Prediction
from ..data.scan import Scan
from ..data.validation import ImageConsumer, read_for
from ..prefetch import prefetch

if TYPE_CHECKING:
    from ..model.result import Result


def read_ahead(model: ImageConsumer, cases: Sequence[Case]) -> Iterator[tuple[Case, Future[Scan]]]:
    """Yield each case with the future of its scan, as `model` takes it, while the next scan is read in the background.

    A scan that cannot be read, or does not fit the model, raises `InputError` from its future's `result`.
    """
    return zip(cases, prefetch(partial(read_for, model), cases, threads=1, ahead=1), strict=True)


def prediction_of(case: Case, result: "Result") -> Prediction:
    """The points, confidences and geometry of `result`, under the name of `case`. It holds no image data."""
    return Prediction(case.name, tuple(result.positions), result.points, result.geometry, result.confidence)
