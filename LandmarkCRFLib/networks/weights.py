"""A network's weights as plain arrays, which are the same whatever device trained them."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from ..io.archive import Archive

Network = TypeVar("Network", bound=nn.Module)


def arrays_of(tensors: nn.Module | Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    named = tensors.state_dict() if isinstance(tensors, nn.Module) else tensors
    return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in named.items()}


def read_tensors(archive: Archive, group: str, like: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Finite tensors with the names, shapes and types of `like`. `open_archive` words the error for any others."""
    tensors = {}
    for name, model in like.items():
        kind, dtype = ("f", np.float32) if model.is_floating_point() else ("i", np.int64)
        with np.errstate(over="ignore"):
            array = archive.array(f"{group}/{name}", kind, *model.shape).astype(dtype)
        negative = name.endswith("running_var") and np.signbit(array).any()
        if array.shape != model.shape or negative or not np.isfinite(array).all():
            raise ValueError(f"{group}/{name} has the wrong shape or values")
        tensors[name] = torch.from_numpy(array)
    return tensors


def read_network(archive: Archive, group: str, build: Callable[[], Network]) -> Network:
    """The network is built without storage, so a header cannot claim more memory than the file's arrays fill."""
    with torch.device("meta"):
        network = build()
    network.load_state_dict(read_tensors(archive, group, network.state_dict()), assign=True)
    return network.eval()
