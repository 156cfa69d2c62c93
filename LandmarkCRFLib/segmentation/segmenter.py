"""A trained segmenter: from an image and its landmarks to masks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..components import Component
from ..data.masks import Masks
from ..data.scan import Scan, Source
from ..data.slice_stack import SliceStack
from ..data.validation import scan_for
from ..errors import InputError
from ..geometry.grids import Geometry, Unit
from ..geometry.landmarks import Positions
from ..geometry.pixel_scale import PixelScale
from ..geometry.planes import SliceAxes
from ..io.archive import write_component
from ..io.files import PathLike
from ..io.signatures import FileVersion
from ..limits import MAX_COORDINATE
from ..model.card import Card, CardSource
from ..names import name_key, some_of
from .intensity import HistogramMatcher
from .measures import Measures, measure
from .patch_inference import PatchInference
from .placement import Placement, PlacementModel
from .plan import SegmenterPlan, TrainingRecord
from .projection import ProbabilityMap, project, resolve_overlaps
from .schemas import GrowthConfig, MeasureConfig, PatchConfig, ProjectionConfig, SectionConfig, SegmenterConfig
from .sections import Sections, as_thin_slab, placement_in_volume
from .vnet import Ensemble

if TYPE_CHECKING:
    from ..model.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Segmenter:
    """Segments the structure around each landmark. `train_segmenter` and `load_segmenter` make one.

    Each field from `placement` to `card` is stored as the part of the file that has its name.
    """

    noun: ClassVar[str] = "segmenter"

    config: SegmenterConfig
    placement: PlacementModel
    patch: PatchConfig
    intensity: HistogramMatcher
    ensemble: Ensemble
    growth: GrowthConfig
    sections: SectionConfig | None  # if it was trained on slices of volumes, or on slabs that cut the structures off
    projection: ProjectionConfig
    measures: MeasureConfig
    training: TrainingRecord
    card: Card = field(default_factory=Card)
    checkpoint: FileVersion | None = None  # that its training can be resumed from, until `save` deletes it

    def __repr__(self) -> str:
        return f"<Segmenter of {len(self.names)} structures in {self.dimension}D, unit {self.unit}>"

    @property
    def names(self) -> tuple[str, ...]:
        """The structures that it segments."""
        return self.config.names

    @property
    def landmarks(self) -> tuple[str, ...]:
        """The landmarks of those structures, and any others that orient the patches."""
        return self.config.landmarks

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the image's channels, in the order that `segment` takes them."""
        return self.config.channels

    @property
    def unit(self) -> Unit:
        """The unit of length that images are read in."""
        return self.config.unit

    @property
    def plane(self) -> SliceAxes | None:
        """The mean plane of its training images, if those were slices of a three-dimensional space."""
        return self.config.plane

    @property
    def dimension(self) -> int:
        """2 or 3."""
        return self.patch.dimension

    @property
    def pixel_scale(self) -> PixelScale:
        """The pixel size of its training images."""
        return self.config.pixel_scale

    @property
    def takes_volumes(self) -> bool:
        """Whether it was trained on volumes, or on slices of volumes."""
        return self.dimension == 3 or self.sections is not None

    @property
    def plan(self) -> SegmenterPlan:
        """The settings that it was trained with. They are a record only."""
        return self.training.plan

    @property
    def steps(self) -> int:
        """The number of steps that training took."""
        return self.training.steps

    def segment(
        self,
        source: Source | Scan,
        positions: Positions,
        *,
        only: Iterable[str] | None = None,
        keep: Masks | None = None,
        spacing_mm: float | None = None,
    ) -> Masks:
        """Segment the structure at each placed landmark.

        Args:
            source: The image, as for `Model.predict`.
            positions: The landmarks by name, as in a model's result. Unknown names are ignored. Give all of them even
                with `only`, since a landmark's neighbours orient its patch.
            only: The structures to segment. Default: all.
            keep: Earlier masks. Those not named in `only` are returned unchanged, and lose no voxel to the new ones.
            spacing_mm: A picture's pixel size.

        Returns:
            The masks on the image's grid. A new one overlaps no other, and an empty one is left out.

        Raises:
            InputError: If the image is unreadable or does not fit the segmenter, no landmark is known, one lies
                outside the image, or `keep` has another grid.
        """
        scan = scan_for(self, source, spacing_mm)
        geometry = self._best_geometry(scan.geometry, positions)
        scan = replace(scan, geometry=geometry)
        points = self._points(positions, geometry)
        for name, is_outside in zip(self.landmarks, geometry.far_outside(points), strict=True):
            if is_outside:
                raise InputError(f"{scan.name}: the landmark {name!r} lies outside the image")
        wanted = set(map(name_key, self.names if only is None else [only] if isinstance(only, str) else only))
        if keep is not None and not _same_grid(keep.geometry, geometry):
            raise InputError(f"{scan.name}: the masks to keep are on the grid of another image")
        kept = {name: mask for name, mask in (keep or {}).items() if name_key(name) not in wanted}
        maps = {}
        for name in self.names:
            landmark = self.landmarks.index(name)
            is_requested = name_key(name) in wanted and np.isfinite(points[landmark, 0])
            if is_requested and (found := self._probability_map(scan, self._place(geometry, points, landmark))):
                maps[name] = found
        masks = resolve_overlaps(maps, kept.values()) | kept
        return Masks(geometry, {name: masks[name] for name in self.names if name in masks} | masks)

    def _best_geometry(self, geometry: Geometry, positions: Positions) -> Geometry:
        """Of an image's candidate geometries, the one in which the landmarks fit the mean shape best."""
        scale = self.config.pixel_scale
        if len(candidates := scale.candidates(geometry)) == 1:
            return candidates[0]
        return min(
            candidates, key=lambda one: self.placement.misfit(self._points(positions, one) / scale.magnification(one))
        )

    def _place(self, geometry: Geometry, points: np.ndarray, landmark: int) -> Placement:
        """The pose of a structure's patch. That of a two-dimensional one in a volume has its normal as first axis."""
        if self.sections is None or geometry.dimension == self.dimension:
            return self.placement.place(points, landmark, self.config.pixel_scale.magnification(geometry))
        stacks = SliceStack.nearest_to(self.plane, geometry)
        stack = min(stacks, key=lambda one: self.placement.misfit(one.to_slice(points)[0]))
        tilt_prior = self.sections.tilt_prior * self.patch.half_extent.max()
        return placement_in_volume(self.placement, stack, points, landmark, tilt_prior)

    def _probability_map(self, scan: Scan, placement: Placement) -> ProbabilityMap | None:
        """Predict one patch, and radial sections if the structure goes on beyond the training slices or slabs."""
        geometry, sections = scan.geometry, self.sections if scan.geometry.dimension == 3 else None
        patch = as_thin_slab(self.patch) if geometry.dimension > self.dimension else self.patch
        normal = sections.normal if sections else None
        inference = PatchInference(patch, self.patch, self.intensity, self.ensemble, self.projection)
        if (first := inference.predict(scan, [placement], self.growth, normal).get(0)) is None:
            return None
        if sections is None or not first.is_cut[normal]:
            return project(first.probabilities, placement.zoomed(first.zoom), patch, geometry, self.projection)
        return Sections(placement, patch, sections).segment(scan, inference, self.growth, first.quantiles)

    def measure(self, masks: Masks, positions: Positions) -> dict[str, Measures]:
        """Measure the volume and mean height of masks.

        Args:
            masks: From `segment`, or any others.
            positions: The landmarks, as for `segment`. They tell which principal axis of a mask is its height.

        Returns:
            The measures of each mask, by name.

        Raises:
            InputError: If no landmark is known, or a position is impossible.
        """
        geometry = masks.geometry.aligned_to(self.plane)
        points = self._points(positions, geometry)
        rows = {name_key(name): row for row, name in enumerate(self.landmarks) if np.isfinite(points[row, 0])}
        found = {}
        for name, mask in masks.items():
            row = rows.get(name_key(name))
            axes = np.eye(geometry.dimension) if row is None else self._place(geometry, points, row).axes
            found[name] = measure(mask, geometry, axes, self.measures)
        return found

    def knows_any(self, names: Iterable[str]) -> bool:
        """Whether any of `names` is a structure that it segments."""
        return not set(map(name_key, self.names)).isdisjoint(map(name_key, names))

    def require_compatible(self, model: "Model", name: object) -> None:
        """Raise InputError about `name` if `model` takes none of its images, or finds none of its landmarks."""
        if model.dimension != self.dimension and not (model.takes_volumes and self.takes_volumes):
            raise InputError(f"{name}: the model is {model.dimension}D, and the segmenter is {self.dimension}D")
        if not self.knows_any(model.names):
            raise InputError(f"{name}: the model finds none of the segmenter's landmarks ({some_of(self.names)})")

    def with_card(self, card: CardSource | None = None, **fields: Any) -> "Segmenter":
        """The same segmenter with other fields in its card. Those that are not given stay; see docs/cards.md.

        Args:
            card: A TOML file, a mapping or a `Card`.
            **fields: Further fields, such as `title` or `definitions`. An empty text clears one.

        Returns:
            The segmenter, which is not saved yet.

        Raises:
            InputError: If a key, a value, a landmark's name or the picture cannot be used.
        """
        return replace(self, card=self.card.changed(card, self.landmarks).changed(fields, self.landmarks))

    def save(self, path: PathLike) -> None:
        """Write the segmenter to one file, which holds no scan, case name, path or code. Then delete `checkpoint`.

        Args:
            path: The file, by convention ending in .lcrf.

        Raises:
            InputError: If it cannot be written. An earlier file then stays as it was.
        """
        write_component(path, self.to_component())
        if self.checkpoint:
            self.checkpoint.delete_if_unchanged()

    def to_component(self) -> Component:
        """The stored form."""
        parts = {
            "card": Component.of(self.card),
            "placement": self.placement.save(),
            "patch": Component.of(self.patch),
            "intensity": self.intensity.save(),
            "ensemble": self.ensemble.save(),
            "growth": Component.of(self.growth),
            **({"sections": Component.of(self.sections)} if self.sections else {}),
            "projection": Component.of(self.projection),
            "measures": Component.of(self.measures),
            "training": Component.of(self.training),
        }
        return Component.of(self.config, parts=parts)

    @classmethod
    def from_component(cls, stored: Component) -> "Segmenter":
        """Read a segmenter in the current format. Raises ValueError or KeyError if `stored` is none."""
        config, parts = stored.config(SegmenterConfig), stored.parts
        patch, channels = parts["patch"].config(PatchConfig), len(config.channels)
        sections = parts["sections"].config(SectionConfig) if "sections" in parts else None
        if sections and sections.normal and patch.dimension == 2:
            raise ValueError("its sections' normal is wrong")
        return cls(
            config=config,
            placement=PlacementModel.load(parts["placement"], len(config.landmarks), patch.dimension),
            patch=patch,
            intensity=HistogramMatcher.load(parts["intensity"], channels),
            ensemble=Ensemble.load(parts["ensemble"], channels, patch.dimension),
            growth=parts["growth"].config(GrowthConfig),
            sections=sections,
            projection=parts["projection"].config(ProjectionConfig),
            measures=parts["measures"].config(MeasureConfig),
            training=parts["training"].config(TrainingRecord),
            card=Card.load(parts["card"]),
        )

    def _points(self, positions: Positions, geometry: Geometry) -> np.ndarray:
        """Frame coordinates in the order of `landmarks`, NaN where not placed. Unknown names are ignored."""
        rows = {name_key(name): row for row, name in enumerate(self.landmarks)}
        if positions and not self.knows_any(positions):
            raise InputError(f"the segmenter knows {some_of(self.names)}, and none of {some_of(positions)}")
        points = np.full((len(rows), geometry.dimension), np.nan)
        for name, position in positions.items():
            if position is not None and name_key(name) in rows:
                if not all(abs(value) <= MAX_COORDINATE for value in position):
                    raise InputError(f"{name!r} has the impossible position {tuple(position)}")
                points[rows[name_key(name)]] = geometry.from_user(position)
        return points


def _same_grid(one: Geometry, other: Geometry) -> bool:
    if one.size != other.size:
        return False
    first, second = (each.to_physical(each.from_index(np.eye(each.dimension + 1)[:, :-1])) for each in (one, other))
    return np.allclose(first, second, atol=1e-3 * np.linalg.norm(first[:-1] - first[-1], axis=1).min())
