"""The localizers by name. Imports none of them until it is asked for, so the command and Slicer can list them."""

from importlib import import_module
from typing import Any, NamedTuple

from ..errors import SettingError
from ..networks.availability import require_torch


class Entry(NamedTuple):
    """Where a subclass of `protocol.Localizer` is defined, and whether importing it needs PyTorch."""

    module: str  # within this package
    class_name: str
    needs_torch: bool


LOCALIZERS = {  # in the order of the list in Resources/UI/Train.ui
    "trees": Entry("trees.localizer", "TreeLocalizer", needs_torch=False),
    "trees+unet": Entry("combined.localizer", "CombinedLocalizer", needs_torch=True),
    "unet": Entry("neural.localizers", "UNetLocalizer", needs_torch=True),
    "cpm": Entry("neural.localizers", "PoseMachineLocalizer", needs_torch=True),
    "joint": Entry("neural.localizers", "JointLocalizer", needs_torch=True),
}
DEFAULT_LOCALIZER = "trees"
POOLING = {  # what takes a localizer's place if the landmarks form chains
    "trees": Entry("chains.localizer", "ChainLocalizer", needs_torch=False),
    "trees+unet": Entry("combined.chains", "CombinedChainLocalizer", needs_torch=True),
}


def localizer_named(name: str, pooled: bool = False) -> Any:
    """The subclass of `protocol.Localizer` that has this name, or with `pooled` its form for chains.

    Raises:
        SettingError: If there is none.
        TorchMissingError: If it needs PyTorch, and that is not installed.
    """
    if name not in LOCALIZERS:
        raise SettingError(f"there is no localizer named {name!r}; the known ones are {', '.join(LOCALIZERS)}")
    entry = (POOLING if pooled else LOCALIZERS)[name]
    if entry.needs_torch:
        require_torch(f"the localizer {name!r}")
    return getattr(import_module(f"{__package__}.{entry.module}"), entry.class_name)
