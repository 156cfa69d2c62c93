"""Reading label maps and Slicer's .seg.nrrd onto an image's grid, and writing the latter."""

import colorsys
import re
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path

import numpy as np
import PIL.Image
import SimpleITK as sitk

from ...errors import InputError
from ...geometry.grids import Geometry
from ...geometry.mask_resampling import covers_same_extent, image_to_mask_index, resample_mask
from ...geometry.masks import Mask, label_layers
from ...limits import MAX_LANDMARKS, MAX_VOXELS
from ...names import has_control_character, name_key
from ..files import SEGMENTATION_SUFFIXES, PathLike, suffix_of
from ..images.itk import read_header, read_image
from ..images.pictures import PICTURE_SUFFIXES, verify_picture
from ..images.reader import open_image, reporting_image_errors
from ..images.writer import write_image
from ..tables import read_table

_LARGEST_VALUE = 2**20
_SEGMENT_ID = re.compile(r"(Segment[0-9]+)_ID")


def read_label_names(path: Path) -> dict[int, str]:
    """Read `labels.csv` into structure names by label value. The value 0 is the background, whatever its name.

    Raises `InputError` for an invalid row, or a value with two names.
    """
    table = read_table(path, lambda columns: {"value", "name"} <= set(columns), "value, name")
    names: dict[int, str] = {}
    values = table.numbers([table.columns.index("value")])
    for line, (value,), name in zip(table.lines, values, table.texts(table.index("name")), strict=True):
        if value is None or not 0 <= value <= _LARGEST_VALUE or value % 1 or not name:
            raise InputError(f"{path}, line {line}: needs a whole number from 0 to {_LARGEST_VALUE} and a name")
        if names.setdefault(int(value), name) != name:
            raise InputError(f"{path}, line {line}: the value {value:g} has two names")
    return {value: name for value, name in names.items() if value}


def read_masks(path: PathLike, geometry: Geometry, names: Mapping[int, str] | None = None) -> dict[str, Mask]:
    """Read a .seg.nrrd or a label map, and resample its structures to their image's grid by physical position.

    Args:
        path: The file.
        geometry: The image's geometry.
        names: The names of a label map's values. Values that it leaves out are background. By default each value is its
            own name.

    Returns:
        The masks by name, without those that lie outside the image.

    Raises:
        InputError: If the file cannot be read, is no label map, does not fit the image, or has an invalid or repeated
            name.
    """
    path = Path(path)
    with reporting_image_errors(path):
        is_segmentation = suffix_of(path) in SEGMENTATION_SUFFIXES
        found, to_mask = (
            _read_segmentation(path, geometry) if is_segmentation else _read_label_map(path, geometry, names)
        )
    masks: dict[str, Mask | None] = {}
    keys = set()
    for written, mask in found:
        name = " ".join(written.split())
        if not name or has_control_character(name):
            raise InputError(f"{path}: {name!r} cannot be the name of a structure")
        if name_key(name) in keys:
            raise InputError(f"{path}: two structures are called {name!r}")
        keys.add(name_key(name))
        masks[name] = resample_mask(mask, to_mask, geometry.size)
    if masks and not any(masks.values()):
        raise InputError(f"{path}: every structure lies outside the image; is it for another one?")
    return {name: mask for name, mask in masks.items() if mask}


def write_masks(masks: Mapping[str, Mask], geometry: Geometry, path: Path, shown: str | None = None) -> None:
    """Write a .seg.nrrd on an image's grid. Call it within `atomic_write`.

    Args:
        masks: The structures by name. Overlapping ones go into separate layers.
        geometry: The image's geometry.
        path: The file to write.
        shown: The path to name in messages, if `path` is temporary.

    Raises:
        InputError: If `path` does not end in .seg.nrrd.
        OSError: If the file cannot be written.
    """
    if suffix_of(path) != ".seg.nrrd":
        raise InputError(f"{shown or path}: the name of a segmentation must end in .seg.nrrd")
    layers, places = label_layers(masks, geometry.size)
    images = [geometry.image_of(layer, geometry.affine) for layer in layers]
    images = [image if image.GetDimension() == 3 else sitk.JoinSeries([image]) for image in images]
    image = images[0] if len(images) == 1 else sitk.Compose(images)
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for number, (name, mask) in enumerate(masks.items()):
        extent = [end for side in mask.box for end in (side.start, side.stop - 1)] + [0, 0]
        segment = {
            "ID": f"Segment_{number + 1}",
            "Name": name,
            "NameAutoGenerated": 0,
            "Color": " ".join(f"{share:.3f}" for share in segment_colour(number)),
            "ColorAutoGenerated": 0,
            "LabelValue": number + 1,
            "Layer": places[name],
            "Extent": " ".join(map(str, extent[:6])),
            "Tags": "",
        }
        fields |= {f"Segment{number}_{key}": str(value) for key, value in segment.items()}
    for key, value in fields.items():
        image.SetMetaData(key, value)
    write_image(image, path)


def segment_colour(number: int) -> tuple[float, float, float]:
    """The RGB colour, from 0 to 1, of the segment with this `number`. Golden-ratio steps separate the hues."""
    return colorsys.hsv_to_rgb(0.618034 * number % 1, 0.65, 0.95)


def _read_segmentation(path: Path, geometry: Geometry) -> tuple[list[tuple[str, Mask]], np.ndarray]:
    """The segments on the file's own grid, and the matrix from the image's index to the file's."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    header = read_header(path, "NrrdImageIO")
    fields = {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()}
    size, layer_count = header.GetSize(), header.GetNumberOfComponents()
    if len(size) != 3 or prod(size) * layer_count > MAX_VOXELS:
        raise InputError(f"{path}: a segmentation needs three axes and at most {MAX_VOXELS:,} voxels in all layers")
    segments = sorted((match[1] for key in fields if (match := _SEGMENT_ID.fullmatch(key))), key=lambda s: int(s[7:]))
    layers = sitk.GetArrayFromImage(read_image(path, "NrrdImageIO")).reshape(*size[::-1], layer_count).T
    if not segments and layers.any():
        raise InputError(f"{path}: names no segments; if it is a label map, end its name in .nrrd alone")
    parts = [dict(split_labels(layer, path)) for layer in layers]
    found = []
    for number, segment in enumerate(segments):
        # Before Slicer 4.11, each segment was a layer of ones.
        layer, value = int(fields.get(f"{segment}_Layer", number)), int(fields.get(f"{segment}_LabelValue", 1))
        if not 0 <= layer < layer_count and layers.any():
            raise InputError(f"{path}: {segment} is in layer {layer}, which the file does not have")
        if layer in range(layer_count) and value in parts[layer]:
            found.append((fields.get(f"{segment}_Name", fields[f"{segment}_ID"]), parts[layer][value]))
    axes = np.reshape(header.GetDirection(), (3, 3)) * header.GetSpacing()
    return found, image_to_mask_index(geometry, np.column_stack([axes, header.GetOrigin()]))


def _read_label_map(
    path: Path, geometry: Geometry, names: Mapping[int, str] | None
) -> tuple[list[tuple[str, Mask]], np.ndarray]:
    """The structures on the file's own grid, and the matrix from the image's index to the file's."""
    opened = open_image(path)
    size, dimension = opened.grid.size, geometry.dimension
    if len(size) != dimension or (opened.grid.is_picture and size != geometry.size):
        shown, wanted = (" x ".join(map(str, some)) for some in (size, geometry.size))
        raise InputError(f"{path}: has {shown} pixels, and its image has {wanted}")
    to_mask = image_to_mask_index(geometry, opened.grid.index_to_physical)
    if size == geometry.size and (opened.grid.is_picture or geometry.unit == "px"):
        to_mask = np.eye(dimension, dimension + 1)
    elif size == geometry.size and not covers_same_extent(to_mask, size):
        raise InputError(f"{path}: has the size of its image, but another origin, spacing or direction")
    is_flat_picture = suffix_of(path) in PICTURE_SUFFIXES and dimension == 2
    parts = dict(split_labels(_picture_values(path) if is_flat_picture else opened.read_pixels(), path))
    if names is not None and parts and not parts.keys() & names.keys():
        raise InputError(f"{path}: labels.csv names none of its values, such as {next(iter(parts))}")
    named = names if names is not None else {value: str(value) for value in parts}
    return [(name, parts[value]) for value, name in named.items() if value in parts], to_mask


def _picture_values(path: Path) -> np.ndarray:
    """A picture's stored values. For a palette picture these are the indices, not their colours."""
    verify_picture(path)
    with PIL.Image.open(path) as picture:
        values = np.asarray(picture)
        if picture.format in ("JPEG", "MPO"):
            raise InputError(f"{path}: JPEG changes the values of a label map; save it as PNG")
        if picture.format in ("WEBP", "JPEG2000"):
            raise InputError(f"{path}: this format may change the values of a label map; save it as PNG")
    if values.ndim == 3 and values.shape[2] > 2 and np.any(values[..., 1:3] != values[..., :1]):
        raise InputError(f"{path}: has colours, and a label map needs one number a pixel")
    return (values if values.ndim == 2 else values[..., 0]).T


def split_labels(labels: np.ndarray, path: Path) -> Iterator[tuple[int, Mask]]:
    """Yield each nonzero value of the label map `labels` with its mask.

    Raises `InputError`, naming `path`, if the values are not whole numbers in range, or too many.
    """
    from scipy.ndimage import find_objects

    is_whole = labels.dtype.kind != "f" or np.abs(labels - np.rint(labels)).max() < 0.01
    if not is_whole or labels.min() < -0.5 or labels.max() > _LARGEST_VALUE:
        raise InputError(f"{path}: a label map holds whole numbers from 0 to {_LARGEST_VALUE}, and this does not")
    if labels.dtype.kind not in "iu":
        labels = np.rint(labels).astype(np.int32)
    boxes = {value: box[::-1] for value, box in enumerate(find_objects(labels.T), 1) if box}
    if len(boxes) > MAX_LANDMARKS:
        raise InputError(f"{path}: more than the limit of {MAX_LANDMARKS} structures")
    for value, box in boxes.items():
        yield value, Mask(tuple(side.start for side in box), labels[box] == value)
