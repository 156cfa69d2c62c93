"""The saved state of an unfinished training run."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import torch

from ..errors import InputError
from ..io.archive import Archive, Signature, open_archive, write_archive
from ..io.files import PathLike
from .weights import arrays_of, read_tensors

_SIGNATURE = Signature("landmarkcrf-checkpoint", 1)


class _Header(Signature):
    fingerprint: str
    steps: Annotated[int, msgspec.Meta(ge=0)]
    done: Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str

    def write(self, state: Mapping[str, torch.Tensor], steps: int, done: float) -> None:
        header = _Header(_SIGNATURE.format, _SIGNATURE.version, self.fingerprint, steps, done)
        write_archive(self.path, header, {"state": arrays_of(state)})

    def restore(self, state: Mapping[str, torch.Tensor]) -> tuple[int, float]:
        """Fill `state` from the file, if there is one. Returns the steps taken and the share of the budget spent."""
        if not self.path.exists():
            return 0, 0.0
        with open_archive(self.path, _SIGNATURE) as archive:
            header, saved = self.header(archive), read_tensors(archive, "state", state)
        with torch.no_grad():
            for name, tensor in state.items():
                tensor.copy_(saved[name])
        return header.steps, header.done

    def header(self, archive: Archive) -> _Header:
        header = archive.header(_Header)
        if header.fingerprint != self.fingerprint:
            raise InputError("this checkpoint is of a run with other data, settings or seed; delete it to start anew")
        return header


@contextmanager
def checkpointing(path: PathLike | None, settings: object, data: Iterable[np.ndarray]) -> Iterator[Checkpoint | None]:
    """Refuses at once a file that is not this run's, and deletes the checkpoint if the block succeeds.

    The run is known by `settings`, which is anything that msgspec can write as JSON, and by the arrays of `data`.
    """
    if path is None:
        yield None
        return
    digest = hashlib.sha256(msgspec.json.encode(settings))
    for array in data:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    checkpoint = Checkpoint(Path(path), digest.hexdigest())
    if checkpoint.path.exists():
        with open_archive(path, _SIGNATURE) as archive:
            checkpoint.header(archive)
    yield checkpoint
    checkpoint.path.unlink(missing_ok=True)
