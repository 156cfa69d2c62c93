import itertools

import numpy as np
import pytest
import torch

from LandmarkCRFLib.appearance.examples import Example
from LandmarkCRFLib.appearance.neural.batches import Batch
from LandmarkCRFLib.appearance.neural.config import NetworkConfig
from LandmarkCRFLib.appearance.neural.joint_loss import Energies, JointObjective, rival_loss

EDGES = np.array([[0, 1], [1, 2]])


def objective_for(dimension):
    random = np.random.default_rng(0)
    shapes = np.outer([4, 10, 17], np.ones(dimension)) + random.normal(0, 0.5, (6, 3, dimension))
    examples = [Example(None, points, np.ones(3, bool), k, 0) for k, points in enumerate(shapes)]
    return JointObjective(
        examples, NetworkConfig(3, 1, 1.0, 2, 0, (22,) * dimension, (8,), 1, 4, 4), 2.0, False
    ), examples


@pytest.mark.parametrize("seed", range(4))
def test_the_loss_is_eq_a3_over_the_ten_best_rivals_by_brute_force(seed):
    random = np.random.default_rng(seed)
    unary, pairs, weights = random.normal(size=(3, 5)), random.normal(size=(2, 5, 5)), random.uniform(0.5, 2, 5)
    wrong = np.pad(random.random((3, 3)) < 0.8, [(0, 0), (2, 0)])

    def each(labels):
        return np.array([*unary[range(3), labels], pairs[0, labels[0], labels[1]], pairs[1, labels[1], labels[2]]])

    states = list(itertools.product(*([1, *np.flatnonzero(row)] for row in wrong)))[1:]
    losses = []
    for rival in sorted(states, key=lambda labels: each(labels) @ weights)[:10]:
        a, b, c = (label != 1 for label in rival)
        astray = np.array([a, b, c, a or b, b or c])
        state = max(0, astray.sum() + (each((1, 1, 1)) - each(rival)) @ weights)
        losses.append(state + (1 + each((0, 0, 0)) - each(rival)).clip(0)[astray].sum())
    unary32, pairs32, weights32 = (torch.tensor(array, dtype=torch.float32) for array in (unary, pairs, weights))
    assert rival_loss(Energies(unary32, pairs32, EDGES, wrong), weights32).item() == pytest.approx(
        np.mean(losses), 1e-4
    )


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_crf_gets_the_histograms_that_were_trained(dimension):
    objective, _ = objective_for(dimension)
    random = np.random.default_rng(1)
    with torch.no_grad():
        objective.bins.copy_(torch.tensor(random.normal(size=objective.bins.shape)))
    vectors = random.uniform(0, 13, (2, 40, dimension)).astype("f4")
    trained = objective.pair_energies(np.arange(2), torch.tensor(vectors)).detach().numpy()
    (terms,) = objective.terms()
    ends = vectors.transpose(2, 0, 1)
    used = terms.potential.energy(terms.parameters[..., None], 0 * ends, ends)
    assert terms.cliques.tolist() == EDGES.tolist()
    assert np.ptp(trained - used, axis=1).max() < 1e-3 and np.ptp(used) > 3


@pytest.mark.parametrize("absent", [[], [1], [0, 1, 2]])
def test_one_loss_reaches_the_network_the_histograms_and_the_weights(absent):
    objective, examples = objective_for(2)
    logits = torch.randn(1, 3, 22, 22, generator=torch.Generator().manual_seed(0)).requires_grad_()
    points = examples[0].points.copy()
    points[absent] = np.nan
    objective([logits], Batch(examples[:1], None, points[None], np.ones((1, 3), bool)), 1.0).backward()
    assert logits.grad.isfinite().all() and logits.grad.flatten(2).any(2).all()
    taught = [weight.grad is not None and bool(weight.grad.any()) for weight in (objective.bins, objective.log_weights)]
    assert taught == [not absent, len(absent) < 3]
