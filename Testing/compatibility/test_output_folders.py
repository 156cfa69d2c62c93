"""The folders that `predict` and `segment` of every release wrote can be reviewed, run again and corrected."""

import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main
from Testing.compatibility.answers import VERSIONS, float32, rows_of, stored

pytestmark = [
    pytest.mark.parametrize("version", VERSIONS, ids=lambda version: version.name),
    pytest.mark.parametrize("command", ["predict", "segment"]),
]
TABLES = {"predict": "landmarks.csv", "segment": "segments.csv"}


@pytest.fixture
def output(version, command, tmp_path):
    return shutil.copytree(version / "outputs" / command, tmp_path / "output")


@pytest.fixture
def run_again(version, command, output, monkeypatch):
    """Runs the command that wrote the folder, and returns its exit status."""
    monkeypatch.chdir(version)
    with float32():
        yield lambda: main([command, *stored(version, "outputs")[command]["arguments"], "-o", str(output)])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_number(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def test_the_review_list_is_read(version, command, output):
    items = lcrf.read_review(output)
    rows = stored(version, "outputs")[command]["review"]
    assert [[item.case, item.confidence, item.landmark, item.result, *item.images] for item in items] == [
        [case, confidence, landmark, output / result, *(output / Path(image) for image in images)]
        for case, confidence, landmark, result, *images in rows
    ]
    assert len(items) == 3 and all(item.result.is_file() for item in items)


def test_it_is_accepted_as_output_again_and_gets_the_same_results(version, command, output, run_again):
    before = contents(output)

    assert run_again() == 0

    assert before.keys() <= contents(output).keys()
    assert all(image.parent == version / "images" for item in lcrf.read_review(output) for image in item.images)
    old_rows, new_rows = (rows_of(folder / TABLES[command]) for folder in (version / "outputs" / command, output))
    for old, new in zip(old_rows, new_rows, strict=True):
        expected = {column: as_number(cell) for column, cell in old.items()}
        assert {column: as_number(new[column]) for column in old} == pytest.approx(expected, abs=2e-3)


def test_an_edited_result_is_still_protected(command, output, run_again, capfd):
    result = lcrf.read_review(output)[0].result
    if command == "predict":
        result.write_text(result.read_text(encoding="utf-8").replace("L5-S1", "L5-L6"), encoding="utf-8")
    else:
        masks = sitk.ReadImage(result)
        masks[0, 0, 0] = 1
        sitk.WriteImage(masks, result)
    before = contents(output)

    assert run_again() == 1

    assert result.name in capfd.readouterr().err
    assert contents(output) == before


def test_another_input_of_a_stored_name_joins_the_stored_results(version, command, output, tmp_path, monkeypatch):
    before, table = contents(output), rows_of(output / TABLES[command])
    (tmp_path / "other").mkdir()
    image = shutil.copy(version / "images" / "slice-noisy.nrrd", tmp_path / "other" / "slice-whole.nrrd")
    arguments = [each for each in stored(version, "outputs")[command]["arguments"] if not each.startswith("images/")]
    monkeypatch.chdir(version)

    assert main([command, *arguments, str(image), "-o", str(output)]) == 0

    assert all(path.read_bytes() == before[path] for path in before if path.suffix in (".json", ".nrrd"))
    assert rows_of(output / TABLES[command])[: len(table)] == table
    assert [item.images for item in lcrf.read_review(output)].count((image,)) == 1
    assert len(lcrf.read_review(output)) == 4
