import numpy as np
import pytest
import pytoulbar2

from LandmarkCRFLib.crf.graph import FactorGraph
from LandmarkCRFLib.crf.uai import to_uai
from Testing.crf.random_graphs import all_energies, random_graph


@pytest.mark.parametrize("scale", [1, 10_000])
@pytest.mark.parametrize("seed", range(5))
def test_toulbar2_finds_the_optimum_in_the_file(tmp_path, seed, scale):
    plain = random_graph(np.random.default_rng(seed), 6, 4, 0.6, triple_count=seed % 3)
    graph = FactorGraph(
        scale * plain.unary, plain.pairs, scale * plain.pair_energies, plain.triples, scale * plain.triple_energies
    )
    path = tmp_path / "graph.uai"
    path.write_text(to_uai(graph))
    problem = pytoulbar2.CFN(resolution=6)
    problem.Read(str(path))
    energies = all_energies(graph)
    assert energies[tuple(problem.Solve()[0])] == energies.min()


def test_tables_hold_relative_probabilities_with_the_last_variable_fastest():
    graph = FactorGraph([[5, np.inf], [1, 1]], [[0, 1]], -np.log([[[1, 0.5], [0.25, 0.125]]]))
    kind, *numbers = to_uai(graph).split()
    header, tables = [2, 2, 2, 3, 1, 0, 1, 1, 2, 0, 1], [2, 1, 0, 2, 1, 1, 4, 1, 0.5, 0.25, 0.125]
    assert kind == "MARKOV"
    assert list(map(float, numbers)) == pytest.approx(header + tables)
