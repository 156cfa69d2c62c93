"""A small multilayer perceptron (MLP) on bytes, and its training by AdamW. It needs no PyTorch."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...adam import adam_update, bias_correction
from ...components import Component
from ...kernels import inlined, kernel

BATCH = 256
_LEARNING_RATE = 3e-3
_MEAN_RATE, _SQUARE_RATE = 0.1, 0.01
_WARM_UP, _COOL_DOWN = 0.03, 0.7  # shares of the steps
_MIN_DEVIATION = 4  # grey levels; an input that hardly varies is not amplified


class Layer(NamedTuple):
    """A fully connected layer."""

    weights: np.ndarray  # float32 (input, output)
    biases: np.ndarray


def stored_layers(folds: Sequence[Sequence[Layer]]) -> dict[str, np.ndarray]:
    """The layers of one MLP for each fold, stacked over the folds, under their stored names."""
    arrays = {}
    for depth, layers in enumerate(zip(*folds, strict=True)):
        arrays[f"weights-{depth}"] = np.array([layer.weights for layer in layers])
        arrays[f"biases-{depth}"] = np.array([layer.biases for layer in layers])
    return arrays


def load_layers(stored: Component, depth: int, folds: int, inputs: int, outputs: int) -> list[list[Layer]]:
    """The inverse of `stored_layers`. Raises ValueError for content that does not have these sizes."""
    stacked = []
    for number in range(depth):
        weights = stored.array(f"weights-{number}", "f", folds, inputs, outputs if number == depth - 1 else None)
        inputs = weights.shape[-1]
        stacked.append((weights, stored.array(f"biases-{number}", "f", folds, inputs)))
    if any(array.dtype != np.float32 or np.abs(array).max() > 1e6 for layer in stacked for array in layer):
        raise ValueError(f"the weights of its {stored.format} must be float32 within ±1e6")
    return [[Layer(weights[fold], biases[fold]) for weights, biases in stacked] for fold in range(folds)]


def activations(layers: Sequence[Layer], inputs: np.ndarray) -> list[np.ndarray]:
    """The float32 `inputs` (row, input) and each layer's outputs. All but the last have a ReLU."""
    values = [inputs]
    for depth, (weights, biases) in enumerate(layers, 1):
        values.append(matmul(values[-1], weights))
        _add_biases(values[-1], biases, depth < len(layers))
    return values


def gradients(layers: Sequence[Layer], values: Sequence[np.ndarray], upstream: np.ndarray) -> list[Layer]:
    """Each layer's gradient, from the loss's gradient `upstream` by the outputs and the `values` of `activations`."""
    found = []
    for depth in reversed(range(len(layers))):
        found.append(Layer(matmul(values[depth].T, upstream), upstream.sum(0)))
        if depth:
            upstream = matmul(upstream, layers[depth].weights.T.copy())
            upstream *= values[depth] > 0
    return found[::-1]


def fit_mlp(
    inputs: np.ndarray,
    rows: np.ndarray,
    widths: Sequence[int],
    initial_outputs: np.ndarray,
    loss_gradient: Callable[[np.ndarray, np.ndarray], np.ndarray],
    steps: int,
    random: np.random.Generator,
    weight_decay: float = 0.6,
) -> list[Layer]:
    """Train an MLP on standardized inputs, and fold the standardization into its first layer.

    Args:
        inputs: uint8 (row, input).
        rows: Those to train on.
        widths: Of the hidden layers.
        initial_outputs: The last layer's biases at the start.
        loss_gradient: From a batch's rows and outputs to the loss's gradient by those outputs.
        steps: The number of batches.
        random: For the initial weights and the batches.
        weight_decay: For each step, as a multiple of the learning rate.
    """
    some = inputs[random.choice(rows, 2000)].astype(np.float32)
    centres, scales = some.mean(0), 1 / (some.std(0) + _MIN_DEVIATION)
    layers = [
        Layer((random.uniform(-1, 1, shape) / np.sqrt(shape[0])).astype(np.float32), np.zeros(shape[1], np.float32))
        for shape in pairwise([inputs.shape[1], *widths, len(initial_outputs)])
    ]
    layers[-1].biases[:] = initial_outputs
    parameters = [array.ravel() for layer in layers for array in layer]
    moments = [np.zeros((2, array.size), np.float32) for array in parameters]
    for step in range(steps):
        batch = rows[random.integers(len(rows), size=BATCH)]
        values = activations(layers, _standardized(inputs, batch, centres, scales))
        derivatives = [
            array for layer in gradients(layers, values, loss_gradient(batch, values[-1])) for array in layer
        ]
        rate = _LEARNING_RATE * min(1.0, (step + 1) / steps / _WARM_UP, (1 - step / steps) / _COOL_DOWN)
        size = rate * bias_correction(step + 1, _MEAN_RATE, _SQUARE_RATE)
        for array, gradient, moment in zip(parameters, derivatives, moments, strict=True):
            _update(array, gradient.ravel(), moment, size, 1 - rate * weight_decay * (gradient.ndim == 2))
    weights = layers[0].weights * scales[:, None]
    return [Layer(weights, layers[0].biases - matmul(centres[None], weights)[0]), *layers[1:]]


@kernel(fastmath=True)
def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, in blocks of 4 x 4. As quick as BLAS, whose threads would compete with ours and change sums."""
    out = np.zeros((len(left), right.shape[1]), right.dtype)
    rows, inner = len(left) // 4 * 4, len(right) // 4 * 4
    for i in range(0, rows, 4):
        first, second, third, fourth = out[i], out[i + 1], out[i + 2], out[i + 3]
        for k in range(0, inner, 4):
            a, b, c, d = _four(left, i, k), _four(left, i + 1, k), _four(left, i + 2, k), _four(left, i + 3, k)
            ws, xs, ys, zs = right[k], right[k + 1], right[k + 2], right[k + 3]
            for j in range(len(first)):
                w, x, y, z = ws[j], xs[j], ys[j], zs[j]
                first[j] += a[0] * w + a[1] * x + a[2] * y + a[3] * z
                second[j] += b[0] * w + b[1] * x + b[2] * y + b[3] * z
                third[j] += c[0] * w + c[1] * x + c[2] * y + c[3] * z
                fourth[j] += d[0] * w + d[1] * x + d[2] * y + d[3] * z
    for i in range(len(left)):
        for k in range(inner if i < rows else 0, len(right)):
            factor, sums, terms = left[i, k], out[i], right[k]
            for j in range(len(sums)):
                sums[j] += factor * terms[j]
    return out


@inlined
def _four(matrix: np.ndarray, row: int, first: int) -> tuple[float, float, float, float]:
    return matrix[row, first], matrix[row, first + 1], matrix[row, first + 2], matrix[row, first + 3]


@kernel(fastmath=True)
def _add_biases(values: np.ndarray, biases: np.ndarray, rectified: bool) -> None:
    floor = np.float32(0 if rectified else -1e30)
    for row in range(len(values)):
        for k in range(len(biases)):
            values[row, k] = max(values[row, k] + biases[k], floor)


@kernel(fastmath=True)
def _standardized(inputs: np.ndarray, rows: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), len(centres)), np.float32)
    for row in range(len(rows)):
        source = inputs[rows[row]]
        for k in range(len(centres)):
            out[row, k] = (np.float32(source[k]) - centres[k]) * scales[k]
    return out


_adam_update = inlined(adam_update)


@kernel(fastmath=True, error_model="numpy")
def _update(values: np.ndarray, gradient: np.ndarray, moments: np.ndarray, size: float, decay: float) -> None:
    """One step of Adam in place, after multiplying `values` by `decay`."""
    step, kept, tiny, epsilon = np.float32(size), np.float32(decay), np.float32(1e-12), np.float32(1e-6)
    mean_rate, square_rate, means, squares = np.float32(_MEAN_RATE), np.float32(_SQUARE_RATE), moments[0], moments[1]
    for k in range(len(values)):
        nonzero = gradient[k] + tiny  # a dead unit's moments would else fade into denormal numbers, which are slow
        mean, square, change = _adam_update(
            nonzero, means[k], squares[k], step, mean_rate, square_rate, epsilon, np.sqrt
        )
        means[k], squares[k], values[k] = mean, square, kept * values[k] - change
