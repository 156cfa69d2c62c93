"""Converting between volume nodes and SimpleITK images, and between their coordinates.

An image is taken as it is stored, without its parent transform. Results are put under the same transform.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry.grids import Grid
from ..io.files import suffix_of
from ..io.images.dicom import is_dicom
from ..io.images.pictures import PICTURE_SUFFIXES
from ..io.images.reader import open_image
from .jobs import Cancelled
from .state.records import DicomSpacing, Placement, SourceFile, VolumeRecord
from .state.storage import readRecord, writeRecord

Node = Any
Volumes = Node | Sequence[Node]
"""A volume node, or one for each channel."""

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # between RAS and LPS


def isInScene(node: Node | None) -> bool:
    """Whether `node` is a node that has not been removed from the scene."""
    return bool(node and node.GetScene())


def requireInScene(nodes: Iterable[Node]) -> None:
    """Raise `Cancelled` if any of the nodes has left the scene."""
    if not all(map(isInScene, nodes)):
        raise Cancelled


def latest(nodes: Iterable[Node]) -> Node | None:
    """The last of the nodes, or None if there are none."""
    return [None, *nodes][-1]


def channelsOf(volumes: Volumes) -> list[Node]:
    """The volume nodes as a list. Raises `InputError` unless all are non-empty volumes under one transform."""
    channels = list(volumes) if isinstance(volumes, Sequence) else [volumes]
    if not channels or not all(isinstance(volume, slicer.vtkMRMLVolumeNode) for volume in channels):
        raise InputError("Choose a volume node, or one for each channel")
    for volume in channels:
        if not volume.GetImageData() or not volume.GetImageData().GetNumberOfPoints():
            raise InputError(f"{volume.GetName()}: the volume is empty")
        if volume.GetTransformNodeID() != channels[0].GetTransformNodeID():
            raise InputError(f"{volume.GetName()}: not under the same transform as {channels[0].GetName()}")
    return channels


def originOf(volume: Node) -> VolumeRecord:
    """The volume's record, or an empty one. Raises `RecordError` if it cannot be read."""
    return readRecord(volume, VolumeRecord) or VolumeRecord()


def isPicture(volume: Node) -> bool:
    """Whether the volume came from a picture format, or from a DICOM file without a pixel size.

    Records the answer, since a saved scene holds the volume as NRRD.
    """
    if not isSingleSlice(volume):
        return False
    origin, storage = originOf(volume), volume.GetStorageNode()
    if origin.picture is None and (grid := _dicomGrid(volume)):
        writeRecord(volume, origin := replace(origin, picture=grid.unit == "px"))
    elif origin.picture is None and storage and storage.GetFileName():
        origin.picture = suffix_of(Path(storage.GetFileName())) in PICTURE_SUFFIXES
        writeRecord(volume, origin)
    return bool(origin.picture)


def stretchOf(volume: Node) -> tuple[float, ...] | None:
    """The `Grid.stretch` of the DICOM file that the volume came from. It is recorded, as in `isPicture`."""
    origin = originOf(volume)
    if origin.dicom is None and (grid := _dicomGrid(volume)):
        origin.dicom = DicomSpacing(list(volume.GetSpacing()), list(grid.stretch or ()))
        writeRecord(volume, origin)
    isAsRead = origin.dicom and np.allclose(origin.dicom.shown, volume.GetSpacing())
    return tuple(origin.dicom.stretch) or None if origin.dicom and isAsRead else None


def dicomFieldsOf(volume: Node) -> dict[str, Any]:
    """The fields of `Grid` that only the volume's DICOM file can tell."""
    return {"stretch": stretchOf(volume), "is_dicom": originOf(volume).dicom is not None}


def _dicomGrid(volume: Node) -> Grid | None:
    """The grid of the one DICOM file that the volume came from, unless the node has another size or spacing."""
    path, instances = sourceOf(volume), (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    if len(instances) == 1 and not path:  # the DICOM browser gives a volume no storage node
        path = Path(slicer.dicomDatabase.fileForInstance(instances[0]))
    try:
        grid = open_image(path).grid if path and volume.GetImageData() and is_dicom(path) else None
    except InputError:
        return None  # Slicer could read it, so its node is all that there is to go by
    if grid is None:
        return None
    size = np.array(volume.GetImageData().GetDimensions())
    spacing = np.linalg.norm(grid.index_to_physical[:, :-1], axis=0)
    isSame = tuple(size[size > 1]) == grid.size and np.allclose(np.compress(size > 1, volume.GetSpacing()), spacing)
    return grid if isSame else None


def markAsReadFrom(volume: Node, path: Path, picture: bool) -> None:
    """Record the file from which the worker has read the volume. A storage node would let Slicer save over it."""
    source = SourceFile(str(path), contentKey([volume], None))
    writeRecord(volume, replace(originOf(volume), source=source, picture=picture or None))


def sourceOf(volume: Node) -> Path | None:
    """The file that the volume came from; None if there is none, or if the volume has changed since."""
    if (source := originOf(volume).source) and source.contentKey == contentKey([volume], None):
        return Path(source.path)
    storage = volume.GetStorageNode()
    name = storage and not volume.GetModifiedSinceRead() and storage.GetFullNameFromFileName()
    return Path(name) if name else None


def isSingleSlice(volume: Node) -> bool:
    """Whether the volume has an axis of length 1."""
    return bool(volume.GetImageData()) and 1 in volume.GetImageData().GetDimensions()


def thinAxisOf(volume: Node) -> int:
    """The IJK axis along which the volume is thinnest."""
    return int(np.argmin(np.multiply(volume.GetSpacing(), volume.GetImageData().GetDimensions())))


def indexToRas(volume: Node) -> np.ndarray:
    """The volume's 4 x 4 IJK-to-RAS matrix, without its parent transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def hasPlacement(volume: Node, placement: Placement) -> bool:
    """Whether the volume's IJK-to-RAS matrix is still the recorded one. True if none is recorded yet."""
    return not placement or np.allclose(indexToRas(volume), placement, atol=1e-5)


def indexToLps(volume: Node) -> np.ndarray:
    """The volume's 4 x 4 IJK-to-LPS matrix, without its parent transform."""
    return _FLIP @ indexToRas(volume)


def mapPoint(matrix: np.ndarray, point: ArrayLike) -> list[float]:
    """Apply a 4 x 4 affine matrix to a point."""
    return (matrix[:3, :3] @ np.asarray(point, dtype=float) + matrix[:3, 3]).tolist()


def mapAll(matrix: np.ndarray, positions: Mapping[str, list[float] | None]) -> dict[str, list[float] | None]:
    """Apply a 4 x 4 affine matrix to named positions. None stays None."""
    return {name: position and mapPoint(matrix, position) for name, position in positions.items()}


def worldToIndex(volume: Node, world: Sequence[float]) -> list[float]:
    """A world RAS position in the volume's IJK coordinates."""
    local = [0.0] * 3
    volume.TransformPointFromWorld(list(world), local)
    return mapPoint(np.linalg.inv(indexToRas(volume)), local)


def imageOf(volume: Node) -> sitk.Image:
    """A copy of the volume as a three-dimensional image in LPS."""
    array = slicer.util.arrayFromVolume(volume)
    image = sitk.GetImageFromArray(array, isVector=array.ndim > 3)
    matrix = indexToLps(volume)
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(matrix[:3, 3].tolist())
    return image


def measuredImageOf(volume: Node) -> sitk.Image:
    """`imageOf`, with the spacing that its DICOM file states where Slicer shows another."""
    image, stretch = imageOf(volume), np.ones(3)
    stretch[np.array(image.GetSize()) > 1] = stretchOf(volume) or 1
    image.SetSpacing((np.abs(stretch) * image.GetSpacing()).tolist())
    image.SetDirection((np.reshape(image.GetDirection(), (3, 3)) * np.sign(stretch)).ravel().tolist())
    return image


def volumeFrom(image: sitk.Image, name: str, into: Node | None = None) -> Node:
    """A scalar volume node with a copy of a three-dimensional image: `into`, or else a new one."""
    volume = into or slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    volume.SetName(name)
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(_FLIP @ matrix))
    slicer.util.updateVolumeFromArray(volume, sitk.GetArrayViewFromImage(image))
    volume.CreateDefaultDisplayNodes()
    return volume


def imagePayload(volumes: Sequence[Node], spacingMm: float | None) -> dict[str, Any]:
    """The volumes as keyword arguments of the worker's `scan_of`."""
    images, first = list(map(imageOf, volumes)), volumes[0]
    origin = {"name": first.GetName(), "picture": isPicture(first), "dicom": dicomFieldsOf(first)}
    return {"images": images, "spacing_mm": spacingMm, **origin}


def contentKey(volumes: Sequence[Node], spacingMm: float | None) -> str:
    """A cache key that changes whenever the voxels, their placement or `spacingMm` do."""
    return repr([spacingMm, *((volume.GetImageData().GetMTime(), indexToRas(volume).tolist()) for volume in volumes)])
