"""Reading and writing records. Reading upgrades a record and checks it, but never changes what is stored."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, TypeVar, cast

from .migrations import MIGRATIONS, Fields, fieldsInEarlierAttributes
from .records import NodeRecord, PanelRecord
from .schema import Record, RecordError, converter

AnyRecord = TypeVar("AnyRecord", bound=Record)
AnyNodeRecord = TypeVar("AnyNodeRecord", bound=NodeRecord)


def headerOf(schema: type[Record]) -> Fields:
    """The keys that name a record's format and version."""
    return {"format": schema.FORMAT, "version": schema.VERSION}


def toJson(record: Record) -> str:
    """The stored text of a dataclass record."""
    return json.dumps(headerOf(type(record)) | _fieldsOf(record), default=_fieldsOf)


def fromJson(text: str, schema: type[AnyRecord], owner: str) -> AnyRecord:
    """The record that `text` holds, in its current version.

    Args:
        text: What `toJson` has returned, in this release or an earlier one.
        schema: The class of the record.
        owner: The node or file that it came from, for the error message.

    Raises:
        RecordError: If the record is damaged or newer than `schema`.
    """
    with _reportingDamage(schema, owner):
        return converter(cast(type, schema))(_upgraded(json.loads(text), schema, owner))


def readRecord(node: Any, schema: type[AnyNodeRecord]) -> AnyNodeRecord | None:
    """The node's record, or None if it has none or `node` is None. Raises `RecordError` as `fromJson` does."""
    if not node:
        return None
    text = node.GetAttribute(schema.ATTRIBUTE)
    if not text and (earlier := fieldsInEarlierAttributes(node, schema)):
        text = json.dumps(earlier)
    return fromJson(text, schema, node.GetName()) if text else None


def readableRecord(node: Any, schema: type[AnyNodeRecord]) -> AnyNodeRecord | None:
    """Like `readRecord`, but None for a damaged or newer record. For code that has to pass over such a node."""
    try:
        return readRecord(node, schema)
    except RecordError:
        return None


def writeRecord(node: Any, record: NodeRecord) -> None:
    """Store the record in its attribute of the node."""
    node.SetAttribute(record.ATTRIBUTE, toJson(record))


def panelSettings(parameters: Mapping[str, str], owner: str) -> Fields:
    """The settings among a parameter node's texts, with their types. Raises `RecordError` as `fromJson` does."""
    with _reportingDamage(PanelRecord, owner):
        texts = _upgraded({**parameters, "version": int(parameters.get("version", 1))}, PanelRecord, owner)
        return {key: parseSetting(key, texts[key]) for key in PanelRecord.DEFAULTS if key in texts}


def parseSetting(key: str, text: str) -> Any:
    """The value of one panel setting; its default for an empty text. Raises ValueError if the text does not fit."""
    default = PanelRecord.DEFAULTS[key]
    if not text or isinstance(default, str):
        return text or default
    value = {"True": True, "False": False}.get(text) if isinstance(default, bool) else type(default)(text)
    if value is None or not 0 <= value < math.inf:
        raise ValueError(f"{key} cannot be {text!r:.40}")
    return value


def _fieldsOf(record: Any) -> Fields:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _upgraded(stored: Any, schema: type[Record], owner: str) -> Fields:
    """The fields of `stored` without its header, migrated to the schema's version."""
    content = dict(converter(dict)(stored))
    name, version = content.pop("format", schema.FORMAT), content.pop("version", 1)
    if name != schema.FORMAT or type(version) is not int or version < 1:
        raise ValueError(f"expected a version of {schema.FORMAT}, not {name!r:.40} {version!r:.40}")
    if version > schema.VERSION:
        raise RecordError(
            f"{owner}: saved by a newer release ({name} version {version}, and this release reads up to "
            f"{schema.VERSION}); update LandmarkCRF"
        )
    for older in range(version, schema.VERSION):
        content = MIGRATIONS[name, older](content)
    return content


@contextmanager
def _reportingDamage(schema: type[Record], owner: str) -> Iterator[None]:
    try:
        yield
    except RecordError:
        raise
    except (ValueError, OverflowError, RecursionError) as error:
        raise RecordError(f"{owner}: the saved state is damaged ({error}); {schema.REMEDY}") from error
