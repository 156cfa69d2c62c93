"""`review.csv`: the cases of a batch in the order in which a person should look at them.

Slicer reads it too, so this imports only what Slicer bundles.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from ..io.files import PathLike
from ..io.tables import read_table, table_text

REVIEW_FILE = "review.csv"

_COLUMNS = ("case", "confidence", "landmark", "problem", "result", "spacing_mm")


@dataclass(frozen=True)
class ReviewItem:
    """One row of `review.csv`.

    Attributes:
        case: The case's name.
        images: The absolute paths of its images, in the order of the model's channels.
        spacing_mm: The pixel size that was given for it.
        result: Its file in the output folder; None if it failed.
        confidence: The lowest confidence of its landmarks; None if it failed or no model ran.
        landmark: The landmark with that confidence.
        problem: Why it failed.
    """

    case: str
    images: tuple[Path, ...]
    spacing_mm: float | None = None
    result: Path | None = None
    confidence: float | None = None
    landmark: str = ""
    problem: str = ""


def least_confident_first(items: Iterable[ReviewItem]) -> list[ReviewItem]:
    """Sort `items` by rising confidence, with the failed cases first. Ties keep their order."""
    return sorted(items, key=lambda item: (not item.problem, item.confidence or 0))


def review_table(items: Sequence[ReviewItem]) -> str:
    """The text of `review.csv`, with one row for each of `items`."""
    channels = max((len(item.images) for item in items), default=1)
    rows: list[Sequence[object]] = [[*_COLUMNS, *map(_image_column, range(channels))]]
    for item in items:
        confidence, result = item.confidence and round(item.confidence, 4), item.result and item.result.name
        images = [*map(str, item.images), *[""] * (channels - len(item.images))]
        rows.append([item.case, confidence, item.landmark, item.problem, result, item.spacing_mm, *images])
    return table_text(rows)


def read_review(folder: PathLike) -> list[ReviewItem]:
    """Read the `review.csv` of a batch.

    Args:
        folder: The output folder of `predict_batch` or `segment_batch`.

    Returns:
        One item a row: the failed cases first, then the others from the least confident upwards.

    Raises:
        InputError: The file is missing or damaged.
    """
    path = Path(folder).absolute() / REVIEW_FILE
    table = read_table(path, lambda columns: {*_COLUMNS, "image"} <= set(columns), ", ".join([*_COLUMNS, "image"]))
    image_columns = takewhile(table.columns.__contains__, map(_image_column, count()))
    images = zip(*(table.texts(table.index(column)) for column in image_columns), strict=True)
    texts = (table.texts(table.index(column)) for column in ("case", "landmark", "problem", "result"))
    confidences, spacings = (table.numbers([table.columns.index(column)]) for column in ("confidence", "spacing_mm"))
    return [
        ReviewItem(
            case, tuple(path.parent / file for file in files if file), spacing,
            path.parent / result if result else None, confidence, landmark, problem,
        )
        for files, (confidence,), (spacing,), case, landmark, problem, result
        in zip(images, confidences, spacings, *texts, strict=True)
    ]  # fmt: skip


def _image_column(channel: int) -> str:
    return f"image_{channel + 1}" if channel else "image"
