import datetime
import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.io.images import reference_picture
from LandmarkCRFLib.segmentation.segmenter_file import read_summary
from LandmarkCRFLib.training.card import training_card
from Testing.compatibility.answers import VERSIONS

OLD_SEGMENTER = VERSIONS[0] / "segmenters" / "slice-segmenter.lcrf"
TOML = """\
title = "Bandscheiben, größer als üblich"
date = 2026-12-24
credit = '''Two
  lines'''
picture = 'pictures/a.png'

[definitions]
l4-l5 = "Second"
L5-S1 = "First"
"""


def decoded(content):
    return Image.open(io.BytesIO(content))


def test_training_fills_in_what_it_knows(flat_model, flat_cases):
    card, spacing = flat_model.card, sorted(flat_cases.geometry(flat_cases.cases[0]).spacing)
    assert (card.cases, card.patients, card.library_version) == (12, 12, lcrf.__version__)
    assert card.pixel_size == f"{spacing[0]:.3g} x {spacing[1]:.3g} mm"
    assert (datetime.date.today() - datetime.date.fromisoformat(card.date)).days in (0, 1)
    assert card.expected.startswith(f"{flat_model.expected.success:.1f} % of landmarks")
    assert (card.title, card.author, card.picture, card.definitions) == ("", "", None, {})


@pytest.mark.parametrize(
    ("plane", "view"),
    [
        (((0, 1, 0), (0.28, 0, -0.96)), "sagittal"),
        (((1, 0, 0), (0, 0, -1)), "coronal"),
        (((1, 0, 0), (0, 0.96, 0.28)), "axial"),
        (((0.6, 0.8, 0), (0, 0, -1)), "oblique"),
        (((1, 0, 0), (0, 1, 0)), ""),  # as in a radiograph's header
        (None, ""),
    ],
)
def test_the_view_follows_the_plane_and_patients_are_counted_once(flat_cases, plane, view):
    dataset = flat_cases.subset(replace(case, patient="one") for case in flat_cases.cases)
    vars(dataset)["plane"] = plane
    card = training_card(dataset, None)
    assert (card.view, card.cases, card.patients) == (view, 12, 1)
    assert training_card(dataset, {"view": "lateral"}).view == "lateral"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_toml_file_is_stored_with_the_model(flat_model, tmp_path, encoding, newline):
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (30, 20), "red").save(tmp_path / "pictures/a.png")
    (tmp_path / "card.toml").write_text(TOML, encoding, newline=newline)
    flat_model.with_card(tmp_path / "card.toml").save(tmp_path / "model.lcrf")
    card = lcrf.load_model(tmp_path / "model.lcrf").card
    assert card.rows()[0] == ("Title", "Bandscheiben, größer als üblich")
    assert (card.date, card.credit, card.expected) == ("2026-12-24", "Two lines", flat_model.card.expected)
    assert list(card.definitions.items()) == [("L5-S1", "First"), ("L4-L5", "Second")]
    assert decoded(card.picture).getpixel((29, 19)) == (255, 0, 0)
    assert b"a.png" not in (tmp_path / "model.lcrf").read_bytes()


def test_a_change_keeps_the_other_fields_and_an_empty_text_clears_one(flat_model):
    first = flat_model.with_card(title="A", author="B", definitions={"L5-S1": "C", "L4-L5": "D"})
    card = first.with_card(lcrf.Card(licence="E", cases=99), author="", definitions={"L5-S1": "", "L3-L4": "F"}).card
    assert (card.title, card.author, card.licence, card.cases) == ("A", "", "E", 12)
    assert card.definitions == {"L4-L5": "D", "L3-L4": "F"}
    assert first.card.author == "B" and flat_model.card.title == ""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('license = "MIT"', "did you mean 'licence'"),
        ('zzz = "a"', "the keys are title"),
        ("cases = 500", "recorded by training"),
        ("pixel_size = 0.5", "text in quotes"),
        ('title = "\\u001b[2J"', "control character"),
        (f'title = "{"a" * 2001}"', "limit is 2,000"),
        ('definitions = "a"', "must be a table"),
        ('[definitions]\nL5-S2 = "a"', "did you mean 'L5-S1'"),
        ('[definitions]\nauthor = "a"', r"above \[definitions\]"),
        ('[definitions]\nL5-S1 = "a"\nl5-s1 = "b"', "two definitions"),
        ('picture = "gone.png"', "gone.png: No such file"),
        ('picture = "card.toml"', "not a readable"),
        ("picture = 1", "path in quotes"),
        (r'picture = "C:\Users\me\a.png"', "single quotes"),
        (r'picture = "figures\ref.png"', "single quotes"),
    ],
    ids=lambda text: text[:25],
)
def test_a_wrong_card_names_its_file_and_the_cause(flat_model, tmp_path, text, cause):
    (tmp_path / "card.toml").write_text(text)
    with pytest.raises(lcrf.InputError, match=rf"card\.toml: .*{cause}"):
        flat_model.with_card(tmp_path / "card.toml")


def test_a_wrong_card_is_refused_before_training(flat_cases):
    done = []
    with pytest.raises(lcrf.InputError, match="no key 'titel'"):
        lcrf.train(flat_cases, card={"titel": "A"}, progress=lambda stage, share: done.append(share))
    assert done == [0]


def test_a_picture_keeps_only_what_a_viewer_shows(flat_model, tmp_path):
    def stored(picture, name, **options):
        picture.save(tmp_path / name, **options)
        content = flat_model.with_card(picture=tmp_path / name).card.picture
        assert b"Jane" not in content and decoded(content).info == {}
        return decoded(content)

    (exif := Image.Exif()).update({274: 6, 315: "Jane"})  # turned by 90 degrees, and the artist
    photo = stored(Image.new("RGB", (3000, 1500)), "a.jpg", exif=exif, comment="Jane", icc_profile=b"Jane")
    assert photo.size == (512, 1024)
    (notes := PngImagePlugin.PngInfo()).add_text("Patient", "Jane")
    assert stored(Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "b.png", pnginfo=notes).getpixel((0, 0)) == (255, 255, 255)
    deep = Image.fromarray(np.array([[1000, 1600, 4000]], np.uint16))
    assert np.asarray(stored(deep, "c.png")).tolist() == [[0, 51, 255]]


def test_a_cut_or_huge_picture_is_refused(flat_model, monkeypatch):
    Image.effect_noise((64, 64), 50).save(content := io.BytesIO(), "PNG")
    with pytest.raises(lcrf.InputError, match="not a readable"):
        flat_model.with_card(picture=content.getvalue()[:2000])
    monkeypatch.setattr(reference_picture, "MAX_PICTURE_PIXELS", 4000)
    with pytest.raises(lcrf.InputError, match="limit of 4,000 pixels"):
        flat_model.with_card(picture=content.getvalue())


@pytest.mark.parametrize("fields", [{"title": "a\x1b[2J"}, {"definitions": {"a\n": "b"}}, {"picture": b"<svg/>"}])
def test_a_stored_card_is_checked(flat_model, tmp_path, fields):
    replace(flat_model, card=lcrf.Card(**fields)).save(tmp_path / "model.lcrf")
    with pytest.raises(lcrf.InputError, match=r"damaged.*card"):
        lcrf.load_model(tmp_path / "model.lcrf")


def test_files_of_the_first_release_have_an_empty_card_that_can_be_filled(tmp_path):
    model = lcrf.load_model(VERSIONS[0] / "models" / "trees.lcrf")
    assert model.card == read_summary(OLD_SEGMENTER).card == lcrf.Card() and model.card.rows() == []
    model.with_card(title="Old").save(tmp_path / "model.lcrf")
    with zipfile.ZipFile(tmp_path / "model.lcrf") as file:
        assert json.loads(file.read("model.json"))["parts"]["card"]["title"] == "Old"
