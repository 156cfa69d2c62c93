import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.evaluation.overlay import save_overlay
from LandmarkCRFLib.geometry.masks import Mask


def test_a_volume_is_drawn_the_same_however_it_is_stored_with_the_head_up(tmp_path):
    values = np.zeros((90, 60, 5), np.uint8)  # z, y, x
    values[60:80, 20:40, 1] = 200
    image, pictures = sitk.GetImageFromArray(values), []
    for orientation in ("LPS", "IAR"):
        scan = read_scan(sitk.DICOMOrient(image, orientation))
        points = dict(zip("AB", scan.geometry.from_user(np.array([(1.0, 30, 70), (1, 30, 10)])), strict=True))
        save_overlay(tmp_path / "a.png", scan, points, {"A": Mask.of(scan.pixels[0])}, title="$\\no$", credit="")
        pictures.append(np.asarray(Image.open(tmp_path / "a.png").convert("RGB"), float))
    assert np.abs(pictures[0] - pictures[1]).mean() < 0.5
    rows, _ = np.nonzero((pictures[0][..., 0] > 250) & (abs(pictures[0][..., 1] - 218) < 8))  # red over white
    assert len(rows) > 30_000 and np.median(rows) / len(pictures[0]) == pytest.approx(0.18, abs=0.03)
