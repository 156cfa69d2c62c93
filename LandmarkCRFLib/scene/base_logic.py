"""The base of all logic classes: the worker, its installation, and descriptions of trained files."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..appearance.registry import LOCALIZERS
from ..io.files import PathLike
from .jobs import Job, Request, Steps
from .packages import torchMissing
from .state.records import Build
from .trained_files import MODEL
from .worker import Worker, sharedWorker


@dataclass(frozen=True)
class FileInfo:
    """What describes both a model's file and a segmenter's."""

    path: str
    digest: str  # SHA-256 of the file
    names: tuple[str, ...]  # of the landmarks or structures
    channels: tuple[str, ...]
    unit: str  # "mm" or "px"
    dimension: int
    plan: str  # as TOML
    # Its card. All texts are plain, and any part may be empty.
    title: str
    cardRows: list[tuple[str, str]]  # the filled fields, as label and text
    definitions: dict[str, str]  # by landmark
    picture: bytes | None  # the reference picture, as a PNG file


@dataclass(frozen=True)
class ModelInfo(FileInfo):
    """A model's description. The accuracy is estimated on held-out training cases, and lengths are in `unit`."""

    radius: float  # how close counts as right
    meanError: float | None
    success: float  # percent of landmarks within the radius, or rightly absent
    cases: int
    localizer: str
    mmPerUnit: float | None  # 1 for "mm". For "px", the training pictures' pixel size, or None if that is not known


def needsTorch(localizer: str | None) -> bool:
    """Whether the localizer of that name has a network."""
    return localizer in LOCALIZERS and LOCALIZERS[localizer].needs_torch


def nameSet(names: Iterable[str]) -> set[str]:
    """The names as a set. A single string counts as one name."""
    return {names} if isinstance(names, str) else set(names)


class BaseLogic:
    """Base of the logic classes. None of their methods opens a dialog.

    Each method that computes blocks until it is done, and has a `start...` variant that returns a `Job` at once.
    Besides the errors that they list, these methods raise `WorkerError` if the packages are not installed or the worker
    fails, and `Cancelled` if the job is cancelled or its nodes leave the scene.

    Args:
        worker: The job queue to use. Default: the one that all logic classes share.
    """

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker or sharedWorker()

    def isInstalled(self, torch: bool = False) -> bool:
        """Whether the worker's packages are installed and up to date; with `torch`, also PyTorch."""
        packages = self.worker.packages
        return packages.current() is not None and (packages.torch is not None or not torch)

    def install(self, torch: Build | None = None) -> bool:
        """Download the worker's packages into a folder of their own. Replaces an earlier install.

        It also compiles what predicting needs. Training compiles the rest when it is first used.

        Args:
            torch: "cpu" or "cuda" adds that build of PyTorch. Default: the build of the last install, if any.

        Returns:
            Whether PyTorch has found a GPU that it can compute on.

        Raises:
            InputError: If pip fails, the folder cannot be written, or this system has no such build. The earlier
                install then stays in use.
        """
        return self.worker.run(self.worker.installSteps(torch or self.worker.packages.torch))

    def startInstall(self, torch: Build | None = None) -> Job[bool]:
        """Start `install` in the background."""
        return self.worker.start(self.worker.installSteps(torch or self.worker.packages.torch))

    def describeModel(self, model: PathLike) -> ModelInfo:
        """Load a model in the worker and describe it.

        Args:
            model: A ready model's name, or the path of a file.

        Returns:
            Its landmarks, channels, unit, plan, card and expected accuracy.

        Raises:
            InputError: If the file is not a usable model, or the model needs PyTorch and that is not installed.
        """
        return self.worker.run(self.describeSteps(model))

    def startDescribeModel(self, model: PathLike) -> Job[ModelInfo]:
        """Start `describeModel` in the background."""
        return self.worker.start(self.describeSteps(model))

    def describeSteps(self, model: PathLike) -> Steps[ModelInfo]:
        """The steps of `describeModel`, for use within another job."""
        info = ModelInfo(**(yield Request("localizing.describe", {"model": MODEL.path(model)})))
        if needsTorch(info.localizer) and not self.worker.packages.torch:
            raise torchMissing()  # one among Slicer's own packages may not suit the worker's numpy
        return info
