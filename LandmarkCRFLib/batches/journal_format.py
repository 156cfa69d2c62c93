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

from ..data.outputs import Prediction
from ..geometry.grids import Geometry


@dataclass(frozen=True)
class Record:
    """The part of a case's result that the batch's tables are written from."""

    prediction: Prediction | None = None  # None if no model ran
    proven: bool = True  # whether the solver proved its labelling optimal
    placed: Mapping[str, bool] = field(default_factory=dict)  # by structure: whether its landmark was placed
    measures: Mapping[str, tuple[float, float, str]] = field(default_factory=dict)  # volume, mean height, unit


@dataclass(frozen=True)
class Entry:
    """A finished case, with what is needed to tell whether it is still up to date."""

    case: str
    signature: str | None  # of all files and values that the result depends on; None matches nothing
    checksums: Mapping[str, str | None]  # of the result files, by name
    record: Record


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


class _StoredEntry(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1  # the first release wrote none
    case: str
    stamp: str | None  # `Entry.signature`
    files: dict[str, str | None]  # `Entry.checksums`
    record: _StoredRecord


def encode_entry(entry: Entry) -> bytes:
    """The JSON of `entry`, without a line ending."""
    record = entry.record
    stored_record = _StoredRecord(
        prediction=_store_prediction(record.prediction) if record.prediction else None,
        proven=record.proven,
        placed=dict(record.placed),
        measures=dict(record.measures),
    )
    stored = _StoredEntry(case=entry.case, stamp=entry.signature, files=dict(entry.checksums), record=stored_record)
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
        stored.case, stored.stamp, stored.files, Record(prediction, record.proven, record.placed, record.measures)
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
