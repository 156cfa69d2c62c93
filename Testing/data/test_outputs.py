import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.cases import Case
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.outputs import OutputFolder, Prediction, landmarks_table
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.annotations.tps import tps_text
from LandmarkCRFLib.io.files import safe_name
from Testing.data.makers import markups, picture, states, volume


@pytest.fixture
def case(tmp_path):
    return Case("a", (picture(tmp_path / "in" / "a.jpg", dpi=(300, 300)),))


def predict(folder, case, x=3.5, names=("1", "2")):
    prediction = Prediction(
        case.name, names, np.array([(x, 4), (np.nan, np.nan)]), case.read_scan().geometry, {"1": 0.9}
    )
    output = OutputFolder(folder, [case])
    output.write_markups(prediction)
    output.write_landmarks([prediction])
    return output, prediction


def test_the_table(tmp_path, case):
    predict(tmp_path / "out", case)
    expected = "case,landmark,x,y,status,confidence\na,1,3.5,4.0,placed,0.9\na,2,,,absent,\n"
    assert (tmp_path / "out" / "landmarks.csv").read_text() == expected
    in_volume = Prediction("v", ["tip"], np.array([(-1.0, 2, 3)]), read_scan(volume()).geometry)
    assert (
        "".join(landmarks_table([in_volume])) == "case,landmark,x,y,z,status,confidence\nv,tip,-1.0,2.0,3.0,placed,\n"
    )


@pytest.mark.parametrize("name", ["a.mrk.json", "landmarks.csv", "landmarks.tps"])
def test_every_output_reads_back_as_an_annotation(tmp_path, case, name):
    output, prediction = predict(tmp_path / "out", case)
    output.write("landmarks.tps", tps_text([("a", "a.jpg", prediction.points, prediction.geometry)]))
    shutil.copy(tmp_path / "out" / name, tmp_path / "in")
    assert states(read_dataset(tmp_path / "in")) == {"1": (3.5, 4), "2": "absent"}


def test_names_stay_text(tmp_path, case):
    predict(tmp_path / "out", Case("../x", case.images), names=("=1+1", "<b>"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]
    assert (tmp_path / "out" / "%2E.%2Fx.mrk.json").is_file()
    assert "../x,'=1+1,3.5" in (tmp_path / "out" / "landmarks.csv").read_text()
    assert [safe_name(name) for name in ("Müller 1.5", "NUL", "a:b", "a.")] == ["Müller 1.5", "%4EUL", "a%3Ab", "a%2E"]


def test_a_second_run_replaces_its_own_results(tmp_path, case):
    for x in (1, 2):
        output, _ = predict(tmp_path / "out", case, x)
        output.write("maps/a.nrrd", volume(seed=x))
    assert "a,1,2.0" in (tmp_path / "out" / "landmarks.csv").read_text()
    assert sitk.Hash(sitk.ReadImage(tmp_path / "out" / "maps" / "a.nrrd")) == sitk.Hash(volume(seed=2))


@pytest.mark.parametrize("name", ["a.mrk.json", "landmarks.csv"])
def test_a_corrected_result_is_never_replaced(tmp_path, case, name):
    running, prediction = predict(tmp_path / "out", case)
    (tmp_path / "out" / name).write_text("corrected")
    with pytest.raises(InputError, match=f"{name}.*corrected result"):
        OutputFolder(tmp_path / "out", [case])
    with pytest.raises(InputError, match=f"{name}.*was changed"):
        running.write_markups(prediction), running.write_landmarks([prediction])
    assert (tmp_path / "out" / name).read_text() == "corrected"
    assert not list((tmp_path / "out").glob(".partial*"))


@pytest.mark.parametrize("name", ["cases.csv", "Landmarks.CSV", "b.fcsv", "b.tps", "b.seg.nrrd", "a.png"])
def test_a_folder_with_a_data_set_is_refused(tmp_path, case, name):
    predict(tmp_path / "out", case)
    (tmp_path / "out" / name).write_text("theirs")
    with pytest.raises(InputError, match=name):
        OutputFolder(tmp_path / "out", [case])


def test_the_folder_of_the_inputs_is_refused_by_any_path(tmp_path, case):
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for folder in (tmp_path / "in", tmp_path / "link", tmp_path / "new" / ".." / "in"):
        with pytest.raises(InputError, match="holds the input"):
            OutputFolder(folder, [case])
    with pytest.raises(InputError, match="Not a directory"):
        OutputFolder(markups(tmp_path / "file", {}))
