"""torch is optional, so whatever needs it asks here first."""

from importlib.util import find_spec

from ..errors import InputError


class TorchMissingError(InputError):
    """Has its own type, so that a front end can offer the installation."""


def require_torch(purpose: str) -> None:
    """Does not import it, which takes seconds."""
    if find_spec("torch") is None:
        raise TorchMissingError(f"{purpose} needs PyTorch; install it with: pip install 'torch>=2.2'")
