import shutil
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib import ready
from LandmarkCRFLib.data.destinations import require_model_destination
from LandmarkCRFLib.segmentation.segmenter_file import read_summary
from Testing.compatibility.answers import VERSIONS

LUMBAR = ready.READY_MODELS["lumbar-mr"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["lumbar-mr", "Lumbar-MR", Path("lumbar-mr")])
def test_a_name_gives_the_packaged_files_also_beside_a_folder_of_that_name(name):
    assert (ready.model_path(name), ready.segmenter_path(name)) == (LUMBAR.model, LUMBAR.segmenter)
    Path(name).mkdir()
    assert ready.model_path(name) == LUMBAR.model


@pytest.mark.parametrize("each", ready.READY_MODELS.values(), ids=lambda each: each.name)
def test_the_packaged_files_are_small_and_their_cards_give_credit(each):
    assert sum(path.stat().st_size for path in (each.model, each.segmenter, each.example)) <= 15e6
    for card in (lcrf.load_model(each.name).card, read_summary(each.name).card):
        assert card.title and card.licence and card.credit


def test_a_path_and_a_file_of_that_name_stay_what_they_are():
    Path("lumbar-mr").touch()
    for path in ("lumbar-mr", "lumbar-mr.lcrf", "models/lumbar-mr", "/lumbar-mr"):
        assert ready.model_path(path) == ready.segmenter_path(path) == Path(path)


@pytest.mark.parametrize("load", ["load_model", "load_segmenter"])
def test_a_mistyped_name_lists_the_ready_ones(load):
    with pytest.raises(lcrf.InputError, match=r"^lumbar_mri: No such file.*: lumbar-mr$"):
        getattr(lcrf, load)("lumbar_mri")


def test_a_packaged_file_is_never_written_over(tmp_path, monkeypatch):
    monkeypatch.setattr(ready, "READY_FOLDER", tmp_path.resolve() / "ready")
    ready.READY_FOLDER.mkdir()
    path = Path(shutil.copy(VERSIONS[0] / "models" / "trees.lcrf", "ready"))
    before = path.read_bytes()
    for write in (lcrf.load_model(path).save, require_model_destination):
        with pytest.raises(lcrf.InputError, match="belongs to a ready model"):
            write(Path("ready/../ready/trees.lcrf"))
    assert path.read_bytes() == before
