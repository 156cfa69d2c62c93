import math

import numpy as np
import pytest

from LandmarkCRFLib.adam import adam_update, bias_correction

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(("convert", "sqrt"), [(float, math.sqrt), (np.array, np.sqrt), (torch.tensor, torch.sqrt)])
@pytest.mark.parametrize(("betas", "epsilon"), [((0.9, 0.999), 0.0), ((0.5, 0.99), 0.0), ((0.9, 0.99), 0.1)])
def test_it_takes_the_steps_of_torchs_adam(convert, sqrt, betas, epsilon):
    reference = torch.ones((), dtype=torch.float64, requires_grad=True)
    optimizer, rates = torch.optim.Adam([reference], 0.05, betas), [1 - beta for beta in betas]
    weight, mean, square = (convert(np.float64(value)) for value in (1, 0, 0))
    for step, gradient in enumerate(np.random.default_rng(0).normal(0.3, 1, 40), 1):
        # torch adds epsilon after the bias correction, and we before it, as at the end of the paper's section 2.
        optimizer.param_groups[0]["eps"] = epsilon / math.sqrt(1 - betas[1] ** step)
        reference.grad = torch.tensor(gradient)
        optimizer.step()
        size = 0.05 * bias_correction(step, *rates)
        mean, square, change = adam_update(convert(gradient), mean, square, size, *rates, epsilon, sqrt)
        weight = weight - change
        assert float(weight) == pytest.approx(reference.item(), abs=1e-12)


def test_it_changes_no_argument():
    arguments = np.random.default_rng(0).random((3, 5))
    before = arguments.copy()
    adam_update(*arguments, 0.1, 0.1, 0.01, 1e-8, np.sqrt)
    np.testing.assert_array_equal(arguments, before)
