import numpy as np
import pytest
import torch
from scipy.special import expit

from LandmarkCRFLib.appearance.neural.config import NetworkConfig
from LandmarkCRFLib.appearance.neural.heatmaps import Heatmaps, heatmap_loss
from LandmarkCRFLib.appearance.view import View


def squared_distances(shape, point):
    return ((np.moveaxis(np.indices(shape), 0, -1) - point) ** 2).sum(-1)


@pytest.mark.parametrize("shape", [(9, 12), (5, 6, 7)])
def test_the_loss_and_its_gradient_are_those_of_torchs_cross_entropy(shape):
    random = np.random.default_rng(0)
    logits = torch.tensor(random.normal(-4, 2, (2, 3, *shape)), dtype=torch.float32, requires_grad=True)
    points, known = random.uniform(-0.5, np.array(shape) - 0.5, (2, 3, len(shape))), np.ones((2, 3), bool)
    points[0, 1] = points[1, 2] = np.nan
    known[1, 2] = False
    bells = np.array([np.exp(-squared_distances(shape, p).ravel() / (2 * 0.65**2)) for p in points.reshape(6, -1)])
    targets = np.column_stack([np.nan_to_num(bells / bells.sum(1, keepdims=True)), np.isnan(bells[:, 0])])
    with_absent = torch.cat([logits.reshape(6, -1), torch.zeros(6, 1)], 1)
    each = torch.nn.functional.cross_entropy(with_absent, torch.tensor(targets), reduction="none")
    expected, loss = each[:5].sum() / 6, heatmap_loss([logits], points, known)
    assert loss.item() == pytest.approx(expected.item(), abs=0.02)  # ours cuts off the bell's far tail
    ours, theirs = (torch.autograd.grad(value, logits)[0] for value in (loss, expected))
    assert torch.allclose(ours, theirs, atol=1e-3) and not ours[1, 2].any()
    assert heatmap_loss([logits, logits], points, known).item() == pytest.approx(2 * loss.item())


@pytest.mark.parametrize("shape", [(9, 12), (5, 6, 7)])
def test_the_chance_and_mean_around_a_position_are_those_of_the_whole_weighted_heatmap(shape):
    random, dimension = np.random.default_rng(0), len(shape)
    logits, cells = (
        random.normal(-5, 1, (2, *shape)).astype(np.float32),
        random.uniform(0, np.subtract(shape, 1), (2, 4, dimension)),
    )
    view, cells[1, 3] = View(shape, np.full(dimension, 10.0), 2 * np.eye(dimension)), np.nan
    heatmaps = Heatmaps(logits, view, NetworkConfig(2, 1, 2.0, 2, 0, shape, (8,), 1, 4, 1))
    odds, means = heatmaps.around(view.to_frame(cells), 2.0)
    for landmark, rank in np.ndindex(2, 4):
        chances = np.exp(logits[landmark]) / (1 + np.exp(logits[landmark]).sum())
        weighted = chances * np.exp(-2 * (squared_distances(shape, cells[landmark, rank]) / 4) ** 2)
        mean = view.to_frame((weighted * np.indices(shape)).reshape(dimension, -1).sum(1) / weighted.sum())
        assert expit(odds[landmark, rank]) == pytest.approx(weighted.sum(), rel=1e-3, nan_ok=True)
        assert means[landmark, rank] == pytest.approx(mean, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("shape", [(12, 20), (5, 12, 20)])
def test_peaks_come_between_cells_with_their_share_of_the_chance(shape):
    peaks = np.array([[2.2, 3.3, 4.4], [1.8, 7.6, 14.1]])[:, -len(shape) :]
    bells = [np.exp(-squared_distances(shape, peak) / 0.8) for peak in peaks]
    # Chances of 0.2 and 0.6 leave 0.2 for "absent", whose logit is zero.
    logits = np.log(bells[0] / bells[0].sum() + 3 * bells[1] / bells[1].sum()).astype(np.float32)
    view = View(shape, np.full(len(shape), 10.0), 2 * np.eye(len(shape)))
    heatmaps = Heatmaps(np.array([logits, logits - 20]), view, NetworkConfig(2, 1, 2.0, 2, 0, shape, (8,), 1, 4, 1))
    positions, odds, _ = heatmaps.hypotheses(4)
    assert positions[0, :2] == pytest.approx(view.to_frame(peaks[::-1]), abs=0.1)
    assert expit(odds[0, :2, 0]) == pytest.approx([0.6, 0.2], abs=0.03)
    assert np.isnan(positions[:, 2:]).all() and np.isnan(odds[:, 2:]).all()
    assert heatmaps.chances(0).max() == pytest.approx(0.6, abs=0.03) and heatmaps.chances(1).max() < 1e-6
