"""Adam's update rule (Kingma and Ba, 2015), in plain arithmetic that serves scalars, numpy arrays and torch tensors."""

from collections.abc import Callable
from typing import Any


def bias_correction(step: int, mean_rate: float, square_rate: float) -> float:
    """The factor on the learning rate that corrects for moments that start at zero. The first step is 1."""
    return float((1 - (1 - square_rate) ** step) ** 0.5 / (1 - (1 - mean_rate) ** step))


def adam_update(
    gradient: Any,
    mean: Any,
    square: Any,
    size: Any,
    mean_rate: Any,
    square_rate: Any,
    epsilon: Any,
    sqrt: Callable[[Any], Any],
) -> tuple[Any, Any, Any]:
    """One step of Adam. Changes no argument.

    Args:
        gradient: Of the loss.
        mean: The running mean of the gradient.
        square: The running mean of its square.
        size: The learning rate times `bias_correction`.
        mean_rate: 1 - beta_1.
        square_rate: 1 - beta_2.
        epsilon: Added to the denominator.
        sqrt: The square root of the library that the values belong to.

    Returns:
        The new `mean`, the new `square`, and the amount to subtract from the parameters.
    """
    mean = mean + mean_rate * (gradient - mean)
    square = square + square_rate * (gradient * gradient - square)
    return mean, square, size * mean / (sqrt(square) + epsilon)
