"""A trained model: its predictor, and what it says about itself."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from ..appearance.protocol import Localizer
from ..components import Component, Schema
from ..crf.inference.decoder import Decoder
from ..data.scan import Scan, Source
from ..data.validation import scan_for
from ..geometry.grids import Unit
from ..geometry.pixel_scale import PixelScale
from ..geometry.planes import SliceAxes, require_orthonormal
from ..io.archive import write_component
from ..io.files import PathLike
from ..io.signatures import FileVersion
from ..planning.plan import Plan
from .card import Card, CardSource
from .predictor import Predictor
from .result import Result, checked_conservative

_Names = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Expected(msgspec.Struct, frozen=True):
    """The accuracy on training cases, each predicted by a localizer that had not seen its patient."""

    success: float  # percent, at the model's radius
    mean_error: float | None  # in the model's unit
    cases: int


class ModelHeader(Schema, frozen=True):
    """The root of a model file. Its parts are the card, the plan and the predictor."""

    FORMAT = "landmarkcrf-model"
    VERSION = 2

    names: _Names
    channels: _Names
    unit: Unit
    plane: SliceAxes | None
    dimension: Literal[2, 3]
    expected: Expected
    removed: dict[str, int]

    def __post_init__(self) -> None:
        require_orthonormal(self.plane)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` and `load_model` return.

    Attributes:
        names: Of the landmarks.
        channels: The names of the image channels, in the order in which `predict` takes them.
        unit: Of all its lengths: "mm", or "px" if it was trained on pictures.
        plane: The mean plane of its training images, if those were slices of a three-dimensional space.
        plan: The settings that it was trained with. They are a record: no answer depends on them.
        expected: Its accuracy out of fold.
        removed: How many potentials of each kind learning took out.
        predictor: The trained components.
        card: What it is for, who made it from what, and how well it does.
        checkpoint: The file that its network's training can be resumed from, until `save` deletes it.
    """

    noun: ClassVar[str] = "model"

    names: tuple[str, ...]
    channels: tuple[str, ...]
    unit: Unit
    plane: SliceAxes | None
    plan: Plan
    expected: Expected
    removed: dict[str, int]
    predictor: Predictor
    card: Card = field(default_factory=Card)
    checkpoint: FileVersion | None = None

    def __repr__(self) -> str:
        return f"<Model of {len(self.names)} landmarks in {self.dimension}D, unit {self.unit}>"

    @property
    def dimension(self) -> Literal[2, 3]:
        """Of the images that it takes."""
        return self.decoder.field.shape.shape[1]

    @property
    def takes_volumes(self) -> bool:
        """Whether it was trained on volumes, or on slices of volumes."""
        return self.dimension == 3 or self.predictor.slice_search is not None

    @property
    def mm_per_unit(self) -> float | None:
        """1 for a model in millimetres; else the training pictures' median pixel size, if all had one."""
        return self.pixel_scale.mm_per_unit

    @property
    def pixel_scale(self) -> PixelScale:
        """The pixel size of its training images."""
        return self.predictor.config.pixel_scale

    @property
    def chains(self) -> list[list[tuple[str, ...]]]:
        """The chains of look-alikes that training found. Each lists its members upwards, and each member its names."""
        chains = self.predictor.chains.landmarks
        return [[tuple(self.names[k] for k in member) for member in chain.tolist()] for chain in chains]

    @property
    def localizer(self) -> Localizer:
        """The predictor's appearance model."""
        return self.predictor.localizer

    @property
    def decoder(self) -> Decoder:
        """The predictor's CRF."""
        return self.predictor.decoder

    def predict(self, source: Source | Scan, *, spacing_mm: float | None = None, conservative: float = 0.0) -> Result:
        """Find the landmarks in an image.

        Args:
            source: A path or a `SimpleITK.Image`, or a list with one of them for each of `channels`.
            spacing_mm: A picture's pixel size. A model in millimetres needs it.
            conservative: From 0, as learned, to 1: how readily doubtful landmarks are called absent.

        Returns:
            The positions and their confidence.

        Raises:
            InputError: If the image cannot be read or does not fit the model, or a value is out of range.
        """
        conservative = checked_conservative(conservative)
        return self.predictor.predict(scan_for(self, source, spacing_mm), self.plane, conservative)

    def describe_expected(self) -> str:
        """`expected` as one line, in millimetres where the pixel size is known."""
        expected, scale, unit = self.expected, self.mm_per_unit or 1, "mm" if self.mm_per_unit else "px"
        error = "" if expected.mean_error is None else f", mean error {expected.mean_error * scale:.3g} {unit}"
        return (
            f"{expected.success:.1f} % of landmarks right within {self.plan.radius * scale:.3g} {unit}{error} "
            f"(out of fold, {expected.cases} case{'' if expected.cases == 1 else 's'})"
        )

    def with_card(self, card: CardSource | None = None, **fields: Any) -> "Model":
        """The same model with other fields in its card. Those that are not given stay; see docs/cards.md.

        Args:
            card: A TOML file, a mapping or a `Card`.
            **fields: Further fields, such as `title` or `definitions`. An empty text clears one.

        Returns:
            The model, which is not saved yet.

        Raises:
            InputError: If a key, a value, a landmark's name or the picture cannot be used.
        """
        return replace(self, card=self.card.changed(card, self.names).changed(fields, self.names))

    def save(self, path: PathLike) -> None:
        """Write the model to a file, in the current format, and then delete the `checkpoint` of its training.

        Args:
            path: Usually ends in `.lcrf`. A file that is there is replaced.

        Raises:
            InputError: If it cannot be written. An earlier file then stays as it was.
        """
        header = ModelHeader(
            self.names, self.channels, self.unit, self.plane, self.dimension, self.expected, self.removed
        )
        parts = {"card": Component.of(self.card), "plan": Component.of(self.plan), "predictor": self.predictor.save()}
        write_component(path, Component.of(header, parts=parts))
        if self.checkpoint:
            self.checkpoint.delete_if_unchanged()
