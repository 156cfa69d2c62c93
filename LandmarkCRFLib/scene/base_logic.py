"""What all logic classes share: the worker, and its installation."""

from dataclasses import dataclass
from pathlib import Path

from ..data.files import PathLike
from .jobs import Job, Request, Steps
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
    plan: str


def absolute(path: PathLike) -> str:
    """The worker has another working directory."""
    return str(Path(path).expanduser().absolute())


class BaseLogic:
    """Each method that computes blocks, and has a `start...` twin that returns a `Job` at once. None opens a dialog."""

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker or sharedWorker()

    def isInstalled(self) -> bool:
        return self.worker.packages.current() is not None

    def install(self) -> None:
        """Download the worker's packages into a folder of their own, and compile. Replaces an earlier install."""
        self.worker.run(self.worker.installSteps())

    def startInstall(self) -> Job[None]:
        return self.worker.start(self.worker.installSteps())

    def describeModel(self, model: PathLike) -> ModelInfo:
        return self.worker.run(self._describeSteps(model))

    def startDescribeModel(self, model: PathLike) -> Job[ModelInfo]:
        return self.worker.start(self._describeSteps(model))

    def _describeSteps(self, model: PathLike) -> Steps[ModelInfo]:
        return ModelInfo(**(yield Request("describe", {"model": absolute(model)})))
