import copy

import torch
from torch import nn

from LandmarkCRFLib.networks.blocks import convolution, seeded
from LandmarkCRFLib.networks.device import cpu
from LandmarkCRFLib.networks.optimizer import Optimizer


def test_weights_that_are_no_hidden_kernels_follow_torchs_adam():
    with seeded(0):
        network = cpu().place(nn.Sequential(convolution(2, 3, 8), nn.Conv2d(8, 2, 1)))
        reference = copy.deepcopy(network)
        ours, theirs = Optimizer(network), torch.optim.Adam(reference.parameters(), 0.01, (0.9, 0.99), 1e-10)
        pairs = list(zip(network.parameters(), reference.parameters(), strict=True))
        for number in range(12):
            for row, (weight, twin) in enumerate(pairs):
                weight.grad = twin.grad = None if row == 1 and number > 5 else torch.randn_like(weight)
            ours.step(0.01, number, None)
            theirs.step()
    for name, twin in reference.named_parameters():
        torch.testing.assert_close(network.get_parameter(name), twin)
        torch.testing.assert_close(ours.state[f"mean.{name}"], theirs.state[twin]["exp_avg"])
        torch.testing.assert_close(ours.state[f"square.{name}"], theirs.state[twin]["exp_avg_sq"])
