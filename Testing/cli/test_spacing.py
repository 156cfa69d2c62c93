"""`--spacing-mm`, against the same pixels in a file whose header has the size."""

import csv
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.errors import InputError

SPACING = 0.8


@pytest.fixture(autouse=True)
def pictures(run):
    """Writes one image as `picture.png`, and with its pixel size as `header.nrrd`."""
    image = sitk.ReadImage("new/phantom001.nrrd")
    size = [round(count * length / SPACING) for count, length in zip(image.GetSize(), image.GetSpacing(), strict=True)]
    image = sitk.Resample(image, size, outputOrigin=image.GetOrigin(), outputSpacing=(SPACING,) * 2)
    image = sitk.Cast(sitk.RescaleIntensity(image), sitk.sitkUInt8)
    image.SetOrigin((0, 0))
    sitk.WriteImage(image, "header.nrrd")
    sitk.WriteImage(sitk.GetImageFromArray(sitk.GetArrayFromImage(image)), "picture.png")


def numbers(table, case, *columns):
    rows = [row for row in csv.DictReader(Path(table).read_text().splitlines()) if row["case"] == case]
    return np.array([[float(row[column] or "nan") for column in columns] for row in rows])


def test_a_picture_with_its_size_gives_the_points_of_the_file_with_a_header(run):
    answer = run(f"predict model.lcrf picture.png header.nrrd -o out --tps --spacing-mm {SPACING}")
    assert answer.status == 0 and "Warning" not in answer.err
    in_pixels, in_mm = (numbers("out/landmarks.csv", case, "x", "y") for case in ("picture", "header"))
    assert np.isfinite(in_mm).any() and in_pixels * SPACING == pytest.approx(in_mm, abs=1e-3, nan_ok=True)
    assert {item.case: item.spacing_mm for item in lcrf.read_review("out")} == {"picture": SPACING, "header": None}
    assert Path("out/landmarks.tps").read_text().count(f"SCALE={SPACING}\n") == 2


def test_it_replaces_the_placeholder_of_a_converted_picture(run):
    sitk.WriteImage(sitk.ReadImage("picture.png"), "converted.nrrd")
    answer = run(f"predict model.lcrf picture.png converted.nrrd -o out --spacing-mm {SPACING}")
    picture, converted = (numbers("out/landmarks.csv", case, "x", "y") for case in ("picture", "converted"))
    assert "Warning" not in answer.err and np.isfinite(picture).any()
    assert converted == pytest.approx(picture, abs=1e-3, nan_ok=True)


def test_another_size_redoes_only_the_pictures_that_take_it():
    inputs = ["picture.png", "header.nrrd"]
    assert [lcrf.predict_batch("model.lcrf", inputs, "out", spacing_mm=size).resumed for size in (1, 1.0, 2)] == [
        0,
        2,
        1,
    ]


def test_a_known_size_is_kept_and_the_conflict_is_named(run):
    Path("listed").mkdir()
    Path("listed/cases.csv").write_text(f"case,image,spacing_mm\nrow,../picture.png,{SPACING}\n")
    run("predict model.lcrf listed header.nrrd -o plain")
    answer = run("predict model.lcrf listed header.nrrd -o out --spacing-mm 0.1")
    assert [line for line in answer.err.splitlines() if line.startswith("Warning")] == [
        "Warning: row: keeps the pixel size of its cases.csv, 0.8 mm, and not the given 0.1 mm",
        "Warning: header: keeps the pixel size of its header, 0.8 mm, and not the given 0.1 mm",
    ]
    assert Path("out/landmarks.csv").read_text() == Path("plain/landmarks.csv").read_text()


@pytest.mark.parametrize("size", ["0", "-1", "nan", "inf"])
def test_an_impossible_size_is_refused(refused, size):
    assert "not a positive number" in refused(f"predict model.lcrf picture.png -o out --spacing-mm={size}", status=2)
    with pytest.raises(InputError, match="must be a positive number"):
        lcrf.predict_batch("model.lcrf", "header.nrrd", "out", spacing_mm=float(size))


def test_inspect_takes_it(run):
    assert run(f"inspect model.lcrf -o out --uai picture.png --spacing-mm {SPACING}").status == 0
    assert Path("out/picture.uai").read_text() == (
        lcrf.load_model("model.lcrf").predict("picture.png", spacing_mm=SPACING).to_uai()
    )


def test_segment_takes_it(run, tiny_segmenter):
    dataset = lcrf.read_dataset(write_phantom_dataset("masked", 4, masks=True, landmarks=4))
    lcrf.train_segmenter(dataset, settings=tiny_segmenter).save("discs.lcrf")
    assert (
        run(f"segment discs.lcrf picture.png header.nrrd --model model.lcrf -o out --spacing-mm {SPACING}").status == 0
    )
    picture, header = (numbers("out/segments.csv", case, "volume") for case in ("picture", "header"))
    assert np.isfinite(header).any() and picture == pytest.approx(header, rel=0.01, nan_ok=True)
