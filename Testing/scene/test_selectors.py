"""The panel takes only the user's own choices from its node selectors, and every text from its path fields."""

import shutil

import pytest
import SimpleITK as sitk
import slicer

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from Testing.scene.rig import nodes

PATH_FIELDS = {
    "folderPath": "TrainingSet",
    "outputPath": "ModelOutput",
    "imagesPath": "BatchImages",
    "resultsPath": "BatchResults",
}


def load(slice_set, *numbers):
    return [nodes.load(slice_set / f"phantom00{number}.nrrd") for number in numbers]


def remove(user, node):
    slicer.mrmlScene.RemoveNode(node)
    user.wait()


def foreign_segmentation(volume):
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "another module's")
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    segmentation.GetSegmentation().AddEmptySegment("", "liver")
    nodes.paint(segmentation, "liver", volume)
    return segmentation


def choose_two_channels(user, first, second):
    user.expand("advanced")
    user.enter("channelsBox", 2)
    user.choose("volumeSelector", first)
    user.panel.inputs.selectors[1].widget.setCurrentNode(second)
    user.wait()
    assert user.volumes == [first, second]


@pytest.fixture
def reviewing(user, slice_model, slice_set, tmp_path):
    """The panel on the first of three cases of a batch."""
    (folder := tmp_path / "images").mkdir()
    for number in range(1, 4):
        shutil.copy(slice_set / f"phantom00{number}.nrrd", folder)
    user.expand("batch", "segment")
    user.open("modelList", slice_model)
    user.enter("imagesPath", folder)
    user.enter("resultsPath", tmp_path / "out")
    user.press("localizeAllButton")
    user.press("nextButton")
    return user


def test_the_next_case_is_opened_and_not_the_last_heatmap(reviewing, tmp_path):
    user = reviewing
    user.press("heatmapBox")
    for item in lcrf.read_review(tmp_path / "out")[1:]:
        user.press("nextButton")
        assert user.volumes[0].GetName() == user["caseEdit"].text() == item.case and len(user.rows) == 7
        layers = user.view.logic.GetSliceCompositeNode()
        assert layers.GetBackgroundVolumeID() == user.volumes[0].GetID()
        assert slicer.mrmlScene.GetNodeByID(layers.GetForegroundVolumeID()).GetName().startswith(item.case)


def test_a_heatmap_never_becomes_the_volume(user, logic, slice_set, slice_model, tmp_path):
    (volume,) = load(slice_set, 1)
    user.open("modelList", slice_model)
    user.press("localizeButton")
    user.select_row("L5-S1")
    user.press("heatmapBox")
    from_console = logic.heatmap(user.points, "L4-L5")
    user.expand("segment")
    user.choose("segmentsSelector", foreign_segmentation(from_console))
    assert user.volumes == [volume] and user["volumeSelector"].nodes == [None, volume]

    slicer.util.setSliceViewerLayers(background=from_console)
    remove(user, volume)
    assert user.volumes == [None] and not user["localizeButton"].isEnabled()
    nodes.reopen_scene(tmp_path)
    user.wait()
    assert user.volumes == [None] and len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 2


@pytest.mark.parametrize("foreign_first", [True, False])
def test_deleting_our_segmentation_selects_no_other(user, slice_set, tmp_path, foreign_first):
    (volume,) = load(slice_set, 1)
    user.expand("segment")
    user.choose("pointsSelector", nodes.load_points(slice_set / "phantom001.mrk.json"))
    if foreign_first:
        foreign_segmentation(volume)
    user.press("editorButton")
    if not foreign_first:
        foreign_segmentation(volume)

    remove(user, user["segmentsSelector"].currentNode())

    assert user["segmentsSelector"].currentNode() is None
    user.enter("folderPath", tmp_path)
    user.press("addButton")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["phantom001.mrk.json", "phantom001.nrrd"]


def test_returning_to_a_case_does_not_select_another_modules_segmentation(reviewing):
    user, volumes = reviewing, reviewing.volumes
    foreign_segmentation(volumes[0])
    user.press("nextButton")
    user.press("previousButton")
    assert user.volumes == volumes and user["segmentsSelector"].currentNode() is None


def test_deleting_the_points_stays_on_their_volume(user, logic, slice_set, slice_model):
    first, second = load(slice_set, 1, 2)
    lists = [logic.localize(volume, slice_model) for volume in (first, second)]
    user.choose("pointsSelector", lists[1])
    remove(user, lists[1])
    assert user.volumes == [second] and user.points is None


def test_a_deleted_channel_is_not_replaced(user, slice_set):
    first, second, _ = load(slice_set, 1, 2, 3)
    choose_two_channels(user, first, second)
    remove(user, second)
    assert user.volumes == [first, None]


def test_the_second_channel_does_not_move_up(user, slice_set):
    first, second = load(slice_set, 1, 2)
    choose_two_channels(user, first, second)
    remove(user, first)
    assert user.volumes == [None, second]


def test_renaming_and_deleting_other_nodes_changes_no_choice(user, slice_set):
    other, first, second = load(slice_set, 1, 2, 3)
    choose_two_channels(user, first, second)
    user.choose("pointsSelector", points := nodes.load_points(slice_set / "phantom002.mrk.json"))
    for change in (lambda: first.SetName("renamed"), lambda: slicer.mrmlScene.RemoveNode(other)):
        change()
        user.wait()
        assert user.volumes == [first, second] and user.points is points


def test_a_review_of_segments_keeps_both_channels(user, tmp_path):
    folder = write_phantom_dataset(tmp_path / "set", 3, masks=True)
    rows = ["case,image_a,image_b"]
    for number in range(1, 4):
        name = f"phantom00{number}"
        sitk.WriteImage(255 - sitk.ReadImage(folder / f"{name}.nrrd"), folder / f"{name}_b.nrrd")
        rows.append(f"{name},{name}.nrrd,{name}_b.nrrd")
    (folder / "cases.csv").write_text("\n".join(rows))
    segmenter = lcrf.train_segmenter(lcrf.read_dataset(folder), settings={"steps": 5, "widths": [8, 8], "batch": 2})
    segmenter.save(tmp_path / "s.lcrf")
    lcrf.train(lcrf.read_dataset(folder), settings={"effort": 0.05}).save(tmp_path / "m.lcrf")
    lcrf.segment_batch(tmp_path / "s.lcrf", [folder], tmp_path / "out", model_file=tmp_path / "m.lcrf")
    user.expand("batch")
    user.enter("resultsPath", tmp_path / "out")
    for item in lcrf.read_review(tmp_path / "out"):
        user.press("nextButton")
        assert [volume and volume.GetName() for volume in user.volumes] == [item.case, f"{item.case} 2"]

    channels = user.volumes
    user.choose("volumeSelector", nodes.load(folder / "phantom001.nrrd"))
    user.choose("volumeSelector", channels[0])
    assert user.volumes == channels


@pytest.mark.parametrize("field", PATH_FIELDS)
def test_a_path_field_keeps_what_is_typed_and_can_be_cleared(user, field):
    user.expand("segment", "advanced", "batch")
    for text in ("/a/b.lcrf", "/a/mine", ""):
        user.type(field, text)
        assert user[field].property("currentPath") == user.panel.context.settings[PATH_FIELDS[field]] == text


def test_a_typed_name_gets_its_extension_and_the_training_sets_folder(user, slice_set, tmp_path, monkeypatch):
    user.expand("advanced")
    user.enter("folderPath", folder := shutil.copytree(slice_set, tmp_path / "set"))
    user.enter("effortBox", 0.05)
    user.type("outputPath", "mine")
    user.train()
    assert user.settings["Model"] == str(folder / "mine.lcrf")

    monkeypatch.setenv("HOME", str(folder))
    user.type("outputPath", "~/mine")
    user.press("trainButton", False)
    assert user.dialogs.questions[-1] == f"{folder / 'mine.lcrf'} exists. Replace it?"
