"""A journal's entries, and their stored form: one line of JSON each.

The `_Stored...` classes are the schema of users' result folders, and depend on no other class of the library. To change
one, raise `version` and convert the earlier lines in `decode_entry`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import numpy as np

from ..data.outputs import Prediction, markups_name, masks_name
from ..geometry.grids import Geometry

PREDICT_JOURNAL, SEGMENT_JOURNAL = ".landmarkcrf-predicted", ".landmarkcrf-segmented"
JOURNAL_FILES = {PREDICT_JOURNAL: markups_name, SEGMENT_JOURNAL: masks_name}  # with what names a case's main file


@dataclass(frozen=True)
class Record:
    """The part of a case's result that the batch's tables are written from."""

    prediction: Prediction | None = None  # None if no model ran
    proven: bool = True  # whether the solver proved its labelling optimal
    placed: Mapping[str, bool] = field(default_factory=dict)  # by structure: whether its landmark was placed
    measures: Mapping[str, tuple[float, float, str]] = field(default_factory=dict)  # volume, mean height, unit

    def least_confident(self) -> tuple[str, float | None]:
        """The landmark with the lowest confidence, and that confidence; "" and None if there is none."""
        confidences = self.prediction.confidence if self.prediction else {}
        known = {name: confidence for name, confidence in confidences.items() if confidence is not None}
        landmark = min(known, key=known.__getitem__, default="")
        return landmark, known.get(landmark)


@dataclass(frozen=True)
class Source:
    """The input that an entry belongs to."""

    name: str  # `Case.listed_name`
    images: tuple[str, ...]  # absolute paths, in the order of the model's channels
    resolved: tuple[str, ...]  # the same without links, sorted
    spacing_mm: float | None
    output: str  # the resolved output folder at that time
    pixels: str | None = None  # a hash; None if the image was not read


@dataclass(frozen=True)
class Entry:
    """A finished or failed case, with what is needed to tell whether it is still up to date."""

    case: str
    signature: str | None  # of all files and values that the result depends on; None matches nothing
    checksums: Mapping[str, str | None]  # of the result files, by name, the main one first
    record: Record
    source: Source | None = None  # None if unknown, as in version 1
    settings: str | None = None  # `Job.settings`; likewise
    problem: str = ""  # why the last attempt failed; the other fields are then of the result before it, if any


class _StoredGeometry(msgspec.Struct, kw_only=True):
    size: tuple[int, ...]
    affine: list[list[float]]
    unit: Literal["mm", "px"]
    mm_per_unit: float | None
    frame_to_physical: list[list[float]]
    frame_to_user: list[list[float]]


class _StoredPrediction(msgspec.Struct, kw_only=True):
    case: str
    names: tuple[str, ...]
    points: list[list[float]]  # NaN for an absent landmark
    geometry: _StoredGeometry
    confidence: dict[str, float | None]


class _StoredRecord(msgspec.Struct, kw_only=True):
    prediction: _StoredPrediction | None
    proven: bool
    placed: dict[str, bool]
    measures: dict[str, tuple[float, float, str]]


class _StoredSource(msgspec.Struct, kw_only=True):
    name: str
    images: tuple[str, ...]
    resolved: tuple[str, ...]
    spacing_mm: float | None
    output: str
    pixels: str | None


class _StoredEntry(msgspec.Struct, kw_only=True):
    version: Literal[1, 2] = 1  # the first release wrote none
    case: str
    stamp: str | None  # `Entry.signature`
    files: dict[str, str | None]  # `Entry.checksums`
    record: _StoredRecord
    # Since version 2.
    source: _StoredSource | None = None
    settings: str | None = None
    problem: str = ""


def encode_entry(entry: Entry) -> bytes:
    """The JSON of `entry`, without a line ending."""
    record = entry.record
    stored_record = _StoredRecord(
        prediction=_store_prediction(record.prediction) if record.prediction else None,
        proven=record.proven,
        placed=dict(record.placed),
        measures=dict(record.measures),
    )
    stored = _StoredEntry(
        version=2,
        case=entry.case,
        stamp=entry.signature,
        files=dict(entry.checksums),
        record=stored_record,
        source=_StoredSource(**vars(entry.source)) if entry.source else None,
        settings=entry.settings,
        problem=entry.problem,
    )
    # The standard library's JSON keeps NaN, and file names that are not valid Unicode; msgspec's keeps neither.
    return json.dumps(msgspec.to_builtins(stored, enc_hook=np.generic.item)).encode()


def decode_entry(line: bytes) -> Entry:
    """The entry of one line. Raises `ValueError` if the line is damaged, or of a version that this release lacks."""
    try:
        stored = msgspec.convert(json.loads(line), _StoredEntry)
    except msgspec.ValidationError as error:  # not a ValueError in every release of msgspec
        raise ValueError(f"not a journal entry: {error}") from error
    record = stored.record
    prediction = _restore_prediction(record.prediction) if record.prediction else None
    return Entry(
        stored.case,
        stored.stamp,
        stored.files,
        Record(prediction, record.proven, record.placed, record.measures),
        Source(**msgspec.structs.asdict(stored.source)) if stored.source else None,
        stored.settings,
        stored.problem,
    )


def _store_prediction(prediction: Prediction) -> _StoredPrediction:
    geometry = prediction.geometry
    return _StoredPrediction(
        case=prediction.case,
        names=tuple(prediction.names),
        points=prediction.points.tolist(),
        geometry=_StoredGeometry(
            size=geometry.size,
            affine=geometry.affine.tolist(),
            unit=geometry.unit,
            mm_per_unit=geometry.mm_per_unit,
            frame_to_physical=geometry.frame_to_physical.tolist(),
            frame_to_user=geometry.frame_to_user.tolist(),
        ),
        confidence=dict(prediction.confidence),
    )


def _restore_prediction(stored: _StoredPrediction) -> Prediction:
    geometry = stored.geometry
    return Prediction(
        case=stored.case,
        names=stored.names,
        points=np.array(stored.points),
        geometry=Geometry(
            size=geometry.size,
            affine=np.array(geometry.affine),
            unit=geometry.unit,
            mm_per_unit=geometry.mm_per_unit,
            frame_to_physical=np.array(geometry.frame_to_physical),
            frame_to_user=np.array(geometry.frame_to_user),
        ),
        confidence=stored.confidence,
    )
