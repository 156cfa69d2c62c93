"""The whole loop through the panel on real images, against the command line."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main
from LandmarkCRFLib.scene import ROOT
from Testing.scene.rig import nodes

DATA = ROOT.parent / "shared" / "data"
CASES = 3


def command(*arguments):
    assert main(list(map(str, arguments))) == 0


def predicted(model, image, folder, *options):
    """World positions from the command's table. These pictures have the spacing 1."""
    command("predict", model, image, "-o", folder, *options)
    with (folder / "landmarks.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {
        row["landmark"]: nodes.ras([float(row.get(axis, 0)) for axis in "xyz"]) if row["x"] else None for row in rows
    }


@pytest.mark.needs_shared("data/ceph")
@pytest.mark.parametrize("localizer", ["unet", "cpm", "joint", "trees+unet"])
def test_each_network_trains_and_predicts(logic, trainer, tmp_path, localizer):
    dataset, folder = lcrf.read_dataset(DATA / "ceph", "train"), tmp_path / "ceph"
    for case in dataset.cases[:4]:
        volume, geometry = nodes.load(case.images[0]), dataset.geometry(case)
        points = trainer.createPoints(volume, dataset.names[:5])
        for row, lps in enumerate(geometry.to_physical(dataset.annotation(case, geometry).points[:5])):
            points.SetNthControlPointPosition(row, *nodes.ras(lps))
        trainer.addCase(volume, points, folder)

    info = trainer.train(folder, localizer=localizer, settings={"effort": 0.05, "network": {"steps": 12}})

    assert info.localizer == localizer and not list(folder.glob(".*"))
    image = dataset.cases[4].images[0]
    points, result = logic.localize(nodes.load(image), info.path), lcrf.load_model(info.path).predict(image)
    nodes.assert_same(nodes.positions(points), nodes.mapped(nodes.ras, result.positions))
    heatmap = slicer.util.arrayFromVolume(logic.heatmap(points, info.names[0]))[0]  # so few steps may find nothing
    assert np.ptp(heatmap) > 0 and np.allclose(heatmap, sitk.GetArrayFromImage(result.heatmap(info.names[0])))


@pytest.mark.needs_shared("data/ceph", "data/vertebrae")
@pytest.mark.parametrize(("name", "orientation"), [("vertebrae", "Sagittal"), ("ceph", "Axial")])
def test_annotate_train_localize_correct_and_train_again(user, tmp_path, name, orientation):
    dataset, folder = lcrf.read_dataset(DATA / name, "train"), tmp_path / name
    user["advancedSection"].setProperty("collapsed", False)
    user.enter("namesEdit", ", ".join(dataset.names))
    user.enter("folderPath", folder)
    for case in dataset.cases[:CASES]:
        slicer.mrmlScene.Clear(0)
        nodes.load(case.images[0])
        user.press("startButton")
        geometry = dataset.geometry(case)
        for row, lps in enumerate(geometry.to_physical(dataset.annotation(case, geometry).points)):
            user.points.SetNthControlPointPosition(row, *nodes.ras(lps))  # more exactly than a click
        user.press("addButton")
    user.enter("effortBox", 0.2)
    user.train()

    (tmp_path / "quick.toml").write_text("effort = 0.2")
    command(
        "train", DATA / name, "-o", model := tmp_path / "m.lcrf", "--first", CASES, "--config", tmp_path / "quick.toml"
    )
    image = dataset.cases[CASES].images[0]
    user.choose("volumeSelector", nodes.load(image))
    user.press("localizeButton")
    found = nodes.positions(user.points)
    nodes.assert_same(found, predicted(model, image, tmp_path / "first"))

    user.view.node.SetOrientation(orientation)
    moved = next(name for name, position in found.items() if position is not None)
    user.select_row(moved)
    user.drag(found[moved], found[moved] + np.array([0, 15, 0]))
    assert user.rows[moved] == "Pinned"
    pin = nodes.ras(nodes.positions(user.points)[moved])[: dataset.dimension]
    header = ",".join(["landmark", *"xyz"[: dataset.dimension]])
    (tmp_path / "pin.csv").write_text(f"{header}\n{moved},{','.join(map(str, pin))}\n")
    corrected = predicted(model, image, tmp_path / "second", "--pin", tmp_path / "pin.csv")
    nodes.assert_same(nodes.positions(user.points), corrected)

    user.press("addButton")
    user.enter("effortBox", 0.05)
    user.train()
    assert f"from {CASES + 1} cases" in user.status
