import gzip
import os
import struct
import zlib

import nibabel
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.images.reader import open_image
from Testing.data.makers import TILT, assert_same_scan, noise, picture, volume

GREY = noise(30, 40)


def nifti(path, values, sform, qform=None, sform_code=1, **options):
    image = nibabel.Nifti1Image(values, None, **options)
    image.set_qform(np.eye(4) if qform is None else qform, int(qform is not None))
    image.set_sform(sform, sform_code)
    image.header.set_zooms(np.linalg.norm(sform[:3, :3], axis=0).tolist() + [1] * (values.ndim - 3))
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("scale", [1, 0.002])
def test_volume_formats_hold_a_left_handed_oblique_image(tmp_path, suffix, scale):
    image = volume(spacing=(0.5 * scale, 1.25 * scale, 3 * scale), origin=(scale, 0, -scale))
    sitk.WriteImage(sitk.Flip(image, (True, False, False)), tmp_path / f"a{suffix}")
    assert_same_scan(read_scan(tmp_path / f"a{suffix}"), read_scan(image), 1e-4 * scale)


@pytest.mark.parametrize("name", ["A.NII.GZ", "a.Nii.gz", "A.NRRD", "A.MHA", "Müller 脊椎/v1.2 é.nii"])
def test_unusual_file_names(tmp_path, name):
    clean = tmp_path / ("clean.nii.gz" if name.lower().endswith("gz") else "clean." + name.lower().split(".")[-1])
    sitk.WriteImage(volume(), clean)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    assert_same_scan(read_scan(clean.rename(tmp_path / name)), read_scan(volume()))


@pytest.mark.platforms("linux")  # other systems have no such names
def test_a_name_in_an_old_encoding_is_refused_rather_than_crashing(tmp_path):
    sitk.WriteImage(volume(), tmp_path / "a.nrrd")
    with pytest.raises(InputError, match="rename"):
        read_scan((tmp_path / "a.nrrd").rename(tmp_path / os.fsdecode(b"\xe9.nrrd")))


def test_a_packed_nifti_is_not_confused_with_its_unpacked_namesake(tmp_path):
    sitk.WriteImage(volume(seed=1), tmp_path / "a.nii.gz")
    sitk.WriteImage(volume(seed=2), tmp_path / "a.nii")
    assert_same_scan(read_scan(tmp_path / "a.nii.gz"), read_scan(volume(seed=1)))
    assert_same_scan(read_scan(tmp_path / "a.nii"), read_scan(volume(seed=2)))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".png", ".jpg", ".tif", ".bmp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
def test_a_truncated_file_is_refused_in_one_line(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    sitk.WriteImage(volume((20, 20, 20)), path) if suffix[1] in "nm" else picture(path, size=(99, 99))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"\A[^\n]*cut\.[^\n]*\Z"):
        read_scan(path)


def test_a_nifti_packed_in_several_blocks_is_whole(tmp_path):
    sitk.WriteImage(volume(), tmp_path / "a.nii")
    content = (tmp_path / "a.nii").read_bytes()
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(content[:500]) + gzip.compress(content[500:]))
    assert_same_scan(read_scan(tmp_path / "b.nii.gz"), read_scan(volume()))


def test_a_nearly_orthonormal_nifti_is_read_and_a_sheared_one_refused(tmp_path):
    values, sform = noise(6, 7, 8), nibabel.affines.from_matvec(TILT * (2, 3, 4), (10, 20, 30))
    environment = dict(os.environ)
    skewed = sform.copy()
    skewed[0, 1] += 0.005
    scan = read_scan(nifti(tmp_path / "a.nii", values, skewed))
    np.testing.assert_array_equal(scan.pixels[0], values)
    np.testing.assert_allclose(scan.geometry.affine, np.diag([-1, -1, 1, 1]) @ skewed, atol=1e-4)
    assert dict(os.environ) == environment
    skewed[0, 1] += 1
    with pytest.raises(InputError, match="sheared"):
        read_scan(nifti(tmp_path / "b.nii", values, skewed))


def test_a_fourth_axis_is_accepted_only_with_one_volume(tmp_path):
    assert read_scan(nifti(tmp_path / "a.nii", noise(6, 7, 8, 1), np.eye(4))).pixels.shape == (1, 6, 7, 8)
    assert read_scan(sitk.JoinSeries([volume()])).pixels.shape == (1, 6, 7, 8)
    with pytest.raises(InputError, match="3 volumes"):
        read_scan(nifti(tmp_path / "b.nii", noise(6, 7, 8, 3), np.eye(4)))
    with pytest.raises(InputError, match="4 values a voxel"):
        read_scan(sitk.Compose([volume()] * 4))


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii", "a.nii.gz", "big-endian.nii"])
def test_nan_and_infinity_become_the_darkest_and_brightest_value(tmp_path, name):
    values = noise(6, 7, 8, dtype="f4") - 100
    values[0, 0, :5] = np.nan, -np.inf, np.inf, -1000, 900
    values[1, 1, 1] = 0
    if name == "a.nrrd":
        sitk.WriteImage(sitk.GetImageFromArray(values.T), tmp_path / name)
    else:
        header = nibabel.Nifti1Header(endianness=">" if name.startswith("big") else "<")
        nifti(tmp_path / name, values, np.eye(4), header=header)
    values[0, 0, :3] = -1000, -1000, 900
    np.testing.assert_array_equal(read_scan(tmp_path / name).pixels[0], values)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(suffix, mode) for suffix in (".png", ".TIF", ".bmp") for mode in ("L", "RGB", "RGBA", "P")]
    + [(".png", "LA"), (".tiff", "CMYK")],
)
def test_a_grey_picture_is_the_same_in_every_mode(tmp_path, suffix, mode):
    saved = PIL.Image.fromarray(GREY).convert(mode)
    if mode == "P":
        saved = PIL.Image.fromarray(255 - GREY)
        saved.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    saved.save(tmp_path / f"a{suffix}", dpi=(300, 72))
    scan = read_scan(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(scan.pixels, [GREY.T])
    np.testing.assert_array_equal(scan.geometry.to_user([(3, 4)]), [(3, 4)])


@pytest.mark.parametrize(
    ("suffix", "dtype", "components"),
    [(".png", "u2", 1), (".png", "u2", 3), (".tif", "u2", 1), (".tif", "u2", 3), (".tif", "i2", 1), (".tif", "f4", 1)],
)
def test_deep_pictures_keep_their_values(tmp_path, suffix, dtype, components):
    deep = GREY.astype(dtype) * 13
    image = sitk.GetImageFromArray(deep)
    sitk.WriteImage(sitk.Compose([image] * 3) if components == 3 else image, tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_scan(tmp_path / f"a{suffix}").pixels, [deep.T])


def test_rarer_tiffs(tmp_path):
    PIL.Image.fromarray((GREY.astype("u2") * 13).astype(">u2")).save(tmp_path / "big-endian.tif")
    np.testing.assert_array_equal(read_scan(tmp_path / "big-endian.tif").pixels[0].T, GREY.astype(int) * 13)
    PIL.Image.fromarray(GREY > 99).save(tmp_path / "bits.tif")
    np.testing.assert_array_equal(read_scan(tmp_path / "bits.tif").pixels[0].T, (GREY > 99) * 255)
    PIL.Image.fromarray(~GREY.astype("u2")).save(tmp_path / "white-is-zero.tif", tiffinfo={262: 0})
    np.testing.assert_array_equal(read_scan(tmp_path / "white-is-zero.tif").pixels[0].T, GREY)
    sitk.WriteImage(sitk.GetImageFromArray(noise(4, 5, 6)), tmp_path / "stack.tif")
    stack = read_scan(tmp_path / "stack.tif")
    np.testing.assert_array_equal(stack.pixels[0].T, noise(4, 5, 6))
    assert stack.geometry.unit == "px"


def test_colour_gives_one_luminance_by_path_and_as_an_image(tmp_path):
    colours = noise(30, 40, 3)
    PIL.Image.fromarray(colours).save(tmp_path / "a.png")
    by_path = read_scan(tmp_path / "a.png").pixels
    np.testing.assert_allclose(by_path[0].T, colours @ (0.299, 0.587, 0.114), atol=0.51)
    np.testing.assert_array_equal(read_scan(sitk.GetImageFromArray(colours[None], isVector=True)).pixels, by_path)


def test_a_picture_is_read_by_its_content(tmp_path):
    expected = read_scan(picture(tmp_path / "a.jpg", dpi=(254, 254)))
    renamed = read_scan((tmp_path / "a.jpg").rename(tmp_path / "a.png"))
    assert_same_scan(renamed, expected)
    np.testing.assert_allclose(renamed.geometry.to_physical([(10, 10)]), [(1, 1, 0)])


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_photograph_that_viewers_would_turn_is_refused(tmp_path, suffix):
    tags, path = PIL.Image.Exif(), tmp_path / f"a{suffix}"
    tags[274] = 1
    assert read_scan(picture(path, exif=tags)).geometry.size == (40, 30)
    tags[274] = 6
    with pytest.raises(InputError, match="orientation tag"):
        read_scan(picture(path, exif=tags))

    assert sitk.ReadImage(path).GetSize() == (40, 30)  # as stored, which is how Slicer shows it
    PIL.ImageOps.exif_transpose(PIL.Image.open(path)).save(tmp_path / "as-viewed.png")
    PIL.Image.open(path).save(tmp_path / "as-stored.png")
    assert [read_scan(tmp_path / f"as-{way}.png").geometry.size for way in ("viewed", "stored")] == [(30, 40), (40, 30)]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9500, 60000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = bytearray(picture(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: {side} {side} 99\nendian: little\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_text(header)
    for name in ("a.png", "a.nrrd"):
        with pytest.raises(InputError, match="limit"):
            open_image(tmp_path / name)


def test_what_is_no_image_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    sitk.WriteImage(volume(), tmp_path / "a.seg.nrrd")
    for name, cause in {
        "notes.txt": "not an image",
        "a.seg.nrrd": "segmentation",
        "b.png": "no such",
        "": "DICOM",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_scan(tmp_path / name)
    with pytest.raises(InputError, match="ndarray"):
        read_scan(GREY)


@pytest.mark.parametrize(
    ("suffix", "dtype"), [(".webp", "u1"), (".jp2", "u1"), (".j2k", "u2"), (".pgm", "u1"), (".pgm", "u2")]
)
def test_rarer_picture_formats(tmp_path, suffix, dtype):
    values = GREY.astype(dtype) * (199 if dtype == "u2" else 1)
    PIL.Image.fromarray(values).save(tmp_path / f"a{suffix}", lossless=True)
    scan = read_scan(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(scan.pixels, [values.T])
    assert scan.geometry.unit == "px"


def test_an_animation_is_refused(tmp_path):
    picture(tmp_path / "a.webp", save_all=True, append_images=[PIL.Image.fromarray(~GREY)])
    with pytest.raises(InputError, match="animation"):
        read_scan(tmp_path / "a.webp")


def test_a_nifti_pair_is_read_and_analyze_refused(tmp_path):
    values, affine = noise(6, 7, 8), nibabel.affines.from_matvec(TILT * (2, 3, 4), (10, 20, 30))
    nibabel.save(nibabel.Nifti1Pair(values, affine), tmp_path / "a.hdr")
    nibabel.save(nibabel.AnalyzeImage(values, affine), tmp_path / "b.hdr")
    for suffix in (".hdr", ".img"):
        scan = read_scan(tmp_path / f"a{suffix}")
        np.testing.assert_array_equal(scan.pixels[0], values)
        np.testing.assert_allclose(scan.geometry.affine, np.diag([-1, -1, 1, 1]) @ affine, atol=1e-4)
        with pytest.raises(InputError, match="left from right"):
            read_scan(tmp_path / f"b{suffix}")
    (tmp_path / "a.img").write_bytes((tmp_path / "a.img").read_bytes()[:-1])
    with pytest.raises(InputError, match="ends before"):
        read_scan(tmp_path / "a.hdr")
