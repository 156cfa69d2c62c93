import gzip
import re
import zlib

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.annotations.mask_files import read_masks
from LandmarkCRFLib.io.images import compression, headers
from LandmarkCRFLib.io.images.reader import open_image
from Testing.data.makers import noise

VALUES = noise(20, 24, 28, dtype="i2") // 9
GREY = noise(120, 100) // 9
NRRD = "NRRD0004\ntype: short\ndimension: 3\nsizes: 28 24 20\nendian: {}\nencoding: gzip\n"


def with_itk(path, values=VALUES, data=None):
    sitk.WriteImage(sitk.GetImageFromArray(values), path, useCompression=True)
    return (path.with_suffix(data) if data else path), values


def with_nibabel(path, order="<", scaling=None):
    header = nibabel.Nifti1Header(endianness=order)
    header.set_data_dtype("i2")
    image = nibabel.Nifti1Image(VALUES.T, np.eye(4), header)
    image.header.set_slope_inter(*(scaling or (1, 0)))
    nibabel.save(image, path)
    return path, nibabel.load(path).get_fdata().T


def with_pillow(path, values=GREY, pages=1, **options):
    picture = PIL.Image.fromarray(values)
    options |= {"save_all": True, "append_images": [picture] * (pages - 1)} if pages > 1 else {}
    picture.save(path, compression="tiff_adobe_deflate", **options)
    return path, np.squeeze([values] * pages)


def nifti_pair(path):
    nibabel.save(nibabel.Nifti1Pair(VALUES.T, np.eye(4)), path)
    path.with_suffix(".img.gz").write_bytes(gzip.compress(path.with_suffix(".img").read_bytes()))
    path.with_suffix(".img").unlink()
    return path.with_suffix(".img.gz"), VALUES


def big_endian_nrrd(path):
    path.write_bytes(f"{NRRD.format('big')}\n".encode() + gzip.compress(VALUES.astype(">i2").tobytes()))
    return path, VALUES


def nrrd_with_skips(path):
    path.write_text(f"{NRRD.format('little')}line skip: 1\nbyte skip: 3\ndata file: a.gz\n")
    path.with_name("a.gz").write_bytes(b"a line\n" + gzip.compress(b"abc" + VALUES.tobytes()))
    return path.with_name("a.gz"), VALUES


def nrrd_of_slices(path):
    path.write_text(f"{NRRD.format('little')}data file: s%02d.gz 0 19 1\n")
    for number, layer in enumerate(VALUES):
        path.with_name(f"s{number:02}.gz").write_bytes(gzip.compress(layer.tobytes()))
    return path.with_name("s07.gz"), VALUES


# Each writes an image, and returns its compressed file and its values.
WRITERS = {
    "a.nii.gz": with_itk,
    "float.nii.gz": lambda path: with_itk(path, VALUES.astype("f4") - 9),
    "scaled.nii.gz": lambda path: with_nibabel(path, scaling=(0.37, -1024)),
    "a.mha": with_itk,
    "a.mhd": lambda path: with_itk(path, data=".zraw"),
    "a.nrrd": with_itk,
    "a.nhdr": lambda path: with_itk(path, data=".raw.gz"),
    "pair.hdr": nifti_pair,
}
DECOMPRESSED_ONCE = list(WRITERS)
WRITERS |= {
    "big-endian.nii.gz": lambda path: with_nibabel(path, ">"),
    "big-endian.nrrd": big_endian_nrrd,
    "skips.nhdr": nrrd_with_skips,
    "slices.nhdr": nrrd_of_slices,
    "a.png": with_pillow,
    "deep.png": lambda path: with_itk(path, GREY.astype("u2") * 999),
    "a.tif": with_pillow,
    "deep.tif": lambda path: with_pillow(path, GREY.astype("u2") * 999),
    "stack.tif": lambda path: with_pillow(path, pages=3),
}


def damaged_copies(file):
    """Put copies with one flipped bit, or cut short, in the place of `file`. Its header has no checksum."""
    content, random = file.read_bytes(), np.random.default_rng(0)
    first, last = len(content) // 4, len(content)
    if file.suffix == ".tif":  # whose tags follow the pixels
        with PIL.Image.open(file) as picture:
            picture.seek(picture.n_frames - 1)
            first = picture.tag_v2[273][0]
            last = first + picture.tag_v2[279][0]
    for place in [*random.integers(first, last, 30), *range(last - 60, last)]:
        flipped = bytearray(content)
        flipped[place] ^= 1 << random.integers(8)
        file.write_bytes(flipped)
        yield
    for missing in (5, 20, 100):
        file.write_bytes(content[: last - missing])
        yield


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
def test_a_damaged_file_never_gives_other_pixels(tmp_path, name):
    file, values = WRITERS[name](tmp_path / name)
    intact = open_image(tmp_path / name).read_pixels()
    np.testing.assert_allclose(intact.T, values, rtol=1e-6)
    refusals = 0
    for _ in damaged_copies(file):
        try:
            np.testing.assert_array_equal(open_image(tmp_path / name).read_pixels(), intact)
        except InputError as error:
            assert re.fullmatch(f"{re.escape(str(tmp_path))}.*", str(error))
            refusals += 1
    assert refusals > 75


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nii.gz", "a.png"])
def test_a_damaged_mask_file_never_gives_other_masks(tmp_path, name):
    labels = (GREY if name == "a.png" else VALUES).astype("u1") % 2
    image = sitk.GetImageFromArray(labels)
    image.SetMetaData("Segment0_ID", "1")
    sitk.WriteImage(image, tmp_path / name, useCompression=True)
    geometry = open_image(image).grid.geometry("")
    whole = tuple(slice(0, side) for side in geometry.size)
    refusals = 0
    for _ in damaged_copies(tmp_path / name):
        try:
            np.testing.assert_array_equal(read_masks(tmp_path / name, geometry)["1"].within(whole), labels.T)
        except InputError:
            refusals += 1
    assert refusals > 75


@pytest.mark.parametrize("name", DECOMPRESSED_ONCE)
def test_usual_volumes_are_verified_without_decompressing_them_again(tmp_path, monkeypatch, name):
    _, values = WRITERS[name](tmp_path / name)
    for module in (compression, headers):
        monkeypatch.delattr(module, "decompressed_chunks")
    np.testing.assert_allclose(open_image(tmp_path / name).read_pixels().T, values, rtol=1e-6)


@pytest.mark.parametrize(("size", "content"), [(99, VALUES), (None, VALUES[:10])])
def test_a_metaimage_whose_header_does_not_fit_its_intact_data_is_refused(tmp_path, size, content):
    data = zlib.compress(content.tobytes())
    header = "ObjectType = Image\nNDims = 3\nBinaryData = True\nCompressedData = True\n"
    header += f"CompressedDataSize = {size or len(data)}\nDimSize = 28 24 20\nElementType = MET_SHORT\n"
    (tmp_path / "a.mha").write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + data)
    with pytest.raises(InputError, match=r"a\.mha"):
        open_image(tmp_path / "a.mha").read_pixels()


def test_long_streams_members_and_padding_are_decompressed_whole(tmp_path):
    parts = [bytes(10_000_000), noise(700_000).tobytes(), b"", b"end"]
    (tmp_path / "a").write_bytes(b"head" + b"".join(map(gzip.compress, parts)) + bytes(9))
    assert b"".join(compression.decompressed_chunks(tmp_path / "a", 4)) == b"".join(parts)
