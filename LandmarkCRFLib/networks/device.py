"""Where a network computes, and in which precision."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import nn

Network = TypeVar("Network", bound=nn.Module)
Answer = TypeVar("Answer")

_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclass(frozen=True)
class Device:
    name: str
    half: torch.dtype | None  # what convolutions compute in, if not float32

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"

    def autocast(self) -> AbstractContextManager[object]:
        return nullcontext() if self.half is None else torch.autocast(self.name, self.half)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=self.name)

    def images(self, batch: np.ndarray) -> torch.Tensor:
        """A batch (image, channel, *grid), laid out as convolutions like it best."""
        return self.tensor(batch).contiguous(memory_format=_LAYOUTS[batch.ndim])

    def place(self, network: Network) -> Network:
        network.to(self.name)
        for layer in network.modules():
            if isinstance(layer, nn.modules.conv._ConvNd):
                layer.weight.data = layer.weight.data.contiguous(memory_format=_LAYOUTS[layer.weight.ndim])
        return network


@cache
def cpu() -> Device:
    """bfloat16 is several times faster where the processor has it, and slower where it is emulated."""
    native = torch.backends.mkldnn.is_available() and get_host_cpu_features().get("avx512bf16", False)
    return Device("cpu", torch.bfloat16 if native else None)


@cache
def best_device() -> Device:
    """The first CUDA device that CUDA_VISIBLE_DEVICES leaves, or else the CPU."""
    if not torch.cuda.is_available():
        return cpu()
    return Device("cuda", torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16)


class Runner(Generic[Network]):
    """Runs a trained network from any thread, and moves it to the CPU for good if the GPU's memory runs out."""

    def __init__(self, network: Network, device: Device | None = None) -> None:
        self.network, self.device = network.eval(), device or best_device()
        self._lock, self._placed = threading.Lock(), False

    def run(self, work: Callable[[Network, Device], Answer]) -> Answer:
        with self._lock, torch.no_grad():
            try:
                return self._attempt(work)
            except torch.cuda.OutOfMemoryError:
                self.device, self._placed = cpu(), False
            return self._attempt(work)

    def _attempt(self, work: Callable[[Network, Device], Answer]) -> Answer:
        if not self._placed:
            self.device.place(self.network)
            self._placed = True
        with self.device.autocast():
            return work(self.network, self.device)
