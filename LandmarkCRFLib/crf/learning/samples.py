"""The CRF's training samples: held-out views of annotated images, which the settings call `lessons`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...parallel import parallel_map
from ..evidence import Evidence
from ..field import Field, Tables
from ..solver import QUICK_NODE_LIMIT, solve


@dataclass(frozen=True, eq=False)
class Sample:
    """One view's unweighted energies, and the loss of each label."""

    tables: tuple[Tables, ...]  # at the true scale, then at wrong scales
    errors: np.ndarray  # (landmark, label), as `label_errors` gives them
    annotated: np.ndarray  # for each potential: all its members are annotated
    patient: int

    @property
    def truth(self) -> np.ndarray:
        """Each landmark's label of least error."""
        return (self.errors + self.tables[0].forbidden).argmin(1)

    def error(self, labels: np.ndarray) -> float:
        """The mean error of `labels`, from 0 to 1."""
        return float(self.errors[np.arange(len(labels)), labels].mean())


def label_errors(evidence: Evidence, points: np.ndarray, known: np.ndarray, radius: float) -> np.ndarray:
    """Eq. 7.3: each label's distance from the annotated `points` in radii, at most 1, less that of the best label.

    "Missing" is right for an absent landmark, and for one without a hypothesis within the radius. Landmarks that are
    not `known` have no error.
    """
    distances = np.nan_to_num(np.linalg.norm(evidence.positions - points[:, None], axis=-1) / radius, nan=1).clip(0, 1)
    errors = np.column_stack([distances.min(1) < 1, distances])
    return (errors - errors.min(1, keepdims=True)) * known[:, None]


def label_failures(evidence: Evidence, points: np.ndarray, known: np.ndarray, radius: float) -> np.ndarray:
    """Marks the `known` landmarks' labels that are neither within the radius nor rightly missing."""
    near = np.linalg.norm(evidence.positions - points[:, None], axis=-1) < radius
    return ~np.column_stack([np.isnan(points[:, 0]), near]) & known[:, None]


def predicted_labels(field: Field, sample: Sample) -> np.ndarray:
    """The labels of least energy at any of the sample's scales."""
    graphs = (field.graph(tables, field.weights * sample.annotated, field.missing) for tables in sample.tables)
    return min((solve(graph, QUICK_NODE_LIMIT) for graph in graphs), key=lambda solution: solution.energy).labels


def mean_error(field: Field, samples: Sequence[Sample]) -> float:
    """The mean error of the labels that `field` predicts for `samples`."""
    return float(np.mean(parallel_map(lambda sample: sample.error(predicted_labels(field, sample)), samples)))
