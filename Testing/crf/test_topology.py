import numpy as np

from LandmarkCRFLib.crf.learning.topology import corner_triples, starting_edges
from LandmarkCRFLib.geometry.procrustes import typical_distances


def test_topologies():
    shapes = np.array([[[0.0, 0], [9, 0], [1, 0], [3, 0], [np.nan, np.nan]]])
    distances, none = typical_distances(shapes), np.empty(0)
    assert len(starting_edges("full", distances, 0, none)) == 6
    assert starting_edges("chain", distances, 0, none).tolist() == [[0, 1], [1, 2], [2, 3]]
    assert starting_edges("edges", distances, 0, np.array([[3, 0], [0, 3]])).tolist() == [[0, 3]]
    assert starting_edges("nearest", distances, 2, none).tolist() == [[0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]
    tree = starting_edges("tree", distances, 0, none)
    assert tree.tolist() == [[0, 2], [1, 3], [2, 3]]
    assert corner_triples(tree, distances).tolist() == [[0, 2, 3], [1, 3, 2]]


def test_dense_landmarks_get_near_edges_and_far_ones_for_the_same_number():
    line = np.column_stack([np.arange(210.0), np.zeros(210)])
    edges = starting_edges("nearest", typical_distances(line[None]), 12, np.empty(0))
    lengths = set(np.diff(edges[edges[:, 0] == 100]).ravel())
    assert lengths >= {1, 2, 35}
    assert len(edges) <= 12 * 210
