from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.batches.run import BatchRun
from LandmarkCRFLib.data.cases import list_cases
from LandmarkCRFLib.data.check import check_dataset
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.inputs import find_inputs
from LandmarkCRFLib.data.left_out import LeftOut
from LandmarkCRFLib.data.outputs import OutputFolder
from LandmarkCRFLib.data.unused_files import unused_files
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import RADIOGRAPH, dicom, dicom_series, markups, noise, picture, volume


def unused(folder):
    return unused_files(folder, list_cases(folder))


def test_every_file_is_a_case_or_is_named(tmp_path):
    pictures = ["a.png", "b.jfif", "c.webp", "d.jp2", "e.pgm", "off-label.jpg"]
    for name in [
        *pictures,
        "a.webp",
        "f.gif",
        "off-label.png",
        "b_mask.png",
        "c_mask.png",
        "c_seg.png",
        "in/deep/g.png",
    ]:
        picture(tmp_path / name)
    nibabel.save(nibabel.Nifti1Pair(noise(4, 5, 6), np.eye(4)), tmp_path / "pair.hdr")
    nibabel.save(nibabel.AnalyzeImage(noise(4, 5, 6), np.eye(4)), tmp_path / "old.hdr")
    for name in ("v.mhd", "w.nhdr", "lost.seg.nrrd", "h.gipl"):
        sitk.WriteImage(volume(), tmp_path / name, useCompression=True)
    dicom(tmp_path / "x", noise(9, 9), RADIOGRAPH)
    dicom(tmp_path / "scout", noise(9, 9), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    (tmp_path / "scan.xyz").write_bytes(noise(99).tobytes() + bytes(9))
    cases = [case.images[0].name for case in list_cases(tmp_path)]
    assert sorted(cases) == sorted([*pictures, "pair.hdr", "v.mhd", "w.nhdr", "x"])
    assert unused(tmp_path) == {
        "a.webp": LeftOut.SAME_STEM,
        "old.hdr": LeftOut.ANALYZE,
        "scout": LeftOut.NO_SCAN,
        "in": LeftOut.SUBFOLDER,
        **dict.fromkeys(["f.gif", "h.gipl", "scan.xyz"], LeftOut.FORMAT),
        **dict.fromkeys(["off-label.png", "c_mask.png", "c_seg.png", "lost.seg.nrrd"], LeftOut.UNPAIRED_MASK),
    }


def test_what_is_plainly_no_image_is_not_named(tmp_path, monkeypatch):
    dicom_series(tmp_path, volume())
    picture(tmp_path / "scene.png")
    (tmp_path / "notes").mkdir()
    for name in ("scene.mrml", "README", "a.json", "a.bval", "notes/a.md"):
        (tmp_path / name).write_text("text")
    for name in ("a.xlsx", "a.pdf", "Thumbs.db", "model.lcrf", ".hidden.heic"):
        (tmp_path / name).write_bytes(bytes(9))
    OutputFolder(tmp_path / "results").write("heatmaps/a.nrrd", volume())
    monkeypatch.chdir(tmp_path)
    assert unused(tmp_path) == unused(Path()) == {}


def test_images_that_cases_csv_does_not_list_are_named(tmp_path):
    for name in ("a.png", "b.png", "images/c.png", "images/d.png", "masks/c.png", "more/e.png"):
        picture(tmp_path / name)
    (tmp_path / "cases.csv").write_text("case,image,labels,split\na,./a.png,,train\nc,images/c.png,masks/c.png,test\n")
    assert unused(tmp_path) == dict.fromkeys(["b.png", "images/d.png", "more"], LeftOut.NOT_LISTED)


def test_the_check_and_batches_name_an_unread_image(tmp_path):
    picture(tmp_path / "b.gif")
    for read in (read_dataset, lambda folder: find_inputs([folder])):
        with pytest.raises(InputError, match=r"b\.gif: left out, because its format is not read"):
            read(tmp_path)
    picture(tmp_path / "a.png")
    markups(tmp_path / "a.mrk.json", {"tip": (5, 6)})
    assert f"b.gif: left out: {LeftOut.FORMAT}" in map(str, check_dataset(read_dataset(tmp_path)))
    warnings = []
    run = BatchRun(None, None, None, warnings.append)
    assert [case.name for case in run.find_cases(tmp_path, None, None)] == ["a"]
    assert warnings == run.batch.left_out == [f"{tmp_path / 'b.gif'}: left out, because {LeftOut.FORMAT}"]


def test_a_subfolder_that_is_an_input_itself_is_not_named(tmp_path):
    picture(tmp_path / "a.png")
    picture(tmp_path / "more" / "b.png")
    lines = []
    assert len(find_inputs([tmp_path, tmp_path / "more"], on_left_out=lines.append)) == 2
    assert lines == []


def test_a_jpeg_is_never_a_mask(tmp_path):
    names = ["face.jpg", "face mask.jpg", "off.png", "off-label.jpg", "off_seg.webp"]
    for name in names:
        picture(tmp_path / name)
    assert {case.images[0].name: case.labels for case in list_cases(tmp_path)} == dict.fromkeys(names)


def test_images_in_the_folder_of_a_dicom_series_are_named(tmp_path):
    dicom_series(tmp_path / "p1", volume())
    dicom_series(tmp_path / "p1" / "T2", volume(), series="1.2.4")
    sitk.WriteImage(volume(), tmp_path / "p1" / "t1.nii.gz")
    assert unused(tmp_path) == dict.fromkeys(["p1/T2", "p1/t1.nii.gz"], LeftOut.BESIDE_SERIES)
    (tmp_path / "cases.csv").write_text("case,image\na,p1\nb,p1/T2\n")
    assert unused(tmp_path) == {"p1/t1.nii.gz": LeftOut.NOT_LISTED}
