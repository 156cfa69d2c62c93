"""The way from a scan to a result: pose, preprocessing, hypotheses, CRF, precision stage, confidence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
import SimpleITK as sitk
from msgspec import Meta

from ..appearance.precision.stage import PrecisionStage
from ..appearance.protocol import Localizer, ModelShape
from ..appearance.registry import localizer_named
from ..appearance.working_image import MAX_GRID_POINTS, Length, Preprocessing, WorkingImage
from ..components import Component, Schema
from ..confidence.features import agree
from ..confidence.logistic import ConfidenceModel
from ..crf.chains import Chains
from ..crf.evidence import Evidence
from ..crf.inference.decoder import Decoder, Estimate
from ..data.scan import Scan
from ..data.slice_stack import SliceStack, Surface
from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.pixel_scale import PixelScale
from ..geometry.planes import SliceAxes
from ..geometry.procrustes import Pose
from ..parallel import parallel_map
from ..pose.search import PoseSearch
from .result import InferenceState, Pins, Reformation, Result
from .slice_search import SliceEvidence, SliceSearch

_Decoded = tuple[InferenceState, Estimate]


class PredictorConfig(Schema, frozen=True):
    """The constants of the steps between the components."""

    FORMAT = "predictor"

    localizer: str  # its name in the registry
    radius: Length  # two answers within it are the same
    energy_unit: Annotated[float, Meta(gt=0)]  # the margin that the CRF was learned with
    pixel_scale: PixelScale
    alternative_penalties: tuple[float, ...] = (0.25, 0.5, 1.0, 1.0, 2.0, 2.0, 4.0, 4.0, 8.0, 8.0)  # in energy units


class _Attempt(NamedTuple):
    """The CRF's answer under one pose."""

    pose: Pose
    estimate: Estimate


@dataclass(frozen=True, eq=False)
class Predictor:
    """The trained components, in the order in which `predict` uses them."""

    names: tuple[str, ...]  # of the landmarks
    config: PredictorConfig
    preprocessing: Preprocessing
    slice_search: SliceSearch | None  # if it was trained on slices
    pose_search: PoseSearch | None
    localizer: Localizer
    decoder: Decoder
    precision: PrecisionStage
    confidence: ConfidenceModel

    @property
    def chains(self) -> Chains:
        """The chains of look-alikes, and the CRF's variables."""
        return self.decoder.chains

    def predict(self, scan: Scan, plane: SliceAxes | None, conservative: float) -> Result:
        """Find the landmarks in a scan that `scan_for` has accepted. `plane` is that of the training slices.

        Raises:
            InputError: If the scan is too large for the working grid.
        """
        candidates = self.config.pixel_scale.candidates(scan.geometry)
        scans = [replace(scan, geometry=geometry) for geometry in candidates if self._has_bounded_grid(scan, geometry)]
        if not scans:
            extent, unit = " x ".join(f"{length:.4g}" for length in scan.geometry.extent), scan.geometry.unit
            raise InputError(
                f"{scan.name}: it measures {extent} {unit}, too much for a model that works in steps of "
                f"{self.preprocessing.spacings[0]:g} {unit}; check its spacing, or crop it"
            )
        # Geometries, slices and poses are chosen at conservative = 0, since all tie where "missing" is cheap.
        if self.slice_search:
            stacks = SliceStack.nearest_to(plane, scan.geometry) if scan.geometry.dimension == 3 else [None]
            state, estimate = _least_energy(self._decode_slices(scan, stack, self.slice_search) for stack in stacks)
        elif len(scans) == 1 and not self.pose_search:
            return self._result(*self._decode(scans[0], conservative), {}, conservative)
        else:
            state, estimate = _least_energy(map(self._decode, scans))
        if conservative:
            estimate = self.decoder.decode(state.evidence, None, conservative)
        return self._result(state, estimate, {}, conservative)

    def _scales(self, geometry: Geometry) -> list[float]:
        """The rising scales at which an image is looked at."""
        magnification = self.config.pixel_scale.magnification(geometry)
        return self.pose_search.scales(magnification) if self.pose_search else [magnification]

    def _has_bounded_grid(self, scan: Scan, geometry: Geometry) -> bool:
        step = self.preprocessing.spacings[0] * self._scales(geometry)[0]
        return bool(np.prod(np.ceil(geometry.extent / step)) * len(scan.pixels) <= MAX_GRID_POINTS)

    def _decode(self, scan: Scan, conservative: float = 0.0, pose: Pose | None = None) -> _Decoded:
        """Find the pose unless one is given, preprocess the scan for it, and run the localizer and the CRF."""
        scales = self._scales(scan.geometry)
        found = self._search_pose(scan, self.pose_search, scales) if self.pose_search and not pose else None
        pose = found.pose if found else pose or Pose(np.eye(scan.geometry.dimension), scales[0])
        image = self.preprocessing.apply(scan, pose.scale).transformed(pose.inverse)
        estimate = found.estimate if found else self.decoder.decode(self._evidence(image), None, conservative)
        return InferenceState(scan.geometry, pose, image, estimate.evidence), estimate

    def _decode_slices(self, scan: Scan, stack: SliceStack | None, search: SliceSearch) -> _Decoded:
        """Decode one slice or a `stack` of them as it lies, and again turned upright if it seems tilted."""

        def decode(pose: Pose | None) -> _Decoded:
            return self._decode_stack(scan, stack, search, pose) if stack else self._decode(scan, pose=pose)

        first, geometry = decode(None), stack.slice_geometry if stack else scan.geometry
        poses = [] if self.pose_search else search.tilted_poses(geometry, first[1].points, self.decoder.field.shape)
        return _least_energy([first, *map(decode, poses)])

    def _decode_stack(self, scan: Scan, stack: SliceStack, search: SliceSearch, given: Pose | None) -> _Decoded:
        """Decode the hypotheses of many slices together, and then curved slices through the landmarks found."""
        radius = self.config.radius
        depths = search.searched_depths(stack, radius)
        slices, pose = [stack.flat_slice(scan, depth) for depth in depths], given or Pose(np.eye(2), 1.0)
        if self.pose_search:
            pose = _least_energy(parallel_map(self._decode, slices))[0].pose

        def look_at(flat: Scan) -> tuple[WorkingImage, Evidence]:
            image = self.preprocessing.apply(flat, pose.scale, levels=1).transformed(pose.inverse)
            return image, self._evidence(image)

        images, by_slice = zip(*parallel_map(look_at, slices), strict=True)
        evidence = SliceEvidence(depths, by_slice)
        estimate = self.decoder.decode(evidence.pooled(radius))
        middle = Surface(np.zeros((1, 2)), np.array([(stack.count - 1) / 2]), radius)
        for _ in range(search.rounds):
            before = estimate.points
            profiles, points = evidence.profiles(before, radius), pose.apply(before)
            surface = search.surface(stack, scan, depths, profiles, points, pose.scale * radius) or middle
            image = self.preprocessing.apply(stack.curved_slice(scan, surface), pose.scale).transformed(pose.inverse)
            estimate = self.decoder.decode(self._evidence(image))
            if agree(before, estimate.points, radius).all():
                break
        reformation = Reformation(stack, surface, dict(zip(depths.tolist(), images, strict=True)))
        return InferenceState(scan.geometry, pose, image, estimate.evidence, reformation), estimate

    def _search_pose(self, scan: Scan, search: PoseSearch, scales: list[float]) -> _Attempt:
        """Decode the pose detector's best poses, then correct the one of least energy by the landmarks found in it."""

        def attempt(pose: Pose, image: WorkingImage) -> _Attempt:
            return _Attempt(pose, self.decoder.decode(self._evidence(image.transformed(pose.inverse))))

        def best() -> _Attempt:
            return min(attempts, key=lambda each: each.estimate.energy)

        images = {scale: self.preprocessing.apply(scan, scale, levels=1) for scale in scales}
        attempts = [attempt(pose, images[pose.scale]) for pose in search.likeliest(images)]
        for _ in range(search.config.corrections):
            pose = search.corrected(best().pose, best().estimate.points, self.decoder.field.shape, scales)
            attempts.append(attempt(pose, self.preprocessing.apply(scan, pose.scale, levels=1)))
        return best()

    def _evidence(self, image: WorkingImage) -> Evidence:
        """The localizer's hypotheses."""
        evidence = self.localizer.propose(image).evidence(image.field_of_view)
        # A strip narrower than the radius shows no anatomy, but a network can take its outline for some.
        if np.sort(np.linalg.norm(image.edges, axis=0))[-2] < self.config.radius:
            return evidence._replace(positions=evidence.positions * np.nan, logits=evidence.logits * np.nan)
        return evidence

    def _precise_points(self, state: InferenceState, estimate: Estimate, pins: Pins) -> tuple[np.ndarray, np.ndarray]:
        """The landmarks after the precision stage, which runs once for each position and leaves pins alone."""
        pinned, points = np.array([name in pins for name in self.names]), self.decoder.landmarks(estimate).copy()
        for landmark, pin in self._aligned(state, pins).items():
            points[landmark] = np.nan if pin is None else pin
        keys = {k: (k, points[k].tobytes()) for k in np.flatnonzero(np.isfinite(points[:, 0]) & ~pinned).tolist()}
        new = np.array([k in keys and keys[k] not in state.precise for k in range(len(points))])
        precise, scatter = self.precision.apply(state.image, np.where(new[:, None], points, np.nan))
        precise = state.image.field_of_view.clamp(precise)
        for k, key in keys.items():
            precise[k], scatter[k] = state.precise.setdefault(key, (precise[k].copy(), scatter[k]))
        return np.where(pinned[:, None], points, precise), scatter

    def _result(self, state: InferenceState, estimate: Estimate, pins: Pins, conservative: float) -> Result:
        """Run the precision stage and the confidence model, and return to the image's own coordinates."""
        precise, scatter = self._precise_points(state, estimate, pins)
        confidence = self.confidence.predict(self.decoder, estimate, precise, scatter)
        if anchor := self.confidence.anchor:
            confidence = anchor.capped(confidence, estimate, state.image)
        confidence = np.where([name in pins for name in self.names], 1.0, confidence)
        points = state.to_frame(precise)
        for name, pin in pins.items():  # a pin may lie off a curved slice
            points[self.names.index(name)] = np.nan if pin is None else state.geometry.from_user([pin])[0]
        positions = [None if np.isnan(point[0]) else tuple(point) for point in state.geometry.to_user(points).tolist()]
        return Result(
            positions=dict(zip(self.names, positions, strict=True)) | dict(pins),
            confidence=dict(zip(self.names, confidence.tolist(), strict=True)),
            pins=dict(pins),
            conservative=conservative,
            proven=bool(estimate.proven),
            points=points,
            state=state,
            estimate=estimate,
            solver=self,
        )

    def solve(self, state: InferenceState, pins: Pins, conservative: float) -> Result:
        """Decode an image's hypotheses again, with `pins` in user coordinates."""
        decoder = self.decoder
        held = decoder.chains.variable_pins(
            self._aligned(state, pins), state.evidence, decoder.config.distinct_distance
        )
        return self._result(state, decoder.decode(state.evidence, held, conservative), pins, conservative)

    def _aligned(self, state: InferenceState, pins: Pins) -> dict[int, np.ndarray | None]:
        """`pins` by landmark index, in the frame of the evidence."""
        return {
            self.names.index(name): None if pin is None else state.from_frame(state.geometry.from_user([pin])[0])
            for name, pin in pins.items()
        }

    def alternatives(self, result: Result, most: int) -> list[Result]:
        """Up to `most` distinct solutions: the chains' other numberings, then diverse ones, each by rising energy."""
        state, penalties = result.state, self.config.energy_unit * np.array(self.config.alternative_penalties)
        kinds = (
            self.decoder.other_numberings(result.estimate),
            self.decoder.diverse_solutions(result.estimate, penalties, cumulative=True),
        )
        seen, found = [self._precise_points(state, result.estimate, result.pins)[0]], list[Result]()
        for solution in (each for kind in kinds for each in sorted(kind, key=lambda each: each.energy)):
            if len(found) >= most:
                break
            # Compared after the precision stage, which can bring two hypotheses to one position.
            estimate = self.decoder.refine(solution, result.conservative)
            points = self._precise_points(state, estimate, result.pins)[0]
            if not any(agree(points, other, self.config.radius).all() for other in seen):
                seen.append(points)
                found.append(self._result(state, estimate, result.pins, result.conservative))
        return found

    def heatmap(self, state: InferenceState, landmark: int) -> sitk.Image:
        """The localizer's heatmap of `landmark`, placed in the image's physical space."""
        images = state.reformation.searched if state.reformation else {0: state.image}
        layers, views = zip(
            *parallel_map(lambda one: self.localizer.heatmap(one, landmark), images.values()), strict=True
        )
        # The first grid point, and then one step along each axis from it.
        values, corners = layers[0], state.pose.apply(views[0].to_frame(np.eye(layers[0].ndim + 1)[:, 1:]))
        if state.reformation:
            first, second, *_ = *images, min(images) + 1
            values = np.stack(layers, -1)
            corners = state.reformation.stack.to_volume(corners[[0, 1, 2, 0]], np.array([first] * 3 + [second]))
        affine = np.eye(values.ndim + 1)
        affine[:-1] = np.column_stack([*(corners[1:] - corners[0]), corners[0]])
        return state.geometry.image_of(values, affine)

    def save(self) -> Component:
        """The stored form, with one part for each component."""
        parts = {
            "preprocessing": Component.of(self.preprocessing),
            **({"slices": Component.of(self.slice_search)} if self.slice_search else {}),
            **({"pose": self.pose_search.save()} if self.pose_search else {}),
            "localizer": self.localizer.save(),
            "crf": self.decoder.save(),
            "precision": self.precision.save(),
            "confidence": self.confidence.save(),
        }
        return Component.of(self.config, parts=parts)

    @classmethod
    def load(cls, stored: Component, names: tuple[str, ...], channels: int, dimension: int) -> "Predictor":
        """The inverse of `save`. Raises ValueError or LookupError for content that does not fit the other arguments."""
        config, parts = stored.config(PredictorConfig), stored.parts
        preprocessing = parts["preprocessing"].config(Preprocessing)
        chains = Chains.load(parts["crf"].parts.get("chains"), len(names), dimension)
        shape = ModelShape(len(names), channels, dimension, preprocessing.spacings[0], chains)
        slice_search = parts["slices"].config(SliceSearch) if "slices" in parts else None
        if slice_search and dimension != 2:
            raise ValueError("only a model of slices can search slices")
        pose_search = PoseSearch.load(parts["pose"], shape) if "pose" in parts else None
        localizer = localizer_named(config.localizer, chains.config.pooled).load(parts["localizer"], shape)
        decoder = Decoder.load(parts["crf"], chains, len(localizer.sources))
        precision = PrecisionStage.load(parts["precision"], shape)
        if precision.config.spacings != preprocessing.spacings[1:]:
            raise ValueError("its precision stage must read the levels that its preprocessing makes")
        confidence = ConfidenceModel.load(parts["confidence"], chains)
        return cls(names, config, preprocessing, slice_search, pose_search, localizer, decoder, precision, confidence)


def _least_energy(attempts: Iterable[_Decoded]) -> _Decoded:
    return min(attempts, key=lambda each: each[1].energy)
