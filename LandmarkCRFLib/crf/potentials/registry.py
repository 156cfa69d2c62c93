"""The potentials by name: the built-in ones, and those that users register."""

from importlib.metadata import entry_points
from typing import Protocol

import numpy as np

from ...errors import InputError, SettingError
from .base import Potential
from .chain import Overlap, Step
from .density import KernelDensity
from .geometric import PLANES, Angle, Distance, DistanceRatio, RelativeAngle, Vector
from .histogram import Histogram
from .in_view import InView

ENTRY_POINT_GROUP = "landmarkcrf.potentials"

BUILT_IN: dict[str, Potential] = {
    "distance": Distance(),
    "angle": Angle(),
    "vector": Vector(),
    "density": KernelDensity(),
    "histogram": Histogram(),
    "in-view": InView(),
    "step": Step(),
    "overlap": Overlap(),
    "ratio": DistanceRatio(),
    "relative-angle": RelativeAngle(),
    **{f"angle:{name}": Angle(3, axes) for name, axes in PLANES.items()},
    **{f"relative-angle:{name}": RelativeAngle(3, axes) for name, axes in PLANES.items()},
}


class UserPotential(Protocol):
    """What `register_potential` takes: any object with these three members of `Potential`."""

    @property
    def arity(self) -> int:
        """2 or 3."""

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """See `Potential.fit`."""

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """See `Potential.energy`."""


REGISTERED: dict[str, UserPotential] = {}


class Registered(Potential, frozen=True):
    """A user's potential. Only its name is stored, so it must be registered wherever the model is used."""

    FORMAT = "registered-potential"

    name: str

    @property
    def arity(self) -> int:
        """That of the user's object."""
        return _registered(self.name).arity

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """Calls the user's object."""
        return _registered(self.name).fit(points, floor)

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """Calls the user's object."""
        return _registered(self.name).energy(parameters, *points)


def register_potential(name: str, potential: UserPotential) -> None:
    """Make a potential available to the `potentials` setting, and to the models that were trained with it.

    Args:
        name: Its name in the setting. A second call with the same name replaces the first.
        potential: An object with an `arity` of 2 or 3 and the methods `fit` and `energy`; see docs/settings.md.

    Raises:
        InputError: If the name is that of a built-in potential, or the arity is another.
    """
    if name in BUILT_IN:
        raise InputError(f"{name!r} is the name of a built-in potential")
    if potential.arity not in (2, 3):
        raise InputError(f"the potential {name!r} has the arity {potential.arity}, and only 2 and 3 are supported")
    REGISTERED[name] = potential


def potential_named(name: str) -> Potential:
    """A built-in, registered or installed potential, with today's constants. Raises SettingError if there is none."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    _registered(name)
    return Registered(name)


def _registered(name: str) -> UserPotential:
    if name not in REGISTERED:
        for entry in entry_points(group=ENTRY_POINT_GROUP).select(name=name):
            register_potential(name, entry.load()())
    if name not in REGISTERED:
        known = ", ".join([*BUILT_IN, *REGISTERED])
        raise SettingError(f"there is no potential named {name!r}; the known ones are {known}")
    return REGISTERED[name]
