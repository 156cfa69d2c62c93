"""The members of all chains, numbered through as the pooled models see them."""

from dataclasses import dataclass

import numpy as np

from ...crf.chains import Chains


@dataclass(frozen=True)
class Members:
    """Each array has one row a member, chain after chain."""

    variables: np.ndarray
    landmarks: np.ndarray  # (member, part), and -1 beyond a member's own parts
    neighbours: np.ndarray  # (member, 2): the one before and the next, and -1 at a chain's end

    @classmethod
    def of(cls, chains: Chains) -> "Members":
        """Those of `chains`."""
        lengths, parts = np.array([chain.shape for chain in chains.landmarks]).T
        padded = [np.pad(c, ((0, 0), (0, parts.max() - c.shape[1])), constant_values=-1) for c in chains.landmarks]
        neighbours = np.arange(lengths.sum())[:, None] + [-1, 1]
        neighbours[lengths.cumsum() - lengths, 0] = neighbours[lengths.cumsum() - 1, 1] = -1
        return cls(np.concatenate(chains.runs)[:, 0], np.concatenate(padded), neighbours)

    def __len__(self) -> int:
        return len(self.variables)

    @property
    def parts(self) -> int:
        """The largest number of landmarks in a member."""
        return self.landmarks.shape[1]

    @property
    def ends(self) -> np.ndarray:
        """The member (end, 2) at each end of a chain, and 0 or 1 for the side on which it has no neighbour."""
        return np.argwhere(self.neighbours < 0)
