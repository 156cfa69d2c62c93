"""What all logic classes share: the worker, and its installation."""

from dataclasses import dataclass
from pathlib import Path

from ..io.files import PathLike
from .jobs import Job, Request, Steps
from .packages import Build, torchMissing
from .worker import Worker, sharedWorker


@dataclass(frozen=True)
class ModelInfo:
    path: str
    digest: str
    names: tuple[str, ...]
    channels: tuple[str, ...]
    unit: str  # "mm" or "px", of the next two lengths
    radius: float
    meanError: float | None  # this and `success` are estimated on training cases that were held out
    success: float  # percent of landmarks within the radius, or rightly absent
    cases: int
    dimension: int
    localizer: str
    plan: str


def absolute(path: PathLike) -> str:
    """The worker has another working directory."""
    return str(Path(path).expanduser().absolute())


class BaseLogic:
    """Each method that computes blocks, and has a `start...` twin that returns a `Job` at once. None opens a dialog."""

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker or sharedWorker()

    def isInstalled(self, torch: bool = False) -> bool:
        """With `torch`, whether networks and segmenters can be used too."""
        packages = self.worker.packages
        return packages.current() is not None and (packages.torch is not None or not torch)

    def install(self, torch: Build | None = None) -> bool:
        """Download the worker's packages into a folder of their own, and compile. Replaces an earlier install.

        `torch` adds PyTorch's "cpu" or "cuda" build, which later installs keep. Returns whether it found a GPU.
        """
        return self.worker.run(self.worker.installSteps(torch or self.worker.packages.torch))

    def startInstall(self, torch: Build | None = None) -> Job[bool]:
        return self.worker.start(self.worker.installSteps(torch or self.worker.packages.torch))

    def describeModel(self, model: PathLike) -> ModelInfo:
        return self.worker.run(self._describeSteps(model))

    def startDescribeModel(self, model: PathLike) -> Job[ModelInfo]:
        return self.worker.start(self._describeSteps(model))

    def _describeSteps(self, model: PathLike) -> Steps[ModelInfo]:
        info = ModelInfo(**(yield Request("localizing.describe", {"model": absolute(model)})))
        if info.localizer != "trees" and not self.worker.packages.torch:
            raise torchMissing()  # one among Slicer's own packages may not suit the worker's numpy
        return info
