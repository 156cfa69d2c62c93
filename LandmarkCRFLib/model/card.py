"""The card of a model or a segmenter: what it is for, who made it from what, and how well it does."""

import datetime
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..components import Component, Schema
from ..errors import InputError
from ..io.files import PathLike, read_toml
from ..io.images.reference_picture import reference_png, require_reference_png
from ..names import did_you_mean, has_control_character, name_key, some_of

MAX_CHARACTERS = 2000  # of each text

_LABELS = {
    "title": "Title",
    "description": "Description",
    "anatomy": "Anatomy",
    "modality": "Modality",
    "view": "View",
    "pixel_size": "Pixel size",
    "author": "Author",
    "licence": "Licence",
    "data": "Data",
    "credit": "Credit",
    "cases": "Training cases",
    "patients": "Training patients",
    "accuracy": "Measured accuracy",
    "expected": "Expected on new images",
    "date": "Date",
    "library_version": "LandmarkCRF version",
}
_RECORDED = ("cases", "patients", "expected", "library_version")  # by training alone
_Count = Annotated[int, msgspec.Meta(ge=0)]


class Card(Schema, frozen=True, kw_only=True):
    """What a model or a segmenter says about itself. No answer depends on it, and every field may be empty.

    Attributes:
        title: A short name.
        description: What it is for, and its limits.
        anatomy: What the images show.
        modality: How they are acquired.
        view: Their plane or projection. Training takes it from the plane of slices.
        pixel_size: That of the training images. Training gives the median.
        author: Who made it.
        licence: The terms of its use.
        data: What it was trained on.
        credit: Whom that data is owed to, and its licence.
        cases: How many it was trained on. Only training sets it.
        patients: Likewise.
        accuracy: What the author has measured, and on which data.
        expected: A model's accuracy out of fold. Only training sets it.
        date: Training gives its own day, as YYYY-MM-DD.
        library_version: The version of LandmarkCRF that trained it. Only training sets it.
        definitions: Where each landmark lies, by its name.
        picture: The author's reference picture, as the content of a PNG file.
    """

    FORMAT = "card"

    title: str = ""
    description: str = ""
    anatomy: str = ""
    modality: str = ""
    view: str = ""
    pixel_size: str = ""
    author: str = ""
    licence: str = ""
    data: str = ""
    credit: str = ""
    cases: _Count = 0
    patients: _Count = 0
    accuracy: str = ""
    expected: str = ""
    date: str = ""
    library_version: str = ""
    definitions: dict[str, str] = {}  # noqa: RUF012
    picture: bytes | None = None

    def __repr__(self) -> str:
        return f"<Card {dict(self.rows())}>"

    def rows(self) -> list[tuple[str, str]]:
        """The filled fields, but for `definitions` and `picture`: each as a label and one line of plain text."""
        return [(label, str(value)) for name, label in _LABELS.items() if (value := getattr(self, name))]

    def describe(self) -> str:
        """`rows` and then `definitions`, as lines of plain text."""
        lines = [f"{label}: {text}" for label, text in self.rows()]
        lines += ["Definitions:"] * bool(self.definitions)
        return "\n".join([*lines, *(f"  {name}: {text}" for name, text in self.definitions.items())])

    def changed(self, source: "CardSource | None", landmarks: Sequence[str]) -> "Card":
        """This card with an author's fields in place of its own.

        Args:
            source: A TOML file or a mapping, in which an empty text clears a field or a definition; or a card, of
                which the filled fields count, except those that only training sets.
            landmarks: The names that may have a definition.

        Raises:
            InputError: If the file, a key, a value, a landmark's name or the picture cannot be used.
        """
        if isinstance(source, Card):
            source = {name: value for name in _AUTHORS_FIELDS if (value := getattr(source, name))}
        if source is None or isinstance(source, Mapping):
            name, folder, fields = "the card", Path(), source or {}
        else:
            name, folder, fields = os.fspath(source), Path(source).parent, read_toml(Path(source))
        try:
            changes = {key: self._checked(key, value, landmarks, folder) for key, value in fields.items()}
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        return msgspec.structs.replace(self, **changes)

    def _checked(self, key: str, value: object, landmarks: Sequence[str], folder: Path) -> Any:
        if key in _RECORDED:
            raise InputError(f"{key!r} is recorded by training, and cannot be given")
        if key not in _AUTHORS_FIELDS:
            hint = did_you_mean(key, _AUTHORS_FIELDS) or f"; the keys are {', '.join(_AUTHORS_FIELDS)}"
            raise InputError(f"a card has no key {key!r}{hint}")
        if key == "definitions":
            return _definitions(self.definitions, value, landmarks)
        return _picture(value, folder) if key == "picture" else _text(key, value)

    @classmethod
    def load(cls, stored: Component) -> "Card":
        """Read a stored card. Raises ValueError if it holds what `changed` would not have let in."""
        card = stored.config(cls)
        texts = [*(text for _, text in card.rows()), *card.definitions, *card.definitions.values()]
        if any(len(text) > MAX_CHARACTERS or has_control_character(text) for text in texts):
            raise ValueError("a text of its card is too long or holds a control character")
        if card.picture is not None:
            require_reference_png(card.picture)
        return card


CardSource = Card | Mapping[str, Any] | PathLike
"""An author's fields of a card; see `Card.changed`."""

_AUTHORS_FIELDS = [name for name in Card.__struct_fields__ if name not in _RECORDED]


def _text(key: str, value: object) -> str:
    """`value` as one line. TOML reads a date without quotes as a date."""
    if not isinstance(value, str | datetime.date):
        raise InputError(f"{key!r} must be a text in quotes, unlike {value!r:.60}")
    text = " ".join(str(value).split())
    if has_control_character(text):
        raise InputError(f"{key!r} holds a control character; put a text with backslashes in single quotes")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{key!r} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
    return text


def _definitions(earlier: Mapping[str, str], given: object, landmarks: Sequence[str]) -> dict[str, str]:
    """`earlier` with the `given` ones, in the spelling and order of `landmarks`."""
    if not isinstance(given, Mapping):
        raise InputError("'definitions' must be a table, with one text for each landmark's name")
    spellings, texts = {name_key(name): name for name in landmarks}, {}
    for name, text in given.items():
        if (own := spellings.get(name_key(str(name)))) is None:
            hint = did_you_mean(name, landmarks) or f"; the landmarks are {some_of(landmarks)}"
            hint = "; put that key above [definitions]" if name in _AUTHORS_FIELDS else hint
            raise InputError(f"{name!r} has a definition but is no landmark{hint}")
        if own in texts:
            raise InputError(f"{own!r} has two definitions")
        texts[own] = _text(name, text)
    return {name: text for name in landmarks if (text := texts.get(name, earlier.get(name)))}


def _picture(given: object, folder: Path) -> bytes | None:
    if given is None or given == "":
        return None
    if isinstance(given, bytes):
        return reference_png(given)
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"'picture' must be a file's path in quotes, unlike {given!r:.60}")
    if has_control_character(os.fspath(given)):
        raise InputError("'picture' holds a control character; put a path with backslashes in single quotes")
    return reference_png(folder / given)
