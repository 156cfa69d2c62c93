"""Reading through SimpleITK, and converting its images to grids and arrays."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ...geometry.grids import Grid
from ...limits import MAX_VOXELS
from ..files import suffix_of
from .headers import TEXT_HEADER_SUFFIXES, read_text_header
from .itk_paths import readable_by_itk

_LUMINANCE = np.array([19595, 38470, 7471], dtype=np.uint32)  # in 65536ths, as pillow weighs red, green and blue


@dataclass(frozen=True)
class OpenImage:
    """An image whose header has been read. `name` is for messages."""

    name: str
    grid: Grid
    read_pixels: Callable[[], np.ndarray]  # grey values, indexed [x, y(, z)]


def read_header(path: Path, image_io: str) -> sitk.ImageFileReader:
    """The header of `path`, as the ITK class named `image_io` reads it. For the pixels, call `read_image`.

    Raises `InputError` for a path that is not valid Unicode, and `OSError` or `RuntimeError` for an unreadable file.
    """
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    with readable_by_itk(path, header_only=True) as itk_path:
        reader.SetFileName(str(itk_path))
        reader.ReadImageInformation()
    return reader


def read_image(path: Path, image_io: str = "") -> sitk.Image:
    """Read `path` with the ITK class named `image_io`, or by default the one that its extension suggests.

    Raises as `read_header`, and `InputError` for a NRRD or MetaImage file that fails its checksum.
    """
    with readable_by_itk(path) as itk_path:
        image = sitk.ReadImage(str(itk_path), imageIO=image_io)
    if suffix_of(path) in TEXT_HEADER_SUFFIXES:
        read_text_header(path).verify(sitk.GetArrayViewFromImage(image))
    return image


def open_with_itk(path: Path, image_io: str) -> OpenImage:
    """Open `path` with the ITK class named `image_io`."""
    grid = grid_of(read_header(path, image_io), str(path))
    return OpenImage(str(path), grid, lambda: pixels_of(read_image(path, image_io), str(path)))


def grid_of(header: sitk.Image | sitk.ImageFileReader, name: str) -> Grid:
    """The grid of a SimpleITK image or header. Raises `InputError`, with `name`, if it is 4D or not usable."""
    size = header.GetSize()
    if prod(size[3:]) > 1:
        raise InputError(f"{name}: holds {prod(size[3:])} volumes; save each channel or time point as its own file")
    space = min(len(size), 3)
    axes = (np.reshape(header.GetDirection(), (len(size), len(size))) * header.GetSpacing())[:space, :space]
    return checked_grid(size[:space], np.column_stack([axes, header.GetOrigin()[:space]]), name)


def checked_grid(size: tuple[int, ...], index_to_physical: np.ndarray, name: str) -> Grid:
    """Make a grid in millimetres from a header's values, without its axes of one voxel.

    Args:
        size: The number of voxels along each axis.
        index_to_physical: The affine matrix, with a column for each axis and one for the origin.
        name: The image's name, for messages.

    Returns:
        A grid of two or three axes.

    Raises:
        InputError: If the image exceeds `MAX_VOXELS`, has fewer than two axes, or the matrix is singular or not finite.
    """
    shown = " x ".join(map(str, size))
    if prod(size) > MAX_VOXELS:
        raise InputError(f"{name}: {shown} is more than the limit of {MAX_VOXELS:,} voxels")
    kept = [axis for axis, length in enumerate(size) if length > 1]
    if len(kept) < 2 or min(size) < 1:
        raise InputError(f"{name}: {shown} pixels are no image")
    matrix = index_to_physical[:, [*kept, -1]]
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:, :-1]) < len(kept):
        raise InputError(f"{name}: the header has no usable spacing, direction or origin")
    return Grid(tuple(size[axis] for axis in kept), matrix, "mm")


class _ArrayOwner:
    """Keeps an image alive for as long as an array views its memory."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def pixels_of(image: sitk.Image, name: str) -> np.ndarray:
    """The grey values of `image`, indexed [x, y(, z)]. They may share its memory, so do not modify it afterwards.

    Colour becomes luminance. Raises `InputError`, with `name`, for complex values and for other kinds of channels.
    """
    pixels = np.asarray(_ArrayOwner(image)).squeeze()
    components = image.GetNumberOfComponentsPerPixel()
    # Two or four components of a volume are channels rather than colours with transparency.
    if pixels.dtype.kind == "c" or (components not in (1, 3) and (components > 4 or pixels.ndim > 3)):
        raise InputError(f"{name}: has {components} values a voxel; save each channel as its own file")
    return (pixels if components == 1 else _grey(pixels)).T


def _grey(colours: np.ndarray) -> np.ndarray:
    red = colours[..., 0]
    if colours.shape[-1] == 2 or all(np.array_equal(red, colours[..., other]) for other in (1, 2)):
        return np.ascontiguousarray(red)
    if colours.dtype in (np.uint8, np.uint16):
        return ((colours[..., :3] @ _LUMINANCE + 2**15) >> 16).astype(colours.dtype)
    return (colours[..., :3] @ (_LUMINANCE / 2**16)).astype(np.float32)


def cause_of(error: Exception) -> str:
    """An `error`'s message as one line, without ITK's source locations and its appended errno, which is often stale."""
    message = re.sub(r"\w+ ?\(0x[0-9a-f]+\): |\nReason: .*", "", str(error).rpartition("ERROR: ")[2])
    return " ".join(message.split())[:200]
