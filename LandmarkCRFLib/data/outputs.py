"""The output folder. Results are named like annotations, so it never overwrites a file that a person made or edited."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock

from ..errors import InputError
from ..geometry.grids import Geometry
from ..io.annotations.landmark_tables import long_table_header, long_table_rows
from ..io.annotations.markups import MARKUPS_SUFFIXES, markups_text
from ..io.annotations.tps import TPS_SUFFIX
from ..io.checksums import ChecksumRecord, file_checksum
from ..io.content import Content, write_content
from ..io.files import (
    SEGMENTATION_SUFFIXES,
    PathLike,
    atomic_write,
    reporting_errors,
    require_writable,
    safe_name,
    stem_of,
    suffix_of,
    visible_entries,
)
from ..io.images.reader import IMAGE_SUFFIXES
from ..names import name_key
from .cases import Case

FOLDS_FILE = "folds.csv"  # marks the output of a cross-validation
LANDMARKS_FILE, TPS_FILE = "landmarks.csv", "landmarks.tps"
_LOCK_FOLDER = ".landmarkcrf-lock"  # a folder, because on Windows the lock's own file exists only while it is held
_ANNOTATION_SUFFIXES = (*MARKUPS_SUFFIXES, TPS_SUFFIX, *SEGMENTATION_SUFFIXES)


@dataclass(frozen=True, eq=False)
class Prediction:
    """One case's predicted landmarks, as they are written and scored."""

    case: str
    names: Sequence[str]
    points: np.ndarray  # (N, D) in the frame; NaN where absent
    geometry: Geometry
    confidence: Mapping[str, float | None] = field(default_factory=dict)

    def points_of(self, names: Sequence[str]) -> np.ndarray:
        """The points in the order of `names`, which match in any letter case. NaN for one that the model lacks."""
        own = dict(zip(map(name_key, self.names), self.points, strict=True))
        return np.array([own.get(name_key(name), np.full(self.geometry.dimension, np.nan)) for name in names])

    def markups_text(self) -> str:
        """The text of a `.mrk.json`, with each confidence in its point's description."""
        notes = {name: f"confidence {value:.2f}" for name, value in self.confidence.items() if value is not None}
        return markups_text(self.names, self.points, self.geometry, notes)


def markups_name(case: str) -> str:
    """The file name of the landmarks of the `case` with this name."""
    return f"{safe_name(case)}.mrk.json"


def masks_name(case: str) -> str:
    """The file name of the masks of the `case` with this name."""
    return f"{safe_name(case)}.seg.nrrd"


def landmarks_table(predictions: Iterable[Prediction]) -> Iterator[str]:
    """Yield the text of `landmarks.csv`, one case at a time. It iterates over `predictions` twice."""
    dimension = max((prediction.geometry.user_dimension for prediction in predictions), default=2)
    yield long_table_header(dimension)
    for one in predictions:
        yield long_table_rows(one.case, one.names, one.geometry.to_user(one.points), one.confidence, dimension)


class OutputFolder:
    """A folder for results, created on the first write.

    Files are written atomically. An existing file is replaced only if it is still, byte for byte, one that an
    `OutputFolder` wrote there. Otherwise every writing method raises `InputError`, as it does if writing fails.

    Args:
        folder: The folder.
        inputs: The cases to be processed, whose images and masks must lie elsewhere.
        names: Files that will be written, to refuse now those that could not be replaced.

    Raises:
        InputError: If the folder is not writable, holds a data set, annotations or the inputs, or has a file in `names`
            that cannot be replaced.
    """

    def __init__(self, folder: PathLike, inputs: Iterable[Case] = (), names: Iterable[str] = ()) -> None:
        require_writable(Path(folder), Path(folder))
        # A path such as `new/../images` does not exist until it is written to, and then is another folder.
        self.folder = Path(folder).resolve() if ".." in Path(folder).parts else Path(folder)
        self._record = ChecksumRecord(self.folder)
        self._lock = FileLock(self.folder / _LOCK_FOLDER / ".lock")
        with self.locked() if (self.folder / _LOCK_FOLDER).exists() else nullcontext(), reporting_errors(self.folder):
            self._refuse_if_occupied(inputs)
            self.require_replaceable(names)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other process or thread holds the folder's lock, and hold it. It creates the folder.

        The operating system releases the lock of a process that is killed.
        """
        with reporting_errors(self.folder):
            (self.folder / _LOCK_FOLDER).mkdir(parents=True, exist_ok=True)
            held = self._lock.acquire(poll_interval=0.005)
        with held:
            yield

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raise `InputError` if a file at one of the relative paths `names` may not be replaced."""
        with reporting_errors(self.folder):
            for name in names:
                self._refuse_to_replace(self.folder / name)

    def _refuse_if_occupied(self, inputs: Iterable[Case]) -> None:
        if not self.folder.exists():
            return
        for image in (image for case in inputs for image in (*case.images, case.labels) if image):
            places = (image, image.parent, image.resolve().parent)
            if any(place.is_dir() and place.samefile(self.folder) for place in places):
                raise InputError(f"{self.folder}: holds the input {image.name}; choose another output folder")
        entries = visible_entries(self.folder)
        annotated = {stem_of(entry) for entry in entries if suffix_of(entry) in _ANNOTATION_SUFFIXES}
        for entry in entries:
            is_annotated_image = suffix_of(entry) in IMAGE_SUFFIXES and stem_of(entry) in annotated
            if entry.name.lower() == "cases.csv" or is_annotated_image:
                self._require_recorded(entry, "belongs to a data set")
            elif entry.name.lower() == "landmarks.csv" or suffix_of(entry) in _ANNOTATION_SUFFIXES:
                self._require_recorded(entry, "is an annotation or a corrected result")

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Like `atomic_write`, for the relative path `name`. Build it from `safe_name`s."""
        path = self.folder / name
        with atomic_write(path) as temporary:
            yield temporary
            self._refuse_to_replace(path)  # again, since a person may have saved it in the meantime
            # Record before renaming, so that the file in place is a recorded one whenever the process is killed.
            self._record.add(temporary)

    def write(self, name: str, content: Content | Iterator[str]) -> Path:
        """Write `content` to the relative path `name`, and return the full path."""
        with self.writing(name) as temporary:
            write_content(content, temporary)
        return self.folder / name

    def write_markups(self, prediction: Prediction) -> Path:
        """Write `<case>.mrk.json` for `prediction`, and return its path."""
        return self.write(markups_name(prediction.case), prediction.markups_text())

    def write_landmarks(self, predictions: Iterable[Prediction]) -> Path:
        """Write `landmarks.csv`, and return its path.

        It iterates over `predictions` twice, and holds only one in memory at a time unless they are an iterator.
        """
        again = list(predictions) if isinstance(predictions, Iterator) else predictions
        return self.write(LANDMARKS_FILE, landmarks_table(again))

    def remove(self, name: str) -> None:
        """Delete the file at the relative path `name`, under the same condition as replacing it."""
        with reporting_errors(self.folder / name):
            self._refuse_to_replace(self.folder / name)
            (self.folder / name).unlink(missing_ok=True)

    def checksum(self, name: str) -> str | None:
        """The SHA-256 of the file at the relative path `name`, or None if there is none."""
        return file_checksum(self.folder / name) if (self.folder / name).is_file() else None

    def _refuse_to_replace(self, path: Path) -> None:
        if path.exists():
            self._require_recorded(path, "was changed or not written by LandmarkCRF")

    def _require_recorded(self, path: Path, cause: str) -> None:
        if path in self._record:
            return
        self._record = ChecksumRecord(self.folder)  # another run may have written the file since the record was read
        if path not in self._record:
            raise InputError(f"{path}: {cause}, so nothing is written over it; choose another output folder")
