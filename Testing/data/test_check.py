import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from LandmarkCRFLib.data import duplicates
from LandmarkCRFLib.data.check import check_dataset, refuse_if_wrong
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.shape_check import shape_faults
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import markups, picture, volume

NAMES = ["nose", "eye_left", "eye_right", "ear_left", "ear_right", "jaw_left", "jaw_right", "neck"]
SKULL = np.array(
    [(0, -30, 0), (9, -16, 8), (-9, -16, 8), (18, 8, 12), (-18, 8, 12), (12, -4, -14), (-12, -4, -14), (0, 24, -6)]
)


def specimens(dimension, turned, count=12, seed=0):
    random = np.random.default_rng(seed)
    points = SKULL + random.normal(0, 0.6, (count, *SKULL.shape))
    if turned:
        axes = random.normal(size=(count, 3)) if dimension == 3 else np.tile([0.0, 0, 1], (count, 1))
        turns = axes / np.linalg.norm(axes, axis=1, keepdims=True) * random.uniform(0, 2 * np.pi, (count, 1))
        points = points @ Rotation.from_rotvec(turns).as_matrix() * random.uniform(0.7, 1.2, (count, 1, 1))
    points[1, 7] = points[2, :2] = np.nan
    return points[..., :dimension] + random.normal(0, 2, (count, 1, dimension))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("dimension", [2, 3])
def test_faults_of_shape_are_found_however_specimens_lie(dimension, turned, seed):
    points = specimens(dimension, turned, seed=seed)
    assert list(shape_faults(points, NAMES)) == []
    points[0, [3, 4]] = points[0, [4, 3]]
    points[4] = points[4, [0, 2, 1, 4, 3, 6, 5, 7]]
    points[5, 0] += 15
    swapped, mirrored, stray = shape_faults(points, NAMES)
    assert swapped == (0, "swap", "ear_left and ear_right may be swapped")
    assert mirrored[:2] == (4, "swap")
    assert stray == (5, "outlier", "far from the usual shape: nose")


def test_degenerate_shapes_raise_no_warning():
    points = specimens(2, False)
    points[3], points[4, 1:] = 5, np.nan
    with np.errstate(all="raise", under="ignore"):
        assert {row for row, *_ in shape_faults(points, NAMES)} <= {3}
        assert list(shape_faults(np.ones((9, 8, 2)), NAMES)) == []


def write(folder, points, centre=(100, 100, 0)):
    for number, shape in enumerate(points):
        image = volume((11, 11, 11), (10, 10, 10), np.subtract(centre, 50).tolist(), np.eye(3), seed=number)
        sitk.WriteImage(image, folder / f"c{number}.nrrd")
        states = ["missing" if np.isnan(point[0]) else point + centre for point in shape]
        markups(folder / f"c{number}.mrk.json", dict(zip(NAMES, states, strict=True)))
    return read_dataset(folder)


def summary(dataset):
    return [(finding.case, finding.kind, finding.fatal) for finding in check_dataset(dataset)]


def test_misplaced_points(tmp_path):
    points = specimens(3, False)
    assert refuse_if_wrong(write(tmp_path, points)) == []
    points[0] = (points[0] + (100, 100, 0)) * (-1, -1, 1) - (100, 100, 0)
    points[3, 0, 2] = 500
    points[4] += (0, 56 - points[4, 7, 1], 0)
    points[5] /= 1000
    points[6, :2] = (-100, -100, 0)
    dataset = write(tmp_path, points)
    assert summary(dataset) == [
        ("c0", "ras-lps", True),
        ("c3", "outside", True),
        ("c4", "outside", False),
        ("c5", "collapsed", True),
        ("c6", "outside", True),
        ("c6", "zero", True),
    ]
    with pytest.raises(InputError, match=r"c0: .*RAS and LPS.*4 more"):
        refuse_if_wrong(dataset)


def test_ras_is_noticed_where_both_readings_fit_the_image(tmp_path):
    points = specimens(3, False)
    points[3] *= (-1, -1, 1)
    assert summary(write(tmp_path, points, centre=(0, 0, 0))) == [("c3", "ras-lps", False)]


def test_repeats_leaks_gaps_and_rare_landmarks(tmp_path):
    PIL.Image.open(picture(tmp_path / "a.png")).convert("RGB").save(tmp_path / "b.bmp")
    picture(tmp_path / "c.png", seed=1)
    rows = "a,a.png,p,train\nb,b.bmp,q,test\nc,c.png,p,test\nd,d.png,r,train"
    (tmp_path / "cases.csv").write_text("case,image,patient,split\n" + rows)
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y\na,tip,1,1\nb,tip,1,1\nc,tip,1,1\nc,rare,5,5\ne,tip,1,1")
    assert [str(finding) for finding in refuse_if_wrong(read_dataset(tmp_path))] == [
        "b: the same image as a, which is in the split 'train'",
        "c: the same patient as a, which is in another split",
        "d: left out: the image has no annotation",
        "e: left out: the annotation has no image",
        "placed in only one case: rare",
    ]
    assert summary(read_dataset(tmp_path))[2:4] == [("d", "not-annotated", False), ("e", "no-image", False)]
    (tmp_path / "c.png").write_bytes((tmp_path / "c.png").read_bytes()[:500])
    assert ("c", "unreadable", True) in summary(read_dataset(tmp_path))


def test_two_spellings_of_one_landmark_and_a_lacking_spacing(tmp_path):
    picture(tmp_path / "a.png")
    picture(tmp_path / "Zo\u00eb.png", seed=1)
    (tmp_path / "cases.csv").write_text("case,image,spacing_mm\na,a.png,0.3\nb,Zoe\u0308.png,", "utf-8")
    rows = "a,upper lip,1,1\nb,upper_lip.,1,1\na,1-12,5,5\nb,11-2,5,5\na,B,7,7\na,B.,8,8"
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y\n" + rows)
    assert summary(read_dataset(tmp_path))[:-1] == [("b", "spacing", False), (None, "spelling", True)]


def test_a_data_set_that_teaches_nothing_is_refused(tmp_path):
    assert summary(write(tmp_path, np.full((2, 8, 3), np.nan))) == [(None, "few-examples", True)]
    for path in tmp_path.glob("*.json"):
        path.unlink()
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y\nc0,tip,1,1")
    with pytest.raises(InputError, match=r"c0: .*3 coordinates, not 2"):
        refuse_if_wrong(read_dataset(tmp_path))


def test_checking_again_reads_only_the_images_that_have_changed(tmp_path, monkeypatch):
    opened, open_image = [], duplicates.open_image
    monkeypatch.setattr(duplicates, "open_image", lambda path: opened.append(path.name) or open_image(path))
    assert summary(write(tmp_path, specimens(3, False, count=4))) == summary(read_dataset(tmp_path)) == []
    (tmp_path / "new").write_bytes((tmp_path / "c0.nrrd").read_bytes())
    (tmp_path / "new").replace(tmp_path / "c3.nrrd")
    assert summary(read_dataset(tmp_path)) == [("c3", "repeated", False)]
    assert summary(read_dataset(tmp_path)) == [("c3", "repeated", False)]
    assert sorted(opened[:4]) == ["c0.nrrd", "c1.nrrd", "c2.nrrd", "c3.nrrd"]
    assert opened[4:] == ["c3.nrrd", "c0.nrrd", "c3.nrrd"]  # the changed one, then it and its match voxel by voxel
