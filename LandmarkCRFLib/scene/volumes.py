"""Volume nodes as SimpleITK images, and back.

An image is taken as it is stored, without its parent transform. Results are put under the same transform.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from numpy.typing import ArrayLike

from ..errors import InputError
from ..io.files import suffix_of
from ..io.images.pictures import PICTURE_SUFFIXES
from .jobs import Cancelled

Node = Any
Volumes = Node | Sequence[Node]
"""A volume node, or one for each channel."""

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # between RAS and LPS
_PICTURE = "LandmarkCRF.Picture"
_SOURCE, _AS_READ = "LandmarkCRF.Source", "LandmarkCRF.AsRead"


def isInScene(node: Node | None) -> bool:
    return bool(node and node.GetScene())


def requireInScene(nodes: Iterable[Node]) -> None:
    if not all(map(isInScene, nodes)):
        raise Cancelled


def channelsOf(volumes: Volumes) -> list[Node]:
    channels = list(volumes) if isinstance(volumes, Sequence) else [volumes]
    if not channels or not all(isinstance(volume, slicer.vtkMRMLVolumeNode) for volume in channels):
        raise InputError("Choose a volume node, or one for each channel")
    for volume in channels:
        if not volume.GetImageData() or not volume.GetImageData().GetNumberOfPoints():
            raise InputError(f"{volume.GetName()}: the volume is empty")
        if volume.GetTransformNodeID() != channels[0].GetTransformNodeID():
            raise InputError(f"{volume.GetName()}: not under the same transform as {channels[0].GetName()}")
    return channels


def isPicture(volume: Node) -> bool:
    """Whether the node came from PNG, JPEG, TIFF or BMP. The node remembers, because a saved scene holds it as NRRD."""
    if not isSingleSlice(volume):
        return False
    storage = volume.GetStorageNode()
    if volume.GetAttribute(_PICTURE) is None and storage and storage.GetFileName():
        volume.SetAttribute(_PICTURE, str(int(suffix_of(Path(storage.GetFileName())) in PICTURE_SUFFIXES)))
    return volume.GetAttribute(_PICTURE) == "1"


def markAsPicture(volume: Node) -> None:
    volume.SetAttribute(_PICTURE, "1")


def markAsReadFrom(volume: Node, path: Path) -> None:
    """For a volume that the worker has read. A storage node would let Slicer save over the file."""
    volume.SetAttribute(_SOURCE, str(path))
    volume.SetAttribute(_AS_READ, contentKey([volume], None))


def sourceOf(volume: Node) -> Path | None:
    """The file that the volume came from, unless it has changed since."""
    if volume.GetAttribute(_AS_READ) == contentKey([volume], None):
        return Path(volume.GetAttribute(_SOURCE))
    storage = volume.GetStorageNode()
    name = storage and not volume.GetModifiedSinceRead() and storage.GetFullNameFromFileName()
    return Path(name) if name else None


def isSingleSlice(volume: Node) -> bool:
    return bool(volume.GetImageData()) and 1 in volume.GetImageData().GetDimensions()


def indexToRas(volume: Node) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def indexToLps(volume: Node) -> np.ndarray:
    return _FLIP @ indexToRas(volume)


def mapPoint(matrix: np.ndarray, point: ArrayLike) -> list[float]:
    return (matrix[:3, :3] @ np.asarray(point, dtype=float) + matrix[:3, 3]).tolist()


def mapAll(matrix: np.ndarray, positions: Mapping[str, list[float] | None]) -> dict[str, list[float] | None]:
    return {name: position and mapPoint(matrix, position) for name, position in positions.items()}


def worldToIndex(volume: Node, world: Sequence[float]) -> list[float]:
    local = [0.0] * 3
    volume.TransformPointFromWorld(list(world), local)
    return mapPoint(np.linalg.inv(indexToRas(volume)), local)


def imageOf(volume: Node) -> sitk.Image:
    array = slicer.util.arrayFromVolume(volume)
    image = sitk.GetImageFromArray(array, isVector=array.ndim > 3)
    matrix = indexToLps(volume)
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(matrix[:3, 3].tolist())
    return image


def volumeFrom(image: sitk.Image, name: str, into: Node | None = None) -> Node:
    """A scalar volume node that holds a three-dimensional image."""
    volume = into or slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    volume.SetName(name)
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(_FLIP @ matrix))
    slicer.util.updateVolumeFromArray(volume, sitk.GetArrayViewFromImage(image))
    volume.CreateDefaultDisplayNodes()
    return volume


def packed(volumes: Sequence[Node], spacingMm: float | None) -> dict[str, Any]:
    """The volumes as the worker takes them."""
    images, first = list(map(imageOf, volumes)), volumes[0]
    return {"images": images, "name": first.GetName(), "picture": isPicture(first), "spacing_mm": spacingMm}


def contentKey(volumes: Sequence[Node], spacingMm: float | None) -> str:
    """Changes whenever the voxels or their placement do."""
    return repr([spacingMm, *((volume.GetImageData().GetMTime(), indexToRas(volume).tolist()) for volume in volumes)])
