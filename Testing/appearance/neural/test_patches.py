"""Training patches and sliding windows keep the image and the points together."""

import numpy as np
import pytest
import SimpleITK as sitk
from torch import nn

from LandmarkCRFLib.appearance.augmentation import Augmentation
from LandmarkCRFLib.appearance.examples import Example
from LandmarkCRFLib.appearance.neural.architectures import PoseMachine
from LandmarkCRFLib.appearance.neural.batches import Sampler, deformed
from LandmarkCRFLib.appearance.neural.config import NetworkConfig
from LandmarkCRFLib.appearance.neural.detector import NetworkDetector, window_starts
from LandmarkCRFLib.appearance.neural.localizers import PoseMachineLocalizer
from LandmarkCRFLib.appearance.neural.training import HELD_OUT_UNTIL, HeatmapObjective, train_network
from LandmarkCRFLib.appearance.view import whole_view
from LandmarkCRFLib.appearance.working_image import Preprocessing
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.networks.fitting import Budget
from LandmarkCRFLib.progress import silent

AUGMENTATION = Augmentation(0.3, 0.1, 0.0, 0.0)


def blob(shape, point, sigma):
    return np.exp(-((np.moveaxis(np.indices(shape), 0, -1) - point) ** 2).sum(-1) / (2 * sigma**2)).astype("f4")


def centre_of(values):
    weights = (values - (values.max() + values.min()) / 2).clip(0)
    return (np.indices(values.shape) * weights).reshape(values.ndim, -1).sum(1) / weights.sum()


def example_with(point, shape, patient=0):
    scan = read_scan(sitk.GetImageFromArray(blob(shape, point, 2.5).T.copy(), isVector=False))
    return Example(Preprocessing((1.0, 1.0)).apply(scan), np.array([point]), np.array([True]), patient, 0)


def config_with(patch, max_window=1):
    return NetworkConfig(1, 1, 2.0, 2, 0, patch, (8, 8), 2, 3, max_window)


@pytest.mark.parametrize("shape", [(60, 90), (20, 40, 50)])
def test_an_elastic_deformation_moves_points_with_the_image(shape):
    point, moves = 0.43 * np.array(shape), []
    for seed in range(4):
        image, moved = deformed(blob(shape, point, 1.5)[None], point[None], 0.1, np.random.default_rng(seed))
        assert centre_of(image[0]) == pytest.approx(moved[0], abs=0.2)
        moves.append(np.linalg.norm(moved - point))
    assert max(moves) > 1


@pytest.mark.parametrize(("shape", "patch"), [((70, 90), (20, 24)), ((30, 50, 40), (18, 14, 16))])
def test_a_patch_shows_the_landmark_where_it_says(shape, patch):
    example = example_with(0.4 * np.array(shape), shape)
    batch = Sampler(config_with(patch), AUGMENTATION, 0.04, 30).draw([example], np.random.default_rng(0))
    well_inside = ((batch.points[:, 0] > 3) & (batch.points[:, 0] < np.array(patch) - 4)).all(1)
    assert well_inside.sum() >= 4 and np.isfinite(batch.points[:, 0, 0]).mean() > 0.7
    for (inside, image), point in zip(batch.images[well_inside], batch.points[well_inside, 0], strict=True):
        assert centre_of(image + 2 * inside) / 2 == pytest.approx(point, abs=0.2)


def test_each_halving_halves_the_voxels():
    sampler, example = Sampler(config_with((20, 24)), AUGMENTATION, 0, 4), example_with((9.0, 9.0), (30, 30))
    shapes = [sampler.draw([example], np.random.default_rng(0), halvings).images.shape for halvings in range(4)]
    assert shapes == [(4, 2, 40, 48), (2, 2, 40, 48), (2, 2, 40, 24), (2, 2, 20, 24)]


class Brightness(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, images):
        self.seen.append(tuple(images.shape[2:]))
        return [(images[:, 1:] + 2 * images[:, :1])[(..., *[slice(None, None, 2)] * (images.ndim - 2))].float()]


@pytest.mark.parametrize(("shape", "patch"), [((70, 90), (12, 60)), ((30, 50, 40), (20, 9, 12))])
def test_windows_add_up_to_one_pass_and_never_grow(shape, patch):
    point = 0.37 * np.array(shape)
    image, network = example_with(point, shape).image, Brightness()
    sliding = NetworkDetector(network, config_with(patch))
    whole = NetworkDetector(Brightness(), config_with((30,) * len(shape), max_window=4))
    in_windows, at_once = (each.heatmaps(image, whole_view(image, 1.0), 1.0).logits for each in (sliding, whole))
    assert in_windows == pytest.approx(at_once, abs=1e-4)
    assert len(network.seen) > 5 and set(network.seen) == {tuple(2 * length for length in patch)}
    assert PoseMachineLocalizer(sliding).propose(image).positions[0, 0] == pytest.approx(
        point, abs=1.5
    )  # the blob has a flat top


def test_windows_lie_at_most_a_third_apart():
    assert window_starts(96, 48, 1 / 3) == [0, 16, 32, 48]
    assert window_starts(50, 48, 1 / 3) == [0, 2]
    assert window_starts(40, 48, 1 / 3) == [-4]


def test_the_snapshot_knows_nothing_of_the_unseen_patients():
    class Watched(HeatmapObjective):
        def forward(self, outputs, batch, done):
            patients.append({example.patient for example in batch.examples})
            return super().forward(outputs, batch, done)

    def trained_on(examples):
        sampler = Sampler(config_with((8, 8)), AUGMENTATION, 0, 6)
        return train_network(examples, PoseMachine, sampler, Watched(), Budget(1, 8), 0.01, 0, silent)

    examples, patients = [example_with((5.0 + k, 8.0), (16, 16), k // 2) for k in range(6)], []
    first = trained_on(examples)
    (unseen,) = first.held_out
    assert [unseen in some for some in patients] == [step / 8 >= HELD_OUT_UNTIL for step in range(8)]
    second = trained_on([example_with((3.0, 3.0), (16, 16), unseen) if e.patient == unseen else e for e in examples])
    np.testing.assert_equal(first.snapshot.save().arrays, second.snapshot.save().arrays)
    assert not np.array_equal(*(trained.final.save().arrays["head.layer.weight"] for trained in (first, second)))
