"""What every localizer implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..components import Component
from ..crf.chains import Chains
from ..crf.field import Terms
from ..progress import Progress
from .examples import Example, HeldOut, Hypotheses
from .plan import LocalizerPlan, NetworkPlan, ProblemSize
from .view import View
from .working_image import WorkingImage


class ModelShape(NamedTuple):
    """The sizes that a stored component is checked against, since compiled code checks no index."""

    landmarks: int
    channels: int
    dimension: int
    spacing: float  # of the working grid
    chains: Chains | None = None

    def check_grid(self, spacing: float, dimension: int) -> None:
        """Raise ValueError unless a component's own grid has this dimension and is no finer than the working grid."""
        if dimension != self.dimension or spacing < 0.99 * self.spacing:
            raise ValueError(f"a {dimension}D grid of spacing {spacing:g} does not fit its working grid")


class Fitted(NamedTuple):
    """The result of `Localizer.fit`."""

    localizer: "Localizer"
    held_out: Sequence[HeldOut]  # the CRF, the precision stage and the confidence learn from these
    surrogates: Sequence[HeldOut] = ()  # further views that only part of the localizer held out; not for the confidence
    terms: tuple[Terms, ...] = ()  # spatial potentials that were learned together with it


class Localizer(ABC):
    """An appearance model. A new one subclasses this, gets a line in `registry.py`, and passes test_contract.py."""

    sources: ClassVar[tuple[str, ...]]
    """The names of the unary potentials, in the order of the hypotheses' logits."""
    member_weights: ClassVar[tuple[float, ...]] = ()
    """If it pools chains: each source's weight for their members, before learning."""
    TRAINING_COST: ClassVar[float]
    """The time of `fit` for the progress bar, where all other stages together take about 30."""

    @classmethod
    @abstractmethod
    def plan(cls, size: ProblemSize, given: Mapping[str, Any]) -> NetworkPlan | None:
        """Choose the localizer's own settings table by rule, except for the values that the user has `given`.

        Raises:
            SettingError: If a given value cannot be used.
        """

    @classmethod
    @abstractmethod
    def fit(
        cls, examples: Sequence[Example], plan: LocalizerPlan, seed: int, progress: Progress, checkpoint: Path | None
    ) -> Fitted:
        """Train on `examples`. If `plan` has a network, its state is saved to `checkpoint` and resumed from there."""

    @abstractmethod
    def propose(self, image: WorkingImage) -> Hypotheses:
        """The hypotheses of every landmark, in the frame of `image`."""

    @abstractmethod
    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """How much each grid point looks like `landmark`, from 0 to 1, and that grid."""

    @abstractmethod
    def save(self) -> Component:
        """The stored form, with every constant that `propose` and `heatmap` depend on."""

    @classmethod
    @abstractmethod
    def load(cls, stored: Component, shape: ModelShape) -> Self:
        """The inverse of `save`. Raises ValueError or LookupError for content that does not fit `shape`."""
