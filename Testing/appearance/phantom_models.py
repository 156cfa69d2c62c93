"""Quick settings for each localizer on phantoms of four discs. Steps stand in for the clock, so results repeat."""

import math

import numpy as np

from LandmarkCRFLib.appearance.registry import LOCALIZERS
from LandmarkCRFLib.data.phantoms import spine_phantom

SPACINGS = {2: 3.0, 3: 4.5}


def settings_for(localizer, dimension=2, steps=80, **network):
    if not LOCALIZERS[localizer].needs_torch:
        return {"localizer": localizer, "effort": 0.2}
    network = {"steps": steps, "widths": (16, 24, 32) if localizer.endswith("unet") else (16, 24)} | network
    return {"localizer": localizer, "effort": 0.1, "spacing": SPACINGS[dimension], "network": network}


def near(one, other, radius=4):
    return one is other if one is None or other is None else math.dist(one, other) < radius


def success(model):
    """The share of new phantoms' landmarks that are right, and how many were rightly absent."""
    right, absent = [], 0
    for seed in range(100, 110):
        image, truth = spine_phantom(seed, model.dimension, landmarks=4)
        for name, found in model.predict(image).positions.items():
            absent += found is truth[name] is None
            right.append(near(found, truth[name]))
    return np.mean(right), absent
