"""A trained model, and the way from a scan to its landmarks."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np

from ..appearance.precision import PrecisionStage
from ..appearance.protocol import Appearance
from ..appearance.tree_detector import TreeDetector
from ..appearance.working_image import WorkingImage
from ..confidence.features import Calibration
from ..crf.field import Evidence
from ..crf.in_view import Box
from ..crf.inference import Decision, Decoder
from ..data.scan import Scan, Source
from ..data.validation import scan_for
from ..errors import InputError
from ..geometry.grids import Unit
from ..geometry.procrustes import Pose, pose_of
from ..io.files import PathLike
from ..planning.plan import MOST_GRID_POINTS, Plan
from ..pose.search import candidate_scales, likeliest_poses
from .result import Result, Sighting, checked_conservative

_POSES_TRIED = 3


class Expected(msgspec.Struct, frozen=True):
    """Accuracy on training cases, each judged by trees that had not seen its patient."""

    success: float  # percent, at the model's radius
    mean_error: float | None  # in the model's unit
    cases: int


class Attempt(NamedTuple):
    pose: Pose
    image: WorkingImage  # with the pose undone
    decision: Decision


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    noun: ClassVar[str] = "model"

    names: tuple[str, ...]
    channels: tuple[str, ...]
    unit: Unit
    mm_per_unit: float | None  # typical of the training cases
    plan: Plan
    expected: Expected
    localizer: Appearance
    scout: TreeDetector | None
    decoder: Decoder
    precision: PrecisionStage
    calibration: Calibration
    removed: dict[str, int]  # how many potentials of each kind learning took out

    def __repr__(self) -> str:
        return f"<Model of {len(self.names)} landmarks in {self.dimension}D, unit {self.unit}>"

    @property
    def dimension(self) -> int:
        return len(self.plan.reach)

    def save(self, path: PathLike) -> None:
        from .model_file import write_model

        write_model(self, path)

    def predict(self, source: Source | Scan, *, spacing_mm: float | None = None, conservative: float = 0.0) -> Result:
        """Find the landmarks in a path or a SimpleITK.Image, or in a list of them with one for each channel."""
        conservative, scan = checked_conservative(conservative), scan_for(self, source, spacing_mm)
        self._require_bounded_grid(scan)
        if self.scout is None:
            scale = self._magnification(scan)
            pose, image, decision = self._attempt(
                self._prepared(scan, scale), Pose(np.eye(self.dimension), scale), conservative
            )
        else:
            pose, image, decision = self._search_pose(scan, self.scout)
            if conservative:  # poses are compared as learned, since all are alike where little is placed
                decision = self.decoder.decide(decision.evidence, None, conservative)
        return Result(Sighting(self, scan.geometry, pose, image, decision.evidence), decision, None, conservative)

    def _magnification(self, scan: Scan) -> float:
        """How much larger a picture shows things than the training pictures did, if both pixel sizes say so clearly."""
        own = scan.geometry.mm_per_unit
        ratio = self.mm_per_unit / own if self.mm_per_unit and own else 1.0
        return ratio if abs(np.log(ratio)) > 0.1 else 1.0

    def _prepared(self, scan: Scan, scale: float, levels: int | None = None) -> WorkingImage:
        return WorkingImage.of(scan, [scale * spacing for spacing in self.plan.spacings[:levels]])

    def _attempt(self, image: WorkingImage, pose: Pose, conservative: float = 0.0) -> Attempt:
        upright = image.mapped(pose.inverse)
        positions, logits = self.localizer.propose(upright)
        # A speck or a strip narrower than the radius shows no anatomy, but a network can take its outline for some.
        if np.sort(np.linalg.norm(upright.edges, axis=0))[-2] < self.plan.radius:
            positions, logits = positions * np.nan, logits * np.nan
        evidence = Evidence(positions, logits, Box(upright.corner, upright.edges))
        return Attempt(pose, upright, self.decoder.decide(evidence, None, conservative))

    def _search_pose(self, scan: Scan, scout: TreeDetector) -> Attempt:
        """Try the scout's best poses, then correct the winner by the landmarks that it found."""
        plan = self.plan

        images = {scale: self._prepared(scan, scale, 1) for scale in candidate_scales(plan).tolist()}
        attempts = [
            self._attempt(images[pose.scale], pose) for pose in likeliest_poses(scout, images, plan, _POSES_TRIED)
        ]
        for _ in range(2):
            best = min(attempts, key=lambda attempt: attempt.decision.energy)
            rest = pose_of(best.decision.points, self.decoder.field.shape)
            turn = best.pose.rotation @ rest.rotation if plan.search_rotation else best.pose.rotation
            scale = float(np.clip(best.pose.scale * rest.scale, 1 / plan.search_scaling, plan.search_scaling))
            attempts.append(self._attempt(self._prepared(scan, scale, 1), Pose(turn, scale)))
        best = min(attempts, key=lambda attempt: attempt.decision.energy)
        return best._replace(image=self._prepared(scan, best.pose.scale).mapped(best.pose.inverse))

    def _require_bounded_grid(self, scan: Scan) -> None:
        geometry = scan.geometry
        extent = np.abs(geometry.affine[:-1, :-1]) @ geometry.size
        finest = self.plan.spacing * (1 / self.plan.search_scaling if self.scout else self._magnification(scan))
        if np.prod(np.ceil(extent / finest)) * len(self.channels) > MOST_GRID_POINTS:
            raise InputError(
                f"{scan.name}: it measures {' x '.join(f'{length:.4g}' for length in extent)} {self.unit}, too much "
                f"for a model that works in steps of {self.plan.spacing:g} {self.unit}; check its spacing, or crop it"
            )
