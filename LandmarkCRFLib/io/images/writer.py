"""Writing an image, and making sure that all of it has reached the file."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ..files import suffix_of
from .compression import decompressed_length, has_checksum_of
from .headers import read_text_header
from .itk import cause_of, read_image
from .itk_paths import writable_by_itk
from .pictures import verify_picture


def write_image(image: sitk.Image, path: Path) -> None:
    """Write `image` to `path`, in a lossless format of one file, compressed. Call it within `atomic_write`.

    The file is verified, because ITK ignores an error in its last write, as on a disk that has just filled up.

    Raises:
        OSError: If the file cannot be written, or is incomplete.
    """
    with writable_by_itk(path) as itk_path:
        try:
            sitk.WriteImage(image, str(itk_path), useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise OSError(cause_of(error)) from error
        if not _holds(itk_path, image):
            raise OSError("only a part of it was stored; the disk may be full")


def _holds(path: Path, image: sitk.Image) -> bool:
    if suffix_of(path) in (".nrrd", ".seg.nrrd"):  # its last bytes are the checksum, which is quicker to compare
        return has_checksum_of(path, read_text_header(path).length, [sitk.GetArrayViewFromImage(image)])
    try:
        stored = read_image(path)
        if suffix_of(path) == ".nii.gz":
            decompressed_length(path)
        verify_picture(path)
    except (InputError, RuntimeError):
        return False
    written, read = (sitk.GetArrayViewFromImage(one).reshape(-1).view(np.uint8) for one in (image, stored))
    return np.array_equal(written, read)
