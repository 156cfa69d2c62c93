"""The check that torch, an optional dependency, is installed."""

from importlib.util import find_spec

from ..errors import InputError


class TorchMissingError(InputError):
    """PyTorch is needed and not installed. A front end can catch this to offer the installation."""


def require_torch(purpose: str) -> None:
    """Raise TorchMissingError, naming `purpose`, if torch is not installed. Avoids the import, which takes seconds."""
    if find_spec("torch") is None:
        raise TorchMissingError(f"{purpose} needs PyTorch; install it with: pip install 'torch>=2.2'")
