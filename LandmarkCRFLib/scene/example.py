"""The example: a real scan that comes with the extension, and the ready model for it."""

import SimpleITK as sitk
import slicer

from ..ready import READY_MODELS
from .state.records import CREDIT_ATTRIBUTE
from .volumes import Node, volumeFrom

EXAMPLE = READY_MODELS["lumbar-mr"]


def addExample() -> Node:
    """Add the scan to the scene, with its credit. It gets no storage node, which would let Slicer save over it."""
    volume = volumeFrom(sitk.ReadImage(EXAMPLE.example), slicer.mrmlScene.GenerateUniqueName("Lumbar MR example"))
    volume.SetAttribute(CREDIT_ATTRIBUTE, EXAMPLE.example_credit)
    return volume
