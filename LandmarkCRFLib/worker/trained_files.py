"""Loading and describing the files of models and segmenters."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..io.files import reporting_errors

if TYPE_CHECKING:
    from ..model.model import Model
    from ..segmentation.segmenter import Segmenter
    from ..segmentation.segmenter_file import SegmenterSummary

Trained = TypeVar("Trained")


def load_cached(path: str, load: Callable[[Path], Trained]) -> tuple[Trained, str]:
    """The file's content as `load` reads it, and the SHA-256 of its bytes. It is read again only if it has changed.

    Saved scenes hold that digest to recognize their model and segmenter, so its definition must not change.

    Raises:
        InputError: If the file is missing or cannot be used.
    """
    with reporting_errors(path):
        status = Path(path).stat()
    return _load(Path(path), load, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=3)
def _load(path: Path, load: Callable[[Path], Any], signature: tuple[int, ...]) -> tuple[Any, str]:
    return load(path), hashlib.sha256(path.read_bytes()).hexdigest()


def file_info(path: str, loaded: "Model | Segmenter | SegmenterSummary", digest: str) -> dict[str, Any]:
    """The fields of the scene's `FileInfo`, which models and segmenters have in common."""
    card = loaded.card
    return {
        "path": path,
        "digest": digest,
        "names": tuple(loaded.names),
        "channels": tuple(loaded.channels),
        "unit": loaded.unit,
        "dimension": int(loaded.dimension),
        "plan": loaded.plan.describe(),
        "title": card.title,
        "cardRows": card.rows(),
        "definitions": dict(card.definitions),
        "picture": card.picture,
    }
