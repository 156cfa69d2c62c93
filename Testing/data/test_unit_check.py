import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.cases import Case
from LandmarkCRFLib.data.check import check_dataset, refuse_wrong_annotations
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.errors import InputError
from Testing.conftest import SHARED
from Testing.data.makers import markups

WIDE = np.array([(0.22, 0.25, 0.25), (0.75, 0.28, 0.4), (0.68, 0.76, 0.65), (0.27, 0.68, 0.55)])
PICTURE, STACK = np.array((200, 160)), np.array((40, 36, 32))


def spots(shares, size, count=8, seed=0, jitter=0.015, on_slices=False):
    """Each case's pixel indices, and its noisy [x, y(, z)] image with a bright spot at each."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        points = (shares[:, : len(size)] + random.uniform(-jitter, jitter, (len(shares), len(size)))) * size
        points[:, 2:] = points[:, 2:].round() if on_slices else points[:, 2:]
        lines = np.ix_(*map(np.arange, size))
        squares = np.min([sum((line - at) ** 2 for line, at in zip(lines, point, strict=True)) for point in points], 0)
        yield points, (180 * np.exp(-squares / 6) + random.uniform(0, 50, size)).astype("u1")


def write(folder, cases, form, factors=1.0):
    """`factors` multiply the coordinates: one for all, one an axis, or one row a case."""
    cases, lines = list(cases), []
    for number, (points, pixels) in enumerate(cases):
        factor = np.broadcast_to(factors, (len(cases), pixels.ndim))[number]
        if pixels.ndim == 2:
            PIL.Image.fromarray(pixels.T).save(folder / f"c{number}.png")
        else:
            sitk.WriteImage(sitk.GetImageFromArray(pixels.T), folder / f"c{number}.{form}")
        if form == "tps":
            rows = (points * (1, -1) + (0, pixels.shape[1])) * factor
            lines += [f"LM={len(rows)}", *(f"{x} {y}" for x, y in rows), f"ID=c{number}"]
        elif form == "csv":
            lines += [f"c{number},p{row},{x},{y}" for row, (x, y) in enumerate(points * factor)]
        else:
            markups(folder / f"c{number}.mrk.json", {f"p{row}": point for row, point in enumerate(points * factor)})
    if lines:
        (folder / f"landmarks.{form}").write_text("\n".join(["case,landmark,x,y"] * (form == "csv") + lines))
    return read_dataset(folder)


def fatal(dataset):
    return [(finding.case, finding.kind) for finding in check_dataset(dataset) if finding.fatal]


@pytest.mark.parametrize(
    ("form", "size", "factors"),
    [
        ("tps", PICTURE, 0.1),
        ("tps", PICTURE, np.linspace(0.02, 0.3, 5)[:, None]),
        ("csv", PICTURE, 0.3),
        ("csv", PICTURE, (1, 0.1)),
        ("csv", PICTURE, (0.1, 1)),
        ("tif", STACK, (1, 1, 0.1)),
        ("tif", STACK, (1, 1, 0.4)),
        ("nrrd", STACK, 0.1),
    ],
)
def test_points_in_another_unit_are_refused(tmp_path, form, size, factors):
    cases = list(spots(WIDE, size, 5))
    assert fatal(write(tmp_path, cases, form, factors)) == [(f"c{number}", "unit") for number in range(5)]


@pytest.mark.parametrize(
    ("form", "size", "factors", "landmarks"),
    [
        ("tps", PICTURE, 0.5, 4),
        ("csv", PICTURE, 0.65, 4),
        ("csv", PICTURE, 0.5, 1),
        ("tif", STACK, (1, 1, 0.6), 4),
        ("tif", STACK, 0.5, 4),
        ("tif", STACK, (0.5, 0.5, 1), 4),
        ("tif", STACK, (1, 1, 1.35), 4),
        ("nrrd", STACK, (1, 1, 0.5), 4),
    ],
)
def test_a_mild_factor_is_found_by_the_pixels(tmp_path, form, size, factors, landmarks):
    cases = list(spots(WIDE[-landmarks:], size, 6, jitter=0.07))
    with pytest.raises(InputError, match="multiplied by about"):
        refuse_wrong_annotations(write(tmp_path, cases, form, factors))


@pytest.mark.parametrize(("form", "size"), [("tps", PICTURE), ("csv", PICTURE), ("tif", STACK), ("nrrd", STACK)])
def test_points_that_leave_room_for_a_factor_pass(tmp_path, form, size):
    assert fatal(write(tmp_path, spots(WIDE * 0.7, size, 5, jitter=0.05), form)) == []


@pytest.mark.parametrize(("spacing", "count"), [(0.5, 2), (0.8, 2), (0.9, 4), (1.25, 4)])
def test_clicked_slices_show_their_spacing(tmp_path, spacing, count):
    cases = list(spots(WIDE, STACK, count, jitter=0.05, on_slices=True))
    assert fatal(write(tmp_path, cases, "tif")) == []
    with pytest.raises(InputError, match=f"steps of {spacing} slices"):
        refuse_wrong_annotations(write(tmp_path, cases, "tif", (1, 1, spacing)))


def test_the_mean_of_two_raters_may_lie_between_slices(tmp_path):
    cases = list(spots(WIDE * (1, 1, 0.6), STACK, 4, jitter=0.05))
    for points, _ in cases:
        points[:, 2] = (2 * points[:, 2]).round() / 2
    assert fatal(write(tmp_path, cases, "tif")) == []


def test_the_voxel_size_that_imagej_wrote_is_evidence(tmp_path):
    cases = list(spots(WIDE, STACK, 2))

    def stacks(factors):
        write(tmp_path, cases, "tif", factors)
        for number, (_, pixels) in enumerate(cases):
            first, *rest = map(PIL.Image.fromarray, pixels.T)
            tags = {"description": "ImageJ=1.54f\nunit=mm\nspacing=0.7\n", "resolution": 1.25, "resolution_unit": 1}
            first.save(tmp_path / f"c{number}.tif", save_all=True, append_images=rest, **tags)
        return read_dataset(tmp_path)

    assert fatal(stacks(1)) == []
    with pytest.raises(InputError, match="ImageJ"):
        refuse_wrong_annotations(stacks((0.8, 0.8, 0.7)))


@pytest.mark.parametrize(("count", "jitter"), [(12, 0), (12, 0.003), (3, 0), (2, 0)])
def test_aligned_images_pass_with_their_points_in_a_corner(tmp_path, count, jitter):
    shares = WIDE / (3 if count > 2 else 7)
    assert fatal(write(tmp_path, spots(shares, PICTURE, count, jitter=jitter), "csv")) == []


def test_the_frame_of_aligned_pictures_does_not_clear_shrunk_points(tmp_path):
    cases = list(spots(WIDE, PICTURE, jitter=0))
    for _, pixels in cases:
        pixels[:, :4] = 255
    assert len(fatal(write(tmp_path, cases, "csv", 0.05))) == 8


def test_no_pixels_are_read_where_the_points_fill_the_image(tmp_path, monkeypatch):
    dataset = write(tmp_path, spots(WIDE * 1.2, PICTURE), "csv")
    read = []
    monkeypatch.setattr(Case, "read_scan", read.append)
    refuse_wrong_annotations(dataset)
    assert read == []


@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_cases_suffice(tmp_path, count):
    assert len(fatal(write(tmp_path, spots(WIDE, PICTURE, count), "tps", 0.1))) == count


def test_single_cases_in_another_unit_are_refused(tmp_path):
    factors = np.array([1, 1, 0.1, 1, 1, 1, 0.05, 1])[:, None]
    assert fatal(write(tmp_path, spots(WIDE, PICTURE), "tps", factors)) == [("c2", "unit"), ("c6", "unit")]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "shares",
    [0.45 + WIDE / 10, 0.85 + WIDE / 10, WIDE / 4, 0.02 + WIDE / 10, WIDE * (1, 0.12, 1), WIDE[:1] / 8],
    ids=["centre", "far corner", "near corner", "tight in the near corner", "along the border", "single"],
)
def test_landmarks_that_really_lie_close_together_pass(tmp_path, shares, seed):
    assert fatal(write(tmp_path, spots(shares, PICTURE, seed=seed), "csv")) == []


def test_a_small_specimen_may_lie_anywhere(tmp_path):
    places = [(0, 0), (0.02, 0.01), (0.7, 0), (0.4, 0.4), (0, 0.7), (0.7, 0.7)]
    cases = [next(spots(WIDE[:, :2] / 8 + place, PICTURE, seed=seed)) for seed, place in enumerate(places)]
    assert fatal(write(tmp_path, cases, "csv")) == []


@pytest.mark.parametrize("slices", [(0, 0, 0, 0), (1.5, 1.5, 1.5, 1.5), (0, 1, 2, 1)])
def test_landmarks_on_the_first_slices_pass(tmp_path, slices):
    cases = [(np.column_stack([points[:, :2], slices]), pixels) for points, pixels in spots(WIDE, STACK, 4)]
    assert fatal(write(tmp_path, cases, "tif")) == []


def test_one_point_at_zero_is_refused_where_the_landmark_lies_elsewhere(tmp_path):
    cases = list(spots(WIDE, PICTURE))
    cases[1][0][2] = cases[5][0][2] = 0
    assert fatal(write(tmp_path, cases, "csv")) == [("c1", "zero"), ("c5", "zero")]


@pytest.mark.parametrize(("usual", "expected"), [((-9, 8, 7), [("c0", "zero")]), ((0, -2, -1), [])])
def test_minus_one_inside_a_volume_is_refused_where_the_landmark_lies_elsewhere(tmp_path, usual, expected):
    for number, (_, pixels) in enumerate(spots(WIDE, STACK, 4)):
        image = sitk.GetImageFromArray(pixels.T)
        image.SetOrigin((-20, -18, -16))
        sitk.WriteImage(image, tmp_path / f"c{number}.nrrd")
    rows = [f"c{number},tip,{x},{y},{z}\n" for number, (x, y, z) in enumerate([(-1, -1, -1), usual, usual, usual])]
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y,z\n" + "".join(rows))
    assert fatal(read_dataset(tmp_path)) == expected


@pytest.mark.needs_shared("inputs")
@pytest.mark.parametrize("name", ["tps-scaled-units", "tiff-stack-markups"])
def test_the_shared_examples_are_refused(name):
    dataset = read_dataset(SHARED / "inputs" / name)
    assert fatal(dataset) == [(case.name, "unit") for case in dataset.cases]
