"""The annotated members in the training views, and the targets that they give to positions there."""

from typing import NamedTuple

import numpy as np

from ...crf.chains import Chains
from ..trees.training_views import TARGET_SIGMA, TrainingViews
from .members import Members

_OWN_ZONE = 0.6  # of a step around a member: a position in it is no other member


class Nearest(NamedTuple):
    """For each of some positions, the nearest visible member."""

    members: np.ndarray
    distances: np.ndarray  # in grid steps; very large if the view shows none
    is_certain: np.ndarray  # False where a member may lie that is not annotated


class MemberTruth:
    """The attributes from `centres` on begin with the axes (view, member), and are in grid steps."""

    def __init__(self, views: TrainingViews, chains: Chains) -> None:
        self.members = members = Members.of(chains)
        frames = list(zip(views.views, views.examples, views.visible, strict=True))
        points = np.array([view.to_grid(example.points) for view, example, _ in frames])
        self.centres = np.array(
            [view.to_grid(chains.centres(each.points)[members.variables]) for view, each, _ in frames]
        )
        is_visible = chains.half_marked(np.isfinite(views.points[..., 0]))[:, members.variables]
        known = chains.half_marked(views.known)[:, members.variables]
        self.views = views.with_points(np.where(is_visible[..., None], self.centres, np.nan), known)
        self.parts = np.where(members.landmarks[..., None] >= 0, points[:, members.landmarks], np.nan)
        steps = self.centres[:, members.neighbours] - self.centres[:, :, None]
        self.steps = np.where(members.neighbours[..., None] >= 0, steps, np.nan)  # to the one before, and to the next

        chain = np.cumsum(members.neighbours[:, 0] < 0) - 1
        each = [self.steps[:, chain == number, 1].reshape(-1, points.shape[-1]) for number in range(chain[-1] + 1)]
        lengths, means = (
            np.array([np.nanmedian(np.linalg.norm(s, axis=1)) for s in each]),
            [np.nanmean(s, 0) for s in each],
        )
        self.lengths = lengths[chain]  # (member,): its chain's usual step
        self.usual_steps = (means * (lengths / (np.linalg.norm(means, axis=1) + 1e-9))[:, None])[chain]

    def nearest(self, slots: np.ndarray, places: np.ndarray) -> Nearest:
        """For the grid positions `places` in the views `slots`."""
        members, distances = np.zeros(len(slots), int), np.full(len(slots), 1e3)
        for member, points in enumerate(self.views.points.transpose(1, 0, 2)):
            own = np.linalg.norm(places - points[slots], axis=1)
            members[own < distances] = member
            distances = np.fmin(distances, own)
        unannotated = ~self.views.known[slots].all(1)
        for member, side in self.members.ends:  # the chain may go on, within a cone
            outwards, vectors = -self.steps[slots, member, 1 - side], places - self.centres[slots, member]
            squares = np.square(outwards).sum(1) + 1e-9
            along = (vectors * outwards).sum(1) / squares
            across = np.linalg.norm(vectors - along[:, None] * outwards, axis=1) / np.sqrt(squares)
            unannotated |= (along > _OWN_ZONE) & (across < 0.3 * (1 + along))
        return Nearest(members, distances, ~unannotated | (distances < _OWN_ZONE * self.lengths[members]))

    def heatmap(self, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `addresses` whose target is certain, and the Gaussian heatmap of all members at them."""
        _, distances, is_certain = self.nearest(*self.views.buffer.locate(addresses))
        return addresses[is_certain], np.exp(-(distances[is_certain, None] ** 2) / (2 * TARGET_SIGMA**2))

    def sample_near(self, slots: np.ndarray, count: int, sigma: float, random: np.random.Generator) -> np.ndarray:
        """Up to `count` addresses from Gaussians around the members that the views `slots` show."""
        placed = np.argwhere(np.isfinite(self.views.points[slots, :, 0]))
        rows, members = random.choice(placed, count if len(placed) else 0).reshape(-1, 2).T
        return self.views.sample_near(slots[rows], self.views.points[slots[rows], members], sigma, random)
