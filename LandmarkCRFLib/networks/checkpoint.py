"""The saved state of an unfinished training run."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec
import numpy as np
import torch

from ..components import Component, Schema
from ..errors import CheckpointError, InputError
from ..io.archive import open_component, write_component
from ..io.files import PathLike
from .weights import arrays_of, read_tensors


class _Header(Schema, frozen=True):
    FORMAT: ClassVar[str] = "landmarkcrf-checkpoint"

    fingerprint: str
    steps: Annotated[int, msgspec.Meta(ge=0)]
    done: Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Checkpoint:
    """The checkpoint file of one training run. `open_checkpoint` makes it."""

    path: Path
    fingerprint: str  # a hash of the run's settings and data

    def write(self, state: Mapping[str, torch.Tensor], steps: int, done: float) -> None:
        """Save `state`, the steps taken and the fraction of the budget spent. Raises InputError if it cannot."""
        arrays = {f"state/{name}": array for name, array in arrays_of(state).items()}
        write_component(self.path, Component.of(_Header(self.fingerprint, steps, done), arrays))

    def restore(self, state: Mapping[str, torch.Tensor]) -> tuple[int, float]:
        """Copy the saved tensors into `state`, if the file exists.

        Returns:
            The steps taken and the fraction of the budget spent; both 0 without a file.

        Raises:
            CheckpointError: If the file is not an intact checkpoint of this run. `state` is then unchanged.
        """
        if not self.path.exists():
            return 0, 0.0
        try:
            with open_component(self.path, _Header.FORMAT) as stored:
                header = stored.config(_Header)
                if header.fingerprint != self.fingerprint:
                    raise InputError(
                        "this checkpoint is of a run with other data, settings or seed; delete it to start anew"
                    )
                saved = read_tensors(replace(stored, arrays=stored.arrays_under("state")), state)
        except InputError as error:
            raise CheckpointError(str(error)) from None
        with torch.no_grad():
            for name, tensor in state.items():
                tensor.copy_(saved[name])
        return header.steps, header.done


def open_checkpoint(path: PathLike | None, settings: object, data: Iterable[np.ndarray]) -> Checkpoint | None:
    """A run's checkpoint. Its file outlasts the run, until the trained model or segmenter has been saved.

    Args:
        path: The file, or None to train without a checkpoint.
        settings: Anything that msgspec can write as JSON. With `data`, it identifies the run.
        data: The training arrays.

    Returns:
        The checkpoint, or None without a `path`.

    Raises:
        CheckpointError: If a file at `path` is not a checkpoint of this run. The file is kept.
    """
    if path is None:
        return None
    digest = hashlib.sha256(msgspec.json.encode(settings))
    for array in data:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    checkpoint = Checkpoint(Path(path), digest.hexdigest())
    checkpoint.restore({})  # refuses a foreign file before the long work
    return checkpoint
