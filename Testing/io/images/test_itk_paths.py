"""Paths outside ASCII. On Windows these tests meet ITK's own limits, and elsewhere an imitation of them."""

import shutil
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.masks import Masks
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.geometry.masks import Mask
from LandmarkCRFLib.io.annotations.mask_files import read_masks
from LandmarkCRFLib.io.images import itk_paths
from LandmarkCRFLib.io.images.writer import write_image
from Testing.data.makers import assert_same_scan, dicom, dicom_series, noise, picture, volume


@pytest.fixture(params=["Müller", "脊椎 Ж"])
def letters(request):
    return request.param


@pytest.fixture(autouse=True, params=["short names", "no short names"])
def windows(request, tmp_path, letters, monkeypatch):
    """A user whose temporary folder has the `letters` too. Nothing may be left there."""
    own, common = tmp_path / f"Temp {letters}", tmp_path / "ProgramData"
    own.mkdir()
    common.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(own))
    monkeypatch.setenv("PROGRAMDATA", str(common))
    monkeypatch.setattr(itk_paths, "_NEEDS_ASCII", True)
    if request.param == "no short names":
        monkeypatch.setattr(itk_paths, "_short_name", lambda folder: folder)

    def only_ascii(function, place):
        def checked(*arguments, **options):
            if not str(Path(arguments[place]).absolute()).isascii():
                raise RuntimeError("Could not open file")
            return function(*arguments, **options)

        return checked

    monkeypatch.setattr(sitk, "ReadImage", only_ascii(sitk.ReadImage, 0))
    monkeypatch.setattr(sitk, "WriteImage", only_ascii(sitk.WriteImage, 1))
    monkeypatch.setattr(sitk.ImageFileReader, "SetFileName", only_ascii(sitk.ImageFileReader.SetFileName, 1))
    yield
    assert [*own.iterdir(), *common.iterdir()] == []


def write_every_format(folder):
    folder.mkdir()
    for suffix in (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"):
        sitk.WriteImage(volume(), folder / f"scan{suffix}", useCompression=suffix != ".nhdr")
    nibabel.save(nibabel.Nifti1Pair(noise(6, 7, 8), np.diag([1, 2, 3, 1])), folder / "scan.hdr")
    for suffix in (".jpg", ".tif", ".bmp", ".png", ".webp", ".jp2"):
        picture(folder / f"scan{suffix}", dpi=(254, 254))
    sitk.WriteImage(sitk.GetImageFromArray(noise(30, 40, dtype="u2") * 99), folder / "scan-deep.png")
    sitk.WriteImage(sitk.GetImageFromArray(noise(4, 5, 6)), folder / "scan-stack.tif")
    dicom(folder / "scan.dcm", noise(30, 40), PixelSpacing=[0.1, 0.2])
    dicom_series(folder / "scan-series", volume())
    return [path.name for path in folder.iterdir() if path.suffix not in (".raw", ".zraw", ".img")]


@pytest.mark.parametrize("in_names", [False, True])
def test_every_format_is_read_as_under_an_ascii_path(tmp_path, monkeypatch, letters, in_names):
    names, stem = write_every_format(tmp_path / "plain"), letters if in_names else "scan"
    folder = shutil.copytree(tmp_path / "plain", tmp_path / letters, copy_function=shutil.copyfile)
    for path in list(folder.iterdir()):
        if path.suffix in (".mhd", ".nhdr"):
            path.write_bytes(path.read_bytes().replace(b"scan.", f"{stem}.".encode()))
        path.rename(folder / path.name.replace("scan", stem))
    monkeypatch.chdir(folder)
    assert len(names) == 17
    for name in names:
        expected = read_scan(tmp_path / "plain" / name)
        for path in (folder / name.replace("scan", stem), name.replace("scan", stem)):
            scan = read_scan(path)
            assert_same_scan(scan, expected)
            np.testing.assert_array_equal(scan.geometry.frame_to_physical, expected.geometry.frame_to_physical)
    np.testing.assert_allclose(read_scan(f"{stem}.jpg").geometry.to_physical([(10, 20)]), [(1, 2, 0)])  # by its DPI


@pytest.mark.parametrize(
    "header",
    [
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 6 5 4\nencoding: raw\ndata file: {}%d.raw 0 3 1\nnote:=last\n",
        "NDims = 3\nDimSize = 6 5 4\nElementType = MET_UCHAR\nElementDataFile = LIST\n"
        "{0}0.raw\n{0}1.raw\n{0}2.raw\n{0}3.raw\n",
    ],
    ids=["nhdr", "mhd"],
)
def test_a_header_may_name_several_data_files(tmp_path, letters, header):
    path = tmp_path / ("a.nhdr" if header.startswith("NRRD") else "a.mhd")
    path.write_bytes(header.format(letters).encode())
    for number, layer in enumerate(noise(4, 5, 6)):
        (tmp_path / f"{letters}{number}.raw").write_bytes(layer.tobytes())
    np.testing.assert_array_equal(read_scan(path).pixels[0].T, noise(4, 5, 6))


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz", ".mha", ".png", ".tif"])
def test_images_are_written(tmp_path, letters, suffix):
    (tmp_path / letters).mkdir()
    for stem in ("a", letters):
        write_image(sitk.GetImageFromArray(noise(30, 40)), tmp_path / letters / f"{stem}{suffix}")
        plain = (tmp_path / letters / f"{stem}{suffix}").replace(tmp_path / f"plain{suffix}")
        np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(plain)), noise(30, 40))
    assert not list((tmp_path / letters).iterdir())


def test_masks_are_written_and_read(tmp_path, letters):
    geometry, inside = read_scan(volume()).geometry, noise(6, 7, 8) > 99
    path = tmp_path / letters / f"{letters}.seg.nrrd"
    Masks(geometry, {letters: Mask((0, 0, 0), inside)}).save(path)
    np.testing.assert_array_equal(read_masks(path, geometry)[letters].within(np.s_[0:6, 0:7, 0:8]), inside)
