"""A trained segmenter, and the way from a scan and its landmarks to masks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import nn

from ..data.masks import Masks
from ..data.scan import Scan, Source
from ..data.validation import scan_for
from ..errors import InputError
from ..geometry.grids import Geometry, Unit
from ..geometry.landmarks import Positions
from ..io.files import PathLike
from ..limits import MAX_COORDINATE
from ..names import name_key, some_of
from ..networks.device import Device, Runner
from .layout import Layout, Placement
from .measures import Measures, measure
from .patches import cut
from .plan import SegmenterPlan
from .projection import Claim, project, settle, vote
from .vnet import network_input

if TYPE_CHECKING:
    from ..model.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Segmenter:
    noun: ClassVar[str] = "segmenter"

    names: tuple[str, ...]  # of the structures
    landmarks: tuple[str, ...]  # those, and any others that tell how a patch is turned
    channels: tuple[str, ...]
    unit: Unit
    plan: SegmenterPlan
    layout: Layout
    histogram: np.ndarray  # (channel, quantile)
    mirror_axes: tuple[int, ...]
    members: nn.ModuleList
    steps: int  # that training took

    def __repr__(self) -> str:
        return f"<Segmenter of {len(self.names)} structures in {self.dimension}D, unit {self.unit}>"

    @property
    def dimension(self) -> int:
        return len(self.plan.patch)

    def save(self, path: PathLike) -> None:
        from .segmenter_file import write_segmenter

        write_segmenter(self, path)

    def segment(
        self,
        source: Source | Scan,
        positions: Positions,
        *,
        only: Iterable[str] | None = None,
        keep: Masks | None = None,
        spacing_mm: float | None = None,
    ) -> Masks:
        """The structure at each placed landmark. `source` and `positions` are as for a model, and in its result.

        To segment some again, name them in `only` and pass the earlier masks as `keep`. The others stay as they are,
        and lose no voxel to the new ones. Give all positions even then, since neighbours turn the patch.
        """
        scan = scan_for(self, source, spacing_mm)
        geometry = scan.geometry
        points = self._points(positions, geometry)
        for name, is_outside in zip(self.landmarks, geometry.far_outside(points), strict=True):
            if is_outside:
                raise InputError(f"{scan.name}: the landmark {name!r} lies outside the image")
        wanted = set(map(name_key, self.names if only is None else only))
        if keep is not None and not _same_grid(keep.geometry, geometry):
            raise InputError(f"{scan.name}: the masks to keep are on the grid of another image")
        kept = {name: mask for name, mask in (keep or {}).items() if name_key(name) not in wanted}
        claims = {}
        for name in self.names:
            landmark = self.landmarks.index(name)
            is_due = name_key(name) in wanted and np.isfinite(points[landmark, 0])
            if is_due and (claim := self._claim(scan, self.layout.place(points, landmark))):
                claims[name] = claim
        masks = settle(claims, kept.values()) | kept
        return Masks(geometry, {name: masks[name] for name in self.names if name in masks} | masks)

    def measure(self, masks: Masks, positions: Positions) -> dict[str, Measures]:
        """The volume and mean height of each mask. Height is taken along the structure's own upright axis."""
        points = self._points(positions, masks.geometry)
        rows = {name_key(name): row for row, name in enumerate(self.landmarks) if np.isfinite(points[row, 0])}
        found = {}
        for name, mask in masks.items():
            row = rows.get(name_key(name))
            axes = np.eye(self.dimension) if row is None else self.layout.place(points, row).axes
            found[name] = measure(mask, masks.geometry, axes)
        return found

    def knows_any(self, names: Iterable[str]) -> bool:
        return not set(map(name_key, self.names)).isdisjoint(map(name_key, names))

    def require_partner(self, model: "Model", shown: object) -> None:
        """Refuse a model whose landmarks this cannot start from. `shown` names it."""
        if model.dimension != self.dimension:
            raise InputError(f"{shown}: the model is {model.dimension}D, and the segmenter is {self.dimension}D")
        if not self.knows_any(model.names):
            raise InputError(f"{shown}: the model finds none of the segmenter's landmarks ({some_of(self.names)})")

    @cached_property
    def _runner(self) -> Runner[nn.ModuleList]:
        return Runner(self.members)

    def _claim(self, scan: Scan, placement: Placement) -> Claim | None:
        """Patches go through the network one by one, so that a structure's answer is the same in any company."""
        plan = self.plan
        if (around := cut(scan, placement, plan)) is None:
            return None
        values, inside = around.matched(around.quantiles(plan, len(self.channels)), self.histogram).sample(plan)
        flips = [(), self.mirror_axes] if self.mirror_axes else [()]
        views = torch.stack([values.flip([axis + 1 for axis in axes]) for axes in flips])
        inputs = network_input(views, torch.stack([inside.flip(axes) for axes in flips]), plan)

        def answers(members: nn.ModuleList, device: Device) -> np.ndarray:
            chances = torch.stack([member(device.images(inputs)).sigmoid() for member in members], 1)
            unflipped = [view.flip([axis + 1 for axis in axes]) for view, axes in zip(chances, flips, strict=True)]
            return torch.stack(unflipped).mean(0).cpu().numpy()

        return project(vote(self._runner.run(answers)), placement, plan, scan.geometry)

    def _points(self, positions: Positions, geometry: Geometry) -> np.ndarray:
        """In the order of `landmarks`. Other names are left out, since a model may find more than this segments."""
        rows = {name_key(name): row for row, name in enumerate(self.landmarks)}
        if positions and not self.knows_any(positions):
            raise InputError(f"the segmenter knows {some_of(self.names)}, and none of {some_of(positions)}")
        points = np.full((len(rows), self.dimension), np.nan)
        for name, position in positions.items():
            if position is not None and name_key(name) in rows:
                if not all(abs(value) <= MAX_COORDINATE for value in position):
                    raise InputError(f"{name!r} has the impossible position {tuple(position)}")
                points[rows[name_key(name)]] = geometry.from_user(position)
        return points


def _same_grid(one: Geometry, other: Geometry) -> bool:
    return one.size == other.size and np.allclose(one.affine, other.affine, atol=1e-3 * one.spacing.min())
