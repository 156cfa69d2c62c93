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
Output = TypeVar("Output")

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclass(frozen=True)
class Device:
    """A torch device and the precision to compute in."""

    name: str
    half: torch.dtype | None  # what convolutions compute in, if not float32

    @property
    def is_gpu(self) -> bool:
        """Whether it is any device but the CPU."""
        return self.name != "cpu"

    def autocast(self) -> AbstractContextManager[object]:
        """A context with automatic mixed precision, if the device uses it."""
        return nullcontext() if self.half is None else torch.autocast(self.name, self.half)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        """`array` on this device, with floating-point values as float32."""
        return torch.as_tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=self.name)

    def images(self, batch: np.ndarray) -> torch.Tensor:
        """`batch` (image, channel, *grid) on this device, in the channels-last layout, which convolves fastest."""
        return self.tensor(batch).contiguous(memory_format=_CHANNELS_LAST[batch.ndim])

    def place(self, network: Network) -> Network:
        """Move `network` to this device in place, with its kernels in the channels-last layout, and return it."""
        network.to(self.name)
        for layer in network.modules():
            if isinstance(layer, nn.modules.conv._ConvNd):
                layer.weight.data = layer.weight.data.contiguous(memory_format=_CHANNELS_LAST[layer.weight.ndim])
        return network


@cache
def cpu() -> Device:
    """The CPU. It uses bfloat16 only where that is native: several times faster there, and slower if emulated."""
    native = torch.backends.mkldnn.is_available() and get_host_cpu_features().get("avx512bf16", False)
    return Device("cpu", torch.bfloat16 if native else None)


@cache
def best_device() -> Device:
    """The first CUDA device that CUDA_VISIBLE_DEVICES allows, if PyTorch can run on it, or else the CPU."""
    if not torch.cuda.is_available():
        return cpu()
    try:
        device = Device("cuda", torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16)
        _convolve_once(device)
    except RuntimeError:  # a card that is too old or too new counts as available, and fails at its first kernel
        return cpu()
    return device


def _convolve_once(device: Device) -> None:
    ones = torch.ones(1, 8, 3, 3, device=device.name)
    with device.autocast():
        nn.functional.conv2d(ones, ones).item()


class Runner(Generic[Network]):
    """Thread-safe inference with a trained `network`, on `device` or else on `best_device()`."""

    def __init__(self, network: Network, device: Device | None = None) -> None:
        self.network, self.device = network.eval(), device or best_device()
        self._lock, self._placed = threading.Lock(), False

    def run(self, work: Callable[[Network, Device], Output]) -> Output:
        """Return `work(network, device)`, computed without gradients and in mixed precision.

        If the GPU runs out of memory, the network moves to the CPU permanently and `work` is called again.
        """
        with self._lock, torch.no_grad():
            try:
                return self._attempt(work)
            except torch.cuda.OutOfMemoryError:
                self.device, self._placed = cpu(), False
            return self._attempt(work)

    def _attempt(self, work: Callable[[Network, Device], Output]) -> Output:
        if not self._placed:
            self.device.place(self.network)
            self._placed = True
        with self.device.autocast():
            return work(self.network, self.device)
