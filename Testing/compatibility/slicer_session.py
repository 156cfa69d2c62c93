"""What a Slicer user stores, and does with a stored scene, through the logic classes and the rig of Testing/scene.

The rig starts only once in a process, so this runs in a process of its own:

    python slicer_session.py store VERSION_FOLDER
    python slicer_session.py replay VERSION_FOLDER ANSWERS.json
"""

import inspect
import json
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import slicer
from answers import ORIGIN, runs_of

from Testing.scene import conftest
from Testing.scene.rig import nodes


def store(version):
    """Writes `scene.mrb` and the folders of `training-sets`."""
    import LandmarkCRF

    logic, segmenting = LandmarkCRF.LandmarkCRFLogic(), LandmarkCRF.LandmarkCRFSegmentationLogic()
    trainer, sets = LandmarkCRF.LandmarkCRFTrainingLogic(), version / "training-sets"
    model, segmenter = version / "models/volume.lcrf", version / "segmenters/volume-segmenter.lcrf"

    for name in ("cropped", "whole"):
        slicer.mrmlScene.Clear(0)
        volume = nodes.load(version / f"images/volume-{name}.nrrd")
        if name == "whole":
            nodes.put_under_transform(volume)
        points, segmentation = segmenting.localizeAndSegment(volume, model, segmenter)
        _move(logic, points, "L5-S1", (1, 2, -1))
        if name == "whole":
            logic.resolve(points, {"L2-L3": None}, conservative=0.1)
        segmenting.update(segmentation)
        nodes.paint(segmentation, "L4-L5", volume)
        trainer.addCase(volume, points, sets / "volumes", name, segmentation=segmentation)
    points.SetName("points")
    segmentation.SetName("segments")
    volume.SetName("volume")
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "scene.mrb")
        assert slicer.mrmlScene.WriteToMRB(str(saved))
        _copy_scene(saved, version / "scene.mrb", str(version), ORIGIN)

    for name in ("whole", "cropped", "noisy"):
        channels = [nodes.load(version / f"images/channels-{name}-{channel}.nrrd") for channel in (1, 2)]
        points = logic.localize(channels, version / "models/trees+unet.lcrf")
        _move(logic, points, "L5-S1", (2, -1, 0))
        if name == "noisy":
            points.UnsetNthControlPointPosition(1)  # not annotated
        trainer.addCase(channels, points, sets / "channels", name)


def replay(version):
    """Opens the scene and corrects it further. Returns what it shows after each step."""
    import LandmarkCRF

    logic, segmenting = LandmarkCRF.LandmarkCRFLogic(), LandmarkCRF.LandmarkCRFSegmentationLogic()
    with tempfile.TemporaryDirectory() as folder:
        _copy_scene(version / "scene.mrb", Path(folder, "scene.mrb"), ORIGIN, version.as_posix())
        assert slicer.mrmlScene.ReadFromMRB(str(Path(folder, "scene.mrb")), True)
    volume, points, segmentation = map(slicer.util.getNode, ("volume", "points", "segments"))

    def landmarks():
        rows = logic.landmarks(points)
        fields = {"status": "status", "positions": "position", "confidence": "confidence"}
        return {key: {name: getattr(row, field) for name, row in rows.items()} for key, field in fields.items()}

    def segments():
        voxels = {name: runs_of(mask) for name, mask in nodes.segments(segmentation, volume).items()}
        sizes = {
            name: [size.volume, size.meanHeight, size.unit] for name, size in segmenting.measure(segmentation).items()
        }
        return {"voxels": voxels, "measures": sizes, "edited": segmenting.edited(segmentation)}

    shown = {"opened": landmarks(), "opened_segments": segments(), "due_on_opening": segmenting.update(segmentation)}
    _move(logic, points, "L4-L5", (0, 3, 1))
    shown |= {"pinned": landmarks(), "due_after_pin": segmenting.update(segmentation)}
    shown["undone"] = []
    for _ in range(3):  # that pin, and then the two corrections that the scene holds
        logic.resolve(points, undo=True)
        shown["undone"].append(landmarks())
    shown |= {"updated": segmenting.update(segmentation), "updated_segments": segments()}
    shown |= {"replaced": segmenting.update(segmentation, replace=["L4-L5"]), "replaced_segments": segments()}
    nodes.reopen_scene(Path(slicer.modules.unpacked.name))
    volume, points, segmentation = map(slicer.util.getNode, ("volume", "points", "segments"))
    return shown | {"saved_again": landmarks(), "saved_again_segments": segments()}


def _move(logic, points, name, shift):
    logic.resolve(points, {name: tuple(np.add(logic.landmarks(points)[name].position, shift))})


def _copy_scene(source, target, old, new):
    """A scene names its model and segmenter by their absolute paths, which is all that changes here."""
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as copy:
        for entry in original.infolist():
            content = original.read(entry)
            if entry.filename.endswith(".mrml"):
                assert content.count(old.encode()) == 2
                content = content.replace(old.encode(), json.dumps(new)[1:-1].encode())
            copy.writestr(entry, content)


if __name__ == "__main__":
    action, version, *output = sys.argv[1:]
    start_rig = contextmanager(inspect.unwrap(conftest.rig))
    with tempfile.TemporaryDirectory() as home, start_rig(SimpleNamespace(mktemp=lambda name: Path(home))):
        if action == "store":
            store(Path(version))
        else:
            Path(*output).write_text(json.dumps(replay(Path(version))), encoding="utf-8")
