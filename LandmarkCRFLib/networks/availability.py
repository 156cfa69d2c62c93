"""The check that torch, an optional dependency, is installed."""

from importlib.util import find_spec

from ..errors import InputError

TORCH_INSTALLATION = "pip install 'torch>=2.2'"


class TorchMissingError(InputError):
    """PyTorch is needed and not installed. A front end can catch this to offer the installation."""


def has_torch() -> bool:
    """Whether torch is installed. Avoids the import, which takes seconds."""
    return find_spec("torch") is not None


def require_torch(purpose: str) -> None:
    """Raise TorchMissingError, naming `purpose`, if torch is not installed."""
    if not has_torch():
        raise TorchMissingError(f"{purpose} needs PyTorch; install it with: {TORCH_INSTALLATION}")
