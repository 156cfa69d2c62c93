"""The plan: every choice of a training run, stored in the model. docs/settings.md explains each value."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ..crf.learning import Penalty, Rivals
from ..crf.refinement import Refinement
from ..crf.selection import Search
from ..crf.topology import Topology
from ..settings import as_toml
from .network_plan import Localizer, NetworkPlan

MOST_GRID_POINTS = 30_000_000

Length = Annotated[float, Meta(gt=1e-9, lt=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Steps = Annotated[int, Meta(ge=1, le=120)]  # probes are stored as signed bytes
Count = Annotated[int, Meta(ge=1, le=2000)]
Depth = Annotated[int, Meta(ge=1, le=8)]
Samples = Annotated[int, Meta(ge=100, le=200_000)]


class Plan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Lengths are in the model's unit, and angles in degrees."""

    localizer: Localizer
    effort: Annotated[float, Meta(ge=0.01, le=20)]
    spacing: Length
    radius: Length
    folds: Annotated[int, Meta(ge=2, le=10)]

    rotation: Annotated[float, Meta(ge=0, le=180)]
    scaling: Annotated[float, Meta(ge=1, le=2)]
    contrast: Share
    cropped_share: Share
    mirroring: bool
    search_rotation: Annotated[float, Meta(ge=0, le=180)]
    search_scaling: Annotated[float, Meta(ge=1, le=8)]

    reach: tuple[Steps, ...]
    trees: Count
    depth: Depth
    views: Annotated[int, Meta(ge=1, le=100_000)]
    samples: Samples
    judge_steps: Annotated[int, Meta(ge=10, le=1_000_000)]
    hypotheses: Annotated[int, Meta(ge=1, le=63)]

    precision_spacings: Annotated[tuple[Length, ...], Meta(min_length=1, max_length=4)]
    precision_reach: Annotated[int, Meta(ge=2, le=40)]
    precision_window: Annotated[int, Meta(ge=1, le=10)]
    precision_trees: Count
    precision_depth: Depth
    precision_patches: Annotated[int, Meta(ge=1, le=20_000)]
    precision_samples: Samples

    topology: Topology
    neighbours: Count
    edges: tuple[tuple[str, str], ...]
    potentials: tuple[str, ...]
    tail: Annotated[float, Meta(ge=0.1, le=1e6)]
    scales: Annotated[tuple[Annotated[float, Meta(ge=0.1, le=10)], ...], Meta(min_length=1, max_length=50)]
    refinement: Refinement
    node_limit: Annotated[int, Meta(ge=1, le=100_000_000)]

    lessons: Annotated[int, Meta(ge=10, le=20_000)]
    learning_steps: Annotated[int, Meta(ge=0, le=100_000)]
    rivals: Rivals
    search: Search
    margin: Annotated[float, Meta(gt=0, le=1000)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]
    regularization: Penalty
    regularization_weight: Annotated[float, Meta(ge=0, le=1000)]

    network: NetworkPlan | None

    @property
    def spacings(self) -> tuple[float, ...]:
        return self.spacing, *self.precision_spacings

    def describe(self) -> str:
        """Valid TOML, so that any line can be copied into a settings file."""
        values = msgspec.structs.asdict(self)
        if (network := values.pop("network")) is not None:
            values |= {f"network.{name}": value for name, value in msgspec.structs.asdict(network).items()}
        return as_toml(values)
