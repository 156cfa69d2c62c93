"""`trees+unet` on members of four landmarks, beside one landmark that is in no chain."""

import math
from dataclasses import replace

import msgspec
import numpy as np
import pytest

import LandmarkCRFLib as lcrf
from Testing.appearance.chains.ladders import ANNOTATED, ladder, write_ladders
from Testing.appearance.phantom_models import settings_for


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    cases, path = (
        lcrf.read_dataset(write_ladders(tmp_path_factory.mktemp("ladders"), 12)),
        tmp_path_factory.mktemp("m") / "m",
    )
    lcrf.train(cases, settings=settings_for("trees+unet") | {"effort": 0.2, "spacing": 2.5, "mirroring": False}).save(
        path
    )
    return lcrf.load_model(path)


def test_every_corner_is_found_with_one_heatmap_a_member(model):
    assert model.localizer.network.detector.config.landmarks == ANNOTATED + 1
    for image, truth in map(ladder, range(100, 104)):
        found = model.predict(image).positions
        assert max(math.dist(found[key], point) for key, point in truth.items()) < 3


def test_the_network_finds_what_the_trees_search_overlooks(model):
    (image, truth), trees = ladder(100), model.localizer.trees
    image = model.predict(image).state.image
    centres = trees.chains.centres(np.array([truth[name] for name in model.names]))
    blind = replace(trees.follower, config=msgspec.structs.replace(trees.follower.config, peaks=1, rounds=0))
    alone, both = replace(trees, follower=blind), replace(model.localizer, trees=replace(trees, follower=blind))
    found = [
        np.nanmin(np.linalg.norm(each.propose(image).positions - centres[:, None], axis=-1), 1) < 3
        for each in (alone, both)
    ]
    assert found[0].sum() <= 2 < found[1].sum()
