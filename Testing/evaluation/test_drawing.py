import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.evaluation.contact_sheet import is_sheet, save_sheet
from LandmarkCRFLib.evaluation.drawing import Tile, make_tile


def scan_with_spot(dimension, seed):
    """An oblique, anisotropic image that is bright only around the returned point."""
    random = np.random.default_rng(seed)
    size = np.array([40, 50, 30][:dimension])
    spot = random.uniform(0.3, 0.7, dimension) * size
    pixels = np.exp(-((np.indices(size).T - spot) ** 2).sum(axis=-1) / 30)
    image = sitk.GetImageFromArray(pixels, isVector=False)
    image.SetSpacing(random.uniform(0.5, 1.5, dimension).tolist())
    image.SetOrigin(random.uniform(-50, 50, dimension).tolist())
    turn = random.uniform(-2, 2, 3) * ([0, 0, 1] if dimension == 2 else 1)
    image.SetDirection(Rotation.from_rotvec(turn).as_matrix()[:dimension, :dimension].ravel().tolist())
    return read_scan(image), np.array([image.TransformContinuousIndexToPhysicalPoint(spot.tolist())])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dimension", [2, 3])
def test_points_are_drawn_on_their_anatomy_in_every_view(dimension, seed):
    scan, points = scan_with_spot(dimension, seed)
    tile = make_tile("case", scan, points, size=200)
    bright = np.argwhere(tile.picture > 200)[:, ::-1] + 0.5
    nearest_view = np.linalg.norm(bright[:, None] - tile.points[:, 0], axis=2).argmin(axis=1)
    assert len(tile.points) == dimension - 1
    for view, (point,) in enumerate(tile.points):
        assert bright[nearest_view == view].mean(axis=0) == pytest.approx(point, abs=0.5)


def test_the_head_is_at_the_top_of_a_volume():
    scan = read_scan(sitk.GaussianSource(sitk.sitkFloat32, [20, 20, 60]))
    tile = make_tile("case", scan, np.array([(10.0, 9, 5), (10, 11, 55)]), size=60)
    assert tile.points[..., 1].tolist() == [[54.5, 4.5]] * 2


@pytest.mark.parametrize("label_points", [True, False])
def test_names_stay_text(tmp_path, label_points):
    scan, points = scan_with_spot(2, 0)

    def ink(name):
        tiles = [make_tile(name, scan, points, size=200)]
        save_sheet(tmp_path / "sheet.png", tiles, [name], "", label_points=label_points)
        return np.asarray(Image.open(tmp_path / "sheet.png"))

    # As mathematics these two would look the same, and the third would not parse.
    assert not np.array_equal(ink("$a b$"), ink("$ab$"))
    assert not np.array_equal(ink(r"$\frac{$"), ink("_椎骨\udce9"))


def test_a_dot_and_a_ring_are_centred_on_their_places_in_the_tile(tmp_path):
    dot, ring = (20.25, 31.5), (60.75, 10)
    tile = Tile("", np.full((50, 80), 100, np.uint8), np.array([[dot, (np.nan,) * 2]]), np.array([[ring] * 2]), False)
    save_sheet(tmp_path / "sheet.png", [tile], ["", ""], "", label_points=False)
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"), float)
    upper, left = np.argwhere((sheet == 100).all(axis=2)).min(axis=0)
    ink = np.abs(sheet[upper : upper + 50, left : left + 80] - 100).sum(axis=2)
    assert np.add(ndimage.center_of_mass(ink[:, :40])[::-1], 0.5) == pytest.approx(dot, abs=0.1)
    assert np.add(ndimage.center_of_mass(ink[:, 40:])[::-1], (40.5, 0.5)) == pytest.approx(ring, abs=0.1)


def test_a_sheet_is_told_from_other_pictures(tmp_path):
    scan, points = scan_with_spot(3, 0)
    tiles = [make_tile("absent", scan, points * np.nan, size=50), make_tile("outside", scan, points + 999, size=50)]
    save_sheet(tmp_path / "sheet.png", tiles, ["a"], "heading", label_points=True)
    Image.new("L", (5, 5)).save(tmp_path / "x-ray.png")
    (tmp_path / "text.png").write_text("no picture")
    assert [is_sheet(tmp_path / name) for name in ("sheet.png", "x-ray.png", "text.png")] == [True, False, False]
