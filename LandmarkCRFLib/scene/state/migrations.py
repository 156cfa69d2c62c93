"""Upgrading records of earlier releases when they are read. The first release stored no version: that is version 1."""

from collections.abc import Callable, Mapping
from typing import Any

from .records import LocalizationRecord, NodeRecord, PanelRecord, SegmentationRecord, VolumeRecord

Fields = dict[str, Any]

_VOLUME_ATTRIBUTES_1 = ("Picture", "Source", "AsRead", "ReviewedCase", "AsOpened")


def fieldsInEarlierAttributes(node: Any, schema: type[NodeRecord]) -> Fields | None:
    """The fields of a record that an earlier version kept outside `schema.ATTRIBUTE`, or None if the node has none."""
    names = _VOLUME_ATTRIBUTES_1 if schema is VolumeRecord else ()
    return {name: text for name in names if (text := node.GetAttribute(f"LandmarkCRF.{name}"))} or None


def _volumeFrom1(old: Fields) -> Fields:
    """Version 1 was five separate text attributes."""
    source = {"path": old.get("Source"), "contentKey": old.get("AsRead")}
    review = {"identity": old.get("ReviewedCase"), "stateWhenOpened": old.get("AsOpened")}
    return {
        "picture": old["Picture"] == "1" if "Picture" in old else None,
        "source": source if "Source" in old else None,
        "review": review if "ReviewedCase" in old else None,
        "dicom": None,
    }


MIGRATIONS: Mapping[tuple[str, int], Callable[[Fields], Fields]] = {
    (LocalizationRecord.FORMAT, 1): lambda old: old | {"sliceAxis": None},  # its model was always a path
    (SegmentationRecord.FORMAT, 1): dict,  # likewise its segmenter
    (VolumeRecord.FORMAT, 1): _volumeFrom1,
    (PanelRecord.FORMAT, 1): dict,  # version 2 added a setting, which has a default, and the names of ready models
}
"""By format and version, the function that converts such a record's fields to those of the next version."""
