import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation
from sklearn.neighbors import KernelDensity

from LandmarkCRFLib.crf.potentials import POTENTIALS, potential_named, register_potential
from LandmarkCRFLib.crf.topology import corner_triples, starting_edges
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.geometry.procrustes import mean_shape, pose_of, typical_distances

BUILT_IN = [name for name, potential in POTENTIALS.items() if type(potential).__module__.endswith(".potentials")]
MEAN = np.array([[0.0, 0, 0], [30, 20, 25], [70, -10, 45]])


def cases(count, dimension, noise=3.0, seed=0):
    """(member, axis, clique, case)"""
    return MEAN[:, :dimension, None, None] + noise * np.random.default_rng(seed).normal(size=(3, dimension, 1, count))


def energies(name, training, points, floor=1e-3):
    potential = potential_named(name)
    return potential.energy(potential.fit(training[: potential.arity], floor)[..., None], *points[: potential.arity])[0]


@pytest.mark.parametrize("name", BUILT_IN)
def test_contract(name):
    dimension = 3 if ":" in name else 2
    training, usual, odd = cases(40, dimension), cases(50, dimension, seed=1), cases(50, dimension, 25, seed=2)
    fitting = energies(name, training, usual)
    assert (fitting >= 0).all()
    assert np.median(fitting) < 2 < np.median(energies(name, training, odd))
    assert energies(name, training, usual + 500) == pytest.approx(fitting, abs=1e-6)
    with_gaps = np.concatenate([training, np.full_like(training, np.nan)], -1)
    assert energies(name, with_gaps, usual) == pytest.approx(fitting)
    for degenerate in (training[..., :1], cases(5, dimension, 0), np.zeros_like(training)):
        assert np.isfinite(energies(name, degenerate, np.concatenate([odd, 0 * odd], -1), floor=1)).all()


def test_densities_agree_with_scipy():
    training, points = cases(20000, 2), cases(30, 2, seed=1)
    seen, new = ((some[1] - some[0])[:, 0] for some in (training, points))
    lengths, angles = np.hypot(*seen), np.arctan2(*seen[::-1])
    normal = stats.norm(lengths.mean(), lengths.std())
    gaussian = stats.multivariate_normal(seen.mean(1), np.cov(seen))
    kappa, centre, _ = stats.vonmises.fit(angles, fscale=1)
    circular = stats.vonmises(kappa, centre)
    for name, expected in {
        "distance": normal.logpdf(normal.mean()) - normal.logpdf(np.hypot(*new)),
        "vector": gaussian.logpdf(gaussian.mean) - gaussian.logpdf(new.T),
        "angle": circular.logpdf(centre) - circular.logpdf(np.arctan2(*new[::-1])),
    }.items():
        assert energies(name, training, points) == pytest.approx(expected, rel=0.02, abs=1e-3), name


def test_kernel_density_agrees_with_scikit_learn_and_sees_two_modes():
    training = cases(24, 2, 1)
    training[1, 0, 0, ::2] += 60
    parameters = potential_named("density").fit(training[:2], 1)[:, 0]
    whitening = np.sqrt(2) * np.array([[parameters[48], 0], parameters[49:51]])
    points = cases(30, 2, 4, seed=1)
    seen, new = ((some[1] - some[0])[:, 0].T @ whitening.T for some in (training, points))
    oracle = KernelDensity().fit(seen)
    expected = np.maximum(oracle.score_samples(seen).max() - oracle.score_samples(new), 0)
    assert energies("density", training, points, 1) == pytest.approx(expected, abs=1e-6)
    between = cases(1, 2, 0)
    between[1, 0] += 30
    assert energies("density", training, between, 1) > 0.2 > energies("vector", training, between, 1)


@pytest.mark.parametrize("name", ["ratio", "relative-angle"])
def test_ternary_potentials_ignore_rotation_and_scale(name):
    training, points = cases(30, 2), cases(10, 2, seed=1)
    moved = 2.5 * np.einsum("ab,mbck->mack", Rotation.from_euler("z", 2).as_matrix()[:2, :2], points)
    assert energies(name, training, moved) == pytest.approx(energies(name, training, points), abs=1e-6)


def test_names_are_guarded():
    with pytest.raises(InputError, match="no potential named 'nonsense'"):
        potential_named("nonsense")
    for name in ("vector", "histogram", "angle:axial", "in-view"):
        with pytest.raises(InputError, match="built-in"):
            register_potential(name, POTENTIALS["distance"])


def test_poses_are_recovered_despite_gaps():
    random = np.random.default_rng(0)
    shape, turns, sizes = random.normal(size=(9, 3)), Rotation.random(12, random_state=1), random.uniform(0.5, 2, 12)
    shapes = np.array(
        [size * turn.apply(shape) + random.normal(size=3) for turn, size in zip(turns, sizes, strict=True)]
    )
    shapes[np.arange(12), np.arange(12) % 9] = np.nan
    mean, poses = mean_shape(shapes)
    relative = pose_of(mean, shape)
    for pose, turn, size in zip(poses, turns, sizes, strict=True):
        assert pose.rotation @ relative.rotation == pytest.approx(turn.as_matrix(), abs=1e-3)
        assert pose.scale * relative.scale == pytest.approx(size, rel=1e-3)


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
