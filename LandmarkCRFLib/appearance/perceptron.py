"""A small fully connected network on bytes, and its training by AdamW. It needs no PyTorch."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..kernels import inlined, kernel

BATCH = 256
_RATE, _DECAY = 3e-3, 0.6
_WARM_UP, _COOL_DOWN = 0.03, 0.7  # shares of the steps
_LEAST_SPREAD = 4  # grey levels; an input that hardly varies is not amplified


class Layer(NamedTuple):
    weights: np.ndarray  # float32 (input, output)
    biases: np.ndarray


def activations(layers: Sequence[Layer], inputs: np.ndarray) -> list[np.ndarray]:
    """The float32 `inputs` (row, input) and what each layer makes of them. All but the last are rectified."""
    values = [inputs]
    for depth, (weights, biases) in enumerate(layers, 1):
        values.append(product(values[-1], weights))
        _add_biases(values[-1], biases, depth < len(layers))
    return values


def gradients(layers: Sequence[Layer], values: Sequence[np.ndarray], slopes: np.ndarray) -> list[Layer]:
    """Backpropagation of a loss's `slopes` by the outputs, through the `values` that `activations` gave."""
    found = []
    for depth in reversed(range(len(layers))):
        found.append(Layer(product(values[depth].T, slopes), slopes.sum(0)))
        if depth:
            slopes = product(slopes, layers[depth].weights.T.copy())
            slopes *= values[depth] > 0
    return found[::-1]


def fit_perceptron(
    inputs: np.ndarray,
    rows: np.ndarray,
    widths: Sequence[int],
    first_outputs: np.ndarray,
    slopes_of: Callable[[np.ndarray, np.ndarray], np.ndarray],
    steps: int,
    random: np.random.Generator,
) -> list[Layer]:
    """Learn from some `rows` of the bytes `inputs`. `slopes_of(rows, outputs)` differentiates the loss."""
    some = inputs[random.choice(rows, 2000)].astype(np.float32)
    centres, scales = some.mean(0), 1 / (some.std(0) + _LEAST_SPREAD)
    layers = [
        Layer((random.uniform(-1, 1, shape) / np.sqrt(shape[0])).astype(np.float32), np.zeros(shape[1], np.float32))
        for shape in pairwise([inputs.shape[1], *widths, len(first_outputs)])
    ]
    layers[-1].biases[:] = first_outputs
    parameters = [array.ravel() for layer in layers for array in layer]
    moments = [np.zeros((2, array.size), np.float32) for array in parameters]
    for step in range(steps):
        batch = rows[random.integers(len(rows), size=BATCH)]
        values = activations(layers, _standardized(inputs, batch, centres, scales))
        slopes = [array for layer in gradients(layers, values, slopes_of(batch, values[-1])) for array in layer]
        rate = _RATE * min(1.0, (step + 1) / steps / _WARM_UP, (1 - step / steps) / _COOL_DOWN)
        for array, slope, moment in zip(parameters, slopes, moments, strict=True):
            _adam(array, slope.ravel(), moment, step + 1, rate, _DECAY * (slope.ndim == 2))
    weights = layers[0].weights * scales[:, None]
    return [Layer(weights, layers[0].biases - product(centres[None], weights)[0]), *layers[1:]]


@kernel(fastmath=True)
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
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


@kernel(fastmath=True, error_model="numpy")
def _adam(values: np.ndarray, slopes: np.ndarray, moments: np.ndarray, step: int, rate: float, decay: float) -> None:
    size = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    kept, tiny = np.float32(1 - rate * decay), np.float32(1e-12)
    means, squares = moments[0], moments[1]
    for k in range(len(values)):
        slope = slopes[k] + tiny  # a dead unit's moments would else fade into denormal numbers, which are slow
        means[k] += np.float32(0.1) * (slope - means[k])
        squares[k] += np.float32(0.01) * (slope * slope - squares[k])
        values[k] = kept * values[k] - size * means[k] / (np.sqrt(squares[k]) + np.float32(1e-6))
