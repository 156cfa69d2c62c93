"""Draws the pictures of docs/slicer.md from the example and from phantoms: `python -m Testing.scene.screenshots`."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageQt
import slicer

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.scene import ROOT
from LandmarkCRFLib.scene.packages import Packages
from Testing.scene.rig import application, mrml, nodes
from Testing.scene.rig.user import User


def save(user, name, in_3d=False):
    """The panel beside the slice view."""
    user.wait(jobs=False)
    user.window.resize(480, user.window.sizeHint().height())
    panel = PIL.ImageQt.fromqpixmap(user.window.grab())
    view = user.view.picture()
    if in_3d:
        view = np.hstack([view[:, 130:-130], mrml.picture_3d(slicer.app.applicationLogic(), (260, len(view)))])
    view = PIL.Image.fromarray(view[::-1])
    picture = PIL.Image.new("RGB", (panel.width + view.width, max(panel.height, view.height)))
    picture.paste(panel)
    picture.paste(view, (panel.width, (picture.height - view.height) // 2))
    (ROOT / "docs" / "images").mkdir(exist_ok=True)
    picture.save(ROOT / "docs" / "images" / f"slicer-{name}.png", optimize=True)


def disguise(user, section, **paths):
    """Keeps this machine's folders out of the pictures."""
    section._bound.clear()
    for name, path in paths.items():
        user[name].edit.blockSignals(True)
        user[name].setProperty("currentPath", path)


def main(folder):
    os.environ |= {"LANDMARKCRF_HOME": str(folder), "NUMBA_CACHE_DIR": ""}
    packages = Packages()
    packages.adopt(packages.create(), "cpu")
    dialogs = application.start(folder)
    sys.path.insert(0, str(ROOT / "LandmarkCRF"))
    import LandmarkCRF

    view = mrml.SliceView(slicer.app.applicationLogic())
    user = User(LandmarkCRF.LandmarkCRFWidget(), dialogs, view)
    user["trainSection"].setProperty("collapsed", True)
    user.press("exampleButton")
    user.press("measureButton")
    save(user, "segment", in_3d=True)
    slicer.mrmlScene.RemoveNode(user.panel.context.selection.segmentation)
    user["segmentSection"].setProperty("collapsed", True)
    user.press("localizeButton")
    save(user, "localize")
    user.select_row("L2-L3")
    user.press("heatmapBox")
    found = nodes.positions(user.points)
    user.drag(found["L4-L5"], found["L3-L4"])
    view.logic.FitSliceToAll()
    view.node.JumpSliceByOffsetting(*found["L2-L3"])
    save(user, "correct")

    slicer.mrmlScene.Clear(0)
    user.expand("batch")
    training = lcrf.read_dataset(write_phantom_dataset(folder / "spines", 12, 3))
    lcrf.train(training, settings={"effort": 0.3}).save(folder / "spines-1.lcrf")
    user.open("modelList", folder / "spines-1.lcrf")
    user.enter("imagesPath", write_phantom_dataset(folder / "scans", 12, 3, seed=3))
    user.enter("resultsPath", folder / "results")
    user.press("localizeAllButton")
    disguise(user, user.panel.batch, imagesPath="D:/scans", resultsPath="D:/results")
    view.node.SetOrientation("Sagittal")
    user.press("nextButton")
    view.logic.FitSliceToAll()
    view.node.JumpSliceByOffsetting(*nodes.positions(user.points)["L5-S1"])
    save(user, "batch")

    slicer.mrmlScene.Clear(0)
    user["batchSection"].setProperty("collapsed", True)
    user.pick("modelList", "None")
    user["trainSection"].setProperty("collapsed", False)
    view.node.SetOrientation("Axial")
    cases = write_phantom_dataset(folder / "cases", 1, crop=False)
    truth = nodes.positions(nodes.load_points(cases / "phantom001.mrk.json"))
    slicer.mrmlScene.Clear(0)
    nodes.load(cases / "phantom001.nrrd")
    user.enter("namesEdit", ", ".join(truth))
    user.enter("folderPath", "D:/spines")
    user.press("startButton")
    for position in list(truth.values())[:4]:
        user.click(position)
    save(user, "train")
    user.widget.cleanup()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
