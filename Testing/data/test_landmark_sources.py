import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.outputs import OutputFolder
from LandmarkCRFLib.data.phantoms import segmented_phantom, write_phantom_dataset
from LandmarkCRFLib.errors import InputError


@pytest.mark.parametrize("dimension", [2, 3])
def test_masks_alone_give_their_centroids_as_landmarks(tmp_path, dimension):
    marked = read_dataset(write_phantom_dataset(tmp_path, 5, dimension, masks=True, landmarks=4))
    for file in tmp_path.glob("*.mrk.json"):
        file.unlink()
    (tmp_path / "phantom005.seg.nrrd").unlink()
    alone = read_dataset(tmp_path)
    assert (alone.names, list(alone.left_out)) == (marked.names, ["phantom005"])
    absent = 0
    for case in alone.cases:
        geometry = alone.geometry(case)
        found = alone.annotation(case, geometry)
        assert found.known.all()
        np.testing.assert_allclose(found.points, marked.annotation(case, geometry).points, atol=1.2)
        absent += (~found.placed).sum()
    assert absent


def test_the_labels_column_and_labels_csv(tmp_path):
    image, positions, masks = segmented_phantom(3, 3, landmarks=2, crop=False)
    (tmp_path / "labels").mkdir()
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    sitk.WriteImage(masks.image("L5-S1") * 20 + masks.image("L4-L5") * 7, tmp_path / "labels" / "a.nii.gz")
    (tmp_path / "cases.csv").write_text("case,image,labels\na,a.nrrd,labels/a.nii.gz\n")
    (tmp_path / "Labels.csv").write_text("\ufeffValue;Name\n0;Background\n20;lower\n7;upper\n", encoding="utf-8")
    dataset = read_dataset(tmp_path)
    (case,) = dataset.cases
    assert dataset.names == ("lower", "upper")
    assert dataset.annotation(case, masks.geometry).points[0] == pytest.approx(positions["L5-S1"], abs=1)
    assert dataset.masks(case, masks.geometry)["upper"].count == masks["L4-L5"].count
    with pytest.raises(InputError, match="holds the input"):
        OutputFolder(tmp_path / "labels", dataset.cases)
    (tmp_path / "Labels.csv").write_text("value,name\n20,lower\n20,upper\n")
    with pytest.raises(InputError, match="line 3: the value 20 has two names"):
        read_dataset(tmp_path)
