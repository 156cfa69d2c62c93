"""For a model of slices in a volume: which slices and tilts are searched, and each landmark's depth."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from ..appearance.examples import Hypotheses
from ..components import Schema
from ..crf.evidence import Evidence
from ..data.scan import Scan
from ..data.slice_stack import SliceStack, Surface
from ..geometry.grids import Geometry
from ..geometry.procrustes import Pose, planar_rotation, pose_of

_Positive = Annotated[float, Meta(gt=0, le=100)]


class SliceEvidence(NamedTuple):
    """The hypotheses of the searched slices."""

    depths: np.ndarray  # (slice,)
    slices: Sequence[Evidence]

    def pooled(self, gap: float) -> Evidence:
        """Each landmark's best hypotheses of all slices, further than `gap` apart within the plane."""
        positions, logits, field_of_views, vectors = zip(*self.slices, strict=True)
        joined = None if vectors[0] is None else np.concatenate(vectors, 1)
        every = Hypotheses(np.concatenate(positions, 1), np.concatenate(logits, 1), joined)
        scores, rows = np.nan_to_num(every.logits.mean(-1), nan=-np.inf), np.arange(len(every.logits))
        order, usable = [], []
        for _ in range(positions[0].shape[1]):
            order.append(scores.argmax(1))
            usable.append(np.isfinite(scores[rows, order[-1]]))
            scores[np.linalg.norm(every.positions - every.positions[rows, order[-1], None], axis=-1) <= gap] = -np.inf
        kept, unused = every.at(np.transpose(order)), ~np.transpose(usable)
        kept.positions[unused] = kept.logits[unused] = np.nan
        return kept.evidence(field_of_views[0])

    def profiles(self, points: np.ndarray, radius: float) -> np.ndarray:
        """The best logit (landmark, slice) within `radius` of each landmark's point, or minus infinity."""
        positions, logits = (np.stack(arrays, 1) for arrays in list(zip(*self.slices, strict=True))[:2])
        is_near = np.linalg.norm(positions - points[:, None, None], axis=-1) < radius
        return np.where(is_near, logits.mean(-1), -np.inf).max(-1)


class SliceSearch(Schema, frozen=True):
    """The constants of the search. Lengths are in the model's radii."""

    FORMAT = "slice-search"

    max_tilt: Annotated[float, Meta(ge=0, le=180)] = 15.0  # degrees within the plane; see `tilted_poses`
    step: _Positive = 1.0  # between the searched slices
    rounds: Annotated[int, Meta(ge=1, le=10)] = 2  # at most, of finding the depths and then the landmarks
    smoothing: _Positive = 1.0  # see `Surface`
    min_logit: float = -6.0  # of a profile
    bending_cost: Annotated[float, Meta(ge=0)] = 4.0  # in logits, of a slope of 1 between neighbours
    symmetry_range: _Positive = 1.0  # how far a plane of symmetry may move a landmark
    symmetry_width: _Positive = 2.0  # half the window in which it is measured, within the plane
    symmetry_depth: _Positive = 4.0  # and across it
    min_symmetry: float = 0.5  # the correlation of the window with its mirror image

    def tilted_poses(self, geometry: Geometry, points: np.ndarray, shape: np.ndarray) -> list[Pose]:
        """Further poses to try for a slice: that of its grid, and that of its `points` against the mean `shape`.

        Each counts only if it is more than `max_tilt` from upright and from the other, so an ordinary scan has none.
        """
        quarter, (right, down) = np.pi / 2, geometry.affine[:2, 0]
        rotation, angles = pose_of(points, shape).rotation, [0.0]
        for angle in ((np.arctan2(down, right) + quarter / 2) % quarter - quarter / 2, np.arctan2(*rotation[::-1, 0])):
            if np.degrees(np.abs(np.subtract(angles, angle))).min() > self.max_tilt:
                angles.append(angle)
        return [Pose(planar_rotation(angle), 1.0) for angle in angles[1:]]

    def searched_depths(self, stack: SliceStack, radius: float) -> np.ndarray:
        """Evenly spaced slices, which lie symmetrically in the stack as far as whole slices allow."""
        step = max(1, round(self.step * radius / stack.gap))
        return np.arange((stack.count - 1) % step // 2, stack.count, step)

    def surface(
        self,
        stack: SliceStack,
        scan: Scan,
        depths: np.ndarray,
        profiles: np.ndarray,
        points: np.ndarray,
        radius: float,
    ) -> Surface | None:
        """The surface through the landmarks' likeliest depths, or None if no landmark has a hypothesis.

        Args:
            stack: The slices of `scan`.
            scan: The volume.
            depths: Of the searched slices.
            profiles: The landmarks' logits in those.
            points: The landmarks in the slices' frame, NaN where absent.
            radius: The model's.
        """
        if not (seen := np.isfinite(profiles).any(1)).any():
            return None
        points = points[seen]
        weights = self.marginals(np.maximum(profiles[seen], self.min_logit), points, depths * stack.gap)
        found = [
            self._nearest_symmetry_plane(stack, scan, point, depth, radius)
            for point, depth in zip(points, weights @ depths, strict=True)
        ]
        return Surface(points, np.array(found), self.smoothing * radius)

    def marginals(self, profiles: np.ndarray, points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Each landmark's probability of lying in each slice, by sum-product on the points' minimum spanning tree."""
        distances, squares = np.linalg.norm(points[:, None] - points, axis=-1), np.square(offsets[:, None] - offsets)
        order, parents = _spanning_tree(distances)
        beliefs, upward = np.exp(-np.logaddexp(0, -profiles)), {}

        def send(belief: np.ndarray, child: int) -> np.ndarray:
            coupling = np.exp(-self.bending_cost * squares / (distances[child, parents[child]] ** 2 + 1e-12))
            message = coupling @ belief
            return message / message.max() + 1e-12

        for child in order[:0:-1]:
            upward[child] = send(beliefs[child], child)
            beliefs[parents[child]] *= upward[child]
        for child in order[1:]:
            beliefs[child] *= send(beliefs[parents[child]] / upward[child], child)
        return beliefs / beliefs.sum(1, keepdims=True)

    def _nearest_symmetry_plane(
        self, stack: SliceStack, scan: Scan, point: np.ndarray, depth: float, radius: float
    ) -> float:
        """The depth near `depth` about which the image around `point` is mirror symmetric, or else `depth` itself.

        Slices near the middle of a structure look alike, so the localizer alone finds that only roughly.
        """
        geometry = stack.slice_geometry
        centre, half = geometry.to_index(point), self.symmetry_width * radius / geometry.spacing
        steps = np.maximum(1, half // 8).astype(int)
        box = map(slice, *np.clip([centre - half, centre + half + 1], 0, None).astype(int), steps)
        rows = stack.pixels(scan)[:, :, *box].reshape(stack.count, -1).astype(float)
        reach, width = self.symmetry_range * radius / stack.gap, self.symmetry_depth * radius / stack.gap
        planes = np.arange(np.floor(2 * (depth - reach)), np.ceil(2 * (depth + reach)) + 1) / 2
        scores = np.array([_mirror_correlation(rows, plane, width) for plane in planes])
        best = int(scores.argmax())
        if scores[best] < self.min_symmetry or best in (0, len(planes) - 1):
            return depth
        before, peak, after = scores[best - 1 : best + 2]
        return float(planes[best] + 0.25 * (after - before) / (2 * peak - before - after))


def _mirror_correlation(rows: np.ndarray, plane: float, width: float) -> float:
    """The correlation of the slices `rows` within `width` of `plane` with their mirror image, less their mean slice.

    It is -1 if the stack ends within half of that width.
    """
    half = min(width, plane, len(rows) - 1 - plane)
    if half < max(width / 2, 1.5):
        return -1.0
    first = int(np.ceil(plane - half))
    window = rows[first : round(2 * plane) - first + 1]
    window = window - window.mean(0)
    return float((window * window[::-1]).sum() / (np.square(window).sum() + 1e-30))


def _spanning_tree(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of the minimum spanning tree with parents before children, and each one's parent."""
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    return breadth_first_order(minimum_spanning_tree(distances + 1), 0, directed=False)
