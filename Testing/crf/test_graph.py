import numpy as np
import pytest

from LandmarkCRFLib.crf.graph import FactorGraph
from Testing.crf.random_graphs import all_energies, small_graph

VALID = {"unary": np.zeros((3, 2)), "pairs": [[0, 1]], "pair_energies": np.zeros((1, 2, 2))}


def test_energy_sums_one_entry_of_each_table():
    for seed in range(30):
        graph = small_graph(seed, triples=True)
        labels = np.random.default_rng(seed).integers(graph.unary.shape[1], size=len(graph.unary))
        assert graph.energy(labels) == pytest.approx(all_energies(graph)[tuple(labels)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unary": np.zeros(3)}, "shape"),
        ({"unary": [[0, 0], [np.inf, np.inf], [0, 0]]}, "finite entry"),
        ({"unary": [[0, 0], [0, np.nan], [0, 0]]}, "NaN"),
        ({"pairs": [[0, 3]]}, "from 0 to 2"),
        ({"pairs": [[-1, 1]]}, "from 0 to 2"),
        ({"pairs": [[1, 1]]}, "different"),
        ({"pair_energies": np.zeros((1, 2, 3))}, "shapes"),
        ({"pair_energies": np.full((1, 2, 2), np.inf)}, "finite"),
        ({"triples": [[0, 1, 2]]}, "shapes"),
        ({"triples": [[0, 1, 0]], "triple_energies": np.zeros((1, 2, 2, 2))}, "different"),
    ],
)
def test_a_malformed_graph_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        FactorGraph(**VALID | change)
