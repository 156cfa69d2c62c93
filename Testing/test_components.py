"""Stored components: their file, and their upgrading."""

from dataclasses import replace

import numpy as np

from LandmarkCRFLib.components import Component, upgraded
from LandmarkCRFLib.io.archive import format_of, open_component, write_component


def test_a_tree_comes_back_from_its_file_with_each_array_at_its_own_component(tmp_path):
    leaf = Component("leaf", 3, {"name": "Zo\u00eb"}, {"values": np.arange(3), "deep/values": np.ones(2)})
    branch = Component("branch", 1, {}, {}, {"a": leaf})
    write_component(tmp_path / "file", Component("root", 2, {"size": [1, 2]}, {"own": np.zeros(1)}, {"ab": branch}))
    with open_component(tmp_path / "file", "root") as root:
        found = root.parts["ab"].parts["a"]
    assert (format_of(tmp_path / "file"), root.version, root.fields) == ("root", 2, {"size": [1, 2]})
    assert (list(root.arrays), root.parts["ab"].arrays, found.fields) == (["own"], {}, leaf.fields)
    np.testing.assert_equal(dict(found.arrays), leaf.arrays)


def test_migrations_run_in_a_chain_and_reach_the_parts_that_an_earlier_one_made():
    migrations = {
        ("root", 1): lambda old: Component("root", 2, {}, {}, {"part": Component("part", 1, old.fields)}),
        ("part", 1): lambda old: replace(old, version=2, fields={"mm": 10 * old.fields["cm"]}),
        ("part", 2): lambda old: replace(old, version=3, fields={"um": 1000 * old.fields["mm"]}),
    }
    new = upgraded(Component("root", 1, {"cm": 2}), migrations)
    assert new == Component("root", 2, {}, {}, {"part": Component("part", 3, {"um": 20_000})})
    assert upgraded(new, migrations) == new
