"""A network's weights as plain arrays, which are the same whatever device trained them."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from ..components import Component

Network = TypeVar("Network", bound=nn.Module)


def arrays_of(tensors: nn.Module | Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """C-ordered copies of named tensors, or of a network's `state_dict`, under the same names."""
    named = tensors.state_dict() if isinstance(tensors, nn.Module) else tensors
    return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in named.items()}


def read_tensors(component: Component, like: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The arrays of `component` as tensors with the names, shapes and types of `like`.

    Raises:
        KeyError: If an array is missing.
        ValueError: If one has another shape or type, is not finite, or is a negative variance.
    """
    tensors = {}
    for name, template in like.items():
        kind, dtype = ("f", np.float32) if template.is_floating_point() else ("i", np.int64)
        with np.errstate(over="ignore"):
            array = component.array(name, kind, *template.shape).astype(dtype)
        negative = name.endswith("running_var") and np.signbit(array).any()
        if array.shape != template.shape or negative or not np.isfinite(array).all():
            raise ValueError(f"the array {name} of its {component.format} has the wrong shape or values")
        tensors[name] = torch.from_numpy(array)
    return tensors


def load_network(component: Component, build: Callable[[], Network]) -> Network:
    """Build a network and give it stored weights.

    Args:
        component: Holds the weights as its own arrays, named as by `arrays_of`.
        build: Makes the network. It runs without storage, so a header cannot claim more memory than the arrays fill.

    Returns:
        The network, on the CPU and in evaluation mode.

    Raises:
        KeyError: If a weight is missing.
        ValueError: If one has the wrong shape or values.
    """
    with torch.device("meta"):
        network = build()
    network.load_state_dict(read_tensors(component, network.state_dict()), assign=True)
    return network.eval()
