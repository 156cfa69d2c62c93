import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import TILT, assert_same_scan, picture, volume


def restored(image, random):
    """The same voxels at the same places, stored in a random axis order with random flips."""
    dimension = image.GetDimension()
    permuted = sitk.PermuteAxes(image, random.permutation(dimension).tolist())
    return sitk.Flip(permuted, (random.random(dimension) < 0.5).tolist())


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("size", [(6, 7, 8), (6, 7, 1), (1, 7, 8), (6, 1, 8)])
def test_the_frame_does_not_depend_on_storage(size, seed):
    random = np.random.default_rng(seed)
    turns = [np.eye(3), Rotation.from_euler("z", 45, degrees=True).as_matrix()]
    image = volume(size, direction=turns[seed] if seed < 2 else Rotation.from_quat(random.normal(size=4)).as_matrix())
    scan = read_scan(restored(image, random))
    assert_same_scan(scan, read_scan(image), 1e-9)

    index = [int(side) - 1 for side in size]
    physical = [image.TransformIndexToPhysicalPoint(index), image.GetOrigin()]
    points = scan.geometry.from_user(physical)
    assert scan.pixels[0][tuple(scan.geometry.to_index(points)[0].round().astype(int))] == image[index]
    np.testing.assert_allclose(scan.geometry.to_user(points), physical, atol=1e-9)
    np.testing.assert_allclose(scan.geometry.to_physical(points), physical, atol=1e-9)
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(np.linalg.norm(np.subtract(*physical)))


@pytest.mark.parametrize(("size", "expected"), [((6, 7, 1), (1, 2)), ((6, 1, 8), (1, -3)), ((1, 7, 8), (2, -3))])
def test_a_slice_is_framed_as_a_radiologist_views_it(size, expected):
    geometry = read_scan(volume(size, direction=np.eye(3))).geometry
    np.testing.assert_allclose(geometry.from_user([(1, 2, 3)]), [expected])


@pytest.mark.parametrize("unit", ["mm", "px"])
@pytest.mark.parametrize("size", [(6, 7, 8), (6, 1, 8)])
def test_image_of_lies_in_the_source_space(size, unit):
    image = volume(size)
    scan = read_scan(image, unit=unit)
    every_second = np.diag([2.0] * scan.geometry.dimension + [1])
    coarse = scan.pixels[0][(slice(None, None, 2),) * scan.geometry.dimension]
    placed = scan.geometry.image_of(coarse, scan.geometry.affine @ every_second)
    assert (
        placed[1, 2, 0] == image[image.TransformPhysicalPointToIndex(placed.TransformIndexToPhysicalPoint((1, 2, 0)))]
    )
    assert placed.GetOrigin() == pytest.approx(image.GetOrigin())


def test_a_picture_gives_the_same_pixels_by_every_route(tmp_path):
    path = picture(tmp_path / "a.jpg", dpi=(254, 127))
    by_path, by_image = read_scan(path).geometry, read_scan(sitk.ReadImage(path), unit="px").geometry
    np.testing.assert_allclose(by_path.to_user([(25, 10)]), [(25, 10)])
    np.testing.assert_allclose(by_image.to_user([(25, 10)]), [(2.5, 2)])
    for geometry in (by_path, by_image):
        assert (geometry.unit, geometry.mm_per_unit) == ("px", None)
        np.testing.assert_allclose(geometry.affine, np.eye(3))
        np.testing.assert_allclose(geometry.to_physical([(25, 10)]), [(2.5, 2, 0)])


def test_a_model_in_millimetres_needs_a_pictures_spacing(tmp_path):
    path = picture(tmp_path / "a.jpg", dpi=(254, 254))
    with pytest.raises(InputError, match=r"a\.jpg.*spacing_mm"):
        read_scan(path, unit="mm")
    for source, user in ((path, (20, 10)), (sitk.ReadImage(path), (2, 1))):
        geometry = read_scan(source, unit="mm", spacing_mm=0.3).geometry
        np.testing.assert_allclose(geometry.to_index([(6, 3)]), [(20, 10)])
        np.testing.assert_allclose(geometry.to_user([(6, 3)]), [user])
    assert read_scan(path, spacing_mm=0.3).geometry.mm_per_unit == 0.3
    with pytest.raises(InputError, match="positive"):
        read_scan(path, spacing_mm=0)


def test_contains_ends_at_the_border_of_the_last_voxel():
    geometry = read_scan(volume()).geometry
    points = geometry.from_index([(-0.49, 0, 7.49), (-0.51, 0, 0), (0, 0, 9), (np.nan,) * 3])
    assert geometry.contains(points).tolist() == [True, False, False, False]
    assert geometry.far_outside(points).tolist() == [False, False, True, False]
    assert np.isnan(geometry.from_physical(geometry.to_physical(points))[3]).all()


def test_z_may_be_left_out_only_on_an_axial_slice():
    np.testing.assert_allclose(read_scan(volume((6, 7, 1), direction=np.eye(3))).geometry.from_user([(1, 2)]), [(1, 2)])
    for image in (volume((6, 7, 1), direction=TILT), volume(direction=np.eye(3))):
        with pytest.raises(InputError, match="3 coordinates, not 2"):
            read_scan(image).geometry.from_user([(1, 2)])
