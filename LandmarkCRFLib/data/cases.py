"""The cases of a data set: which images they have, apart from their landmarks."""

from dataclasses import dataclass
from pathlib import Path

from .geometry import Unit
from .scan import Scan, read_scan


@dataclass(frozen=True)
class Case:
    name: str
    images: tuple[Path, ...]  # one a channel
    patient: str = ""  # the name, if none is given
    split: str | None = None
    fold: str | None = None
    spacing_mm: float | None = None
    labels: Path | None = None  # its label map or segmentation, if any

    def __post_init__(self) -> None:
        object.__setattr__(self, "patient", self.patient or self.name)

    def read_scan(self, unit: Unit | None = None) -> Scan:
        return read_scan(self.images, unit=unit, spacing_mm=self.spacing_mm)
