"""Getting files into the scene and points out of it, with Slicer's own readers."""

# mypy: allow-untyped-defs

import os
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
from scipy.spatial.transform import Rotation

SINGLE_FILE = 4


def load(path):
    """slicer-core reads no pictures, so these go through NRRD with the spacing that ITK gives them."""
    path = Path(path)
    if path.suffix in (".nrrd", ".gz", ".mha", ".dcm"):
        return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.name.split(".")[0], SINGLE_FILE)
    with tempfile.TemporaryDirectory() as folder:
        sitk.WriteImage(sitk.ReadImage(path), copy := Path(folder, f"{path.stem}.nrrd"))
        volume = load(copy)
    volume.GetStorageNode().ResetFileNameList()
    volume.GetStorageNode().SetFileName(str(path))
    return volume


def load_points(path):
    return slicer.mrmlScene.GetNodeByID(slicer.modules.markups.logic().LoadMarkups(str(path)))


def ras(lps):
    return None if lps is None else np.array([*lps, 0][:3]) * (-1, -1, 1)


def positions(points):
    """World RAS by label; None for a missing point, and no entry for an unplaced one."""
    world = slicer.util.arrayFromMarkupsControlPoints(points, world=True)
    statuses = map(points.GetNthControlPointPositionStatus, range(len(world)))
    return {
        points.GetNthControlPointLabel(row): world[row] if status == points.PositionDefined else None
        for row, status in enumerate(statuses)
        if status in (points.PositionDefined, points.PositionMissing)
    }


def segments(segmentation, volume):
    """Each segment's voxels by name, as Slicer itself puts them on the volume's grid."""
    held = segmentation.GetSegmentation()
    return {
        held.GetSegment(key).GetName(): slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, key, volume) > 0
        for key in held.GetSegmentIDs()
    }


def on_grid(masks, volume):
    """The library's masks in the form of `segments`, placed by Slicer's own reader."""
    with tempfile.TemporaryDirectory() as folder:
        masks.save(path := Path(folder, "expected.seg.nrrd"))
        return read_segments(path, volume)


def read_segments(path, volume):
    segmentation = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))
    segmentation.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    voxels = segments(segmentation, volume)
    slicer.mrmlScene.RemoveNode(segmentation)
    return voxels


def assert_same_segments(found, expected):
    assert found and set(found) == set(expected)
    for name, voxels in expected.items():
        assert voxels.any() and np.array_equal(found[name], voxels), name


def paint(segmentation, name, volume):
    """Add a few voxels to a segment, and return all of its voxels."""
    key, voxels = segmentation.GetSegmentation().GetSegmentIdBySegmentName(name), segments(segmentation, volume)[name]
    voxels[:1, 2:5, 2:5] = True
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels.astype(np.uint8), segmentation, key, volume)
    return voxels


def mapped(function, named):
    return {name: None if position is None else function(position) for name, position in named.items()}


def assert_same(found, expected, tolerance=1e-3):
    assert list(found) == list(expected)
    for name, position in expected.items():
        assert (found[name] is None) == (position is None), name
        if position is not None:
            assert np.linalg.norm(np.subtract(found[name], position)) <= tolerance, name


def put_under_transform(volume):
    """Turn and shift the volume. Returns the function that does the same to a position."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec([0.9, -0.4, 0.3]).as_matrix(), (40, -25, 300)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    volume.SetAndObserveTransformNodeID(transform.GetID())
    return lambda position: matrix[:3, :3] @ position + matrix[:3, 3]


def reopen_scene(folder):
    scene, path = slicer.mrmlScene, str(folder / "scene.mrb")
    assert scene.WriteToMRB(path)
    scene.Clear(0)
    assert scene.ReadFromMRB(path, True)


def is_running(pid):
    """An orphan that nobody has reaped yet has ended all the same."""
    try:
        os.kill(pid, 0)
        return not Path("/proc").is_dir() or Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


def write_launcher(folder, python):
    """Like PythonSlicer, it runs the interpreter as a child that outlives it, and passes no input on.

    It also sets `ITK_AUTOLOAD_PATH`, to `ITKFactories` in its folder.
    """
    folder.mkdir(exist_ok=True)
    launcher = folder / "PythonSlicer"
    lines = ["#!/bin/sh", f'ITK_AUTOLOAD_PATH="{folder}/ITKFactories" "{python}" "$@" </dev/null &', "wait $!", ""]
    launcher.write_text("\n".join(lines), encoding="utf-8")
    launcher.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
