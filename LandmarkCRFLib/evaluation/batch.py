"""Working through many cases, with the next image being read while the current one is computed."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from ..data.cases import Case
from ..data.outputs import Prediction
from ..data.scan import Scan
from ..data.validation import ImageConsumer, read_for

if TYPE_CHECKING:
    from ..model.result import Result


def read_ahead(model: ImageConsumer, cases: Sequence[Case]) -> Iterator[tuple[Case, Future[Scan]]]:
    """Each case with its scan as the model takes it. A read that failed raises from `result()`; the others go on.

    Only one scan is read ahead, so memory does not grow with the number of cases.
    """
    waiting: deque[tuple[Case, Future[Scan]]] = deque()
    with ThreadPoolExecutor(1) as reader:
        for case in cases:
            waiting.append((case, reader.submit(read_for, model, case)))
            if len(waiting) > 1:
                yield waiting.popleft()
        yield from waiting


def prediction_of(case: Case, result: "Result") -> Prediction:
    """The part of a result that is worth keeping for every case: no heatmaps."""
    return Prediction(case.name, tuple(result.positions), result.points, result.geometry, result.confidence)
