import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import binary_erosion, distance_transform_edt, gaussian_filter

from LandmarkCRFLib.evaluation.overlap import overlap
from LandmarkCRFLib.geometry.masks import Mask
from LandmarkCRFLib.io.images.itk import grid_of


@pytest.mark.parametrize("seed", range(6))
def test_against_itk_and_a_distance_transform(seed):
    random = np.random.default_rng(seed)
    dimension = 2 + seed % 2
    spacing = random.uniform(0.5, 3, dimension)
    one, other = (gaussian_filter(random.normal(size=(14, 17, 12)[:dimension]), 2) > 0 for _ in range(2))
    one[:3] = other[:, :2] = False
    images = [sitk.GetImageFromArray(array.T.astype(np.uint8)) for array in (one, other)]
    centres = []
    for image in images:
        image.SetSpacing(spacing.tolist())
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(image)
        centres.append(shapes.GetCentroid(1))
    measures = sitk.LabelOverlapMeasuresImageFilter()
    measures.Execute(*images)
    borders = [array ^ binary_erosion(array) for array in (one, other)]
    ways = np.concatenate([distance_transform_edt(~a, spacing)[b] for a, b in (borders, borders[::-1])])

    found = overlap(Mask.of(one), Mask.of(other), grid_of(images[0], "a").geometry("a"))
    assert found == pytest.approx((measures.GetDiceCoefficient(), ways.mean(), np.linalg.norm(np.subtract(*centres))))


def test_pixels_become_millimetres_and_a_missing_mask_scores_nothing():
    geometry = grid_of(sitk.Image(9, 9, sitk.sitkUInt8), "a").geometry("a", "px", spacing_mm=0.5)
    one, other = (Mask(corner, np.ones((1, 1), bool)) for corner in ((1, 1), (4, 5)))
    assert overlap(one, other, geometry) == (0, 2.5, 2.5)
    assert overlap(one, one, geometry) == (1, 0, 0)
    assert overlap(None, one, geometry) == overlap(one, None, geometry) == (0, None, None)
