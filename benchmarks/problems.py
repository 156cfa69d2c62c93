"""Problems that the automatic plan was not tuned to, made from phantoms and from the public sets' training cases."""

import csv
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom

MOUSE_VOXEL = 0.1


class Specimen(NamedTuple):
    image: sitk.Image
    points: np.ndarray  # in the image's physical space; NaN where absent
    mm_per_unit: float = 1.0


class Problem(NamedTuple):
    title: str
    specimens: Callable[[Path], Iterator[Specimen]]  # from DATA_FOLDER
    training: int  # so many come first
    test: int
    radius: float  # mm
    suffix: str = ".nrrd"
    tells_spacing: bool = False


def write_dataset(folder: Path, specimens: Sequence[Specimen], problem: Problem) -> Path:
    cases = [["case", "image", "spacing_mm"]]
    landmarks = [["case", "landmark", *"xyz"[: specimens[0].points.shape[1]]]]
    for case, (image, points, mm_per_unit) in enumerate(specimens):
        sitk.WriteImage(image, folder / f"{case}{problem.suffix}")
        cases.append([case, f"{case}{problem.suffix}", mm_per_unit if problem.tells_spacing else ""])
        landmarks += [[case, f"P{n}", *point] for n, point in enumerate(points) if np.isfinite(point).all()]
    for name, rows in (("cases.csv", cases), ("landmarks.csv", landmarks)):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return folder


def public(name: str, data: Path, chosen: Sequence[int] | slice = slice(None)) -> Iterator[Specimen]:
    dataset = lcrf.read_dataset(data / name, "train")
    for case in dataset.cases:
        image, geometry = sitk.ReadImage(case.images[0], sitk.sitkUInt8), dataset.geometry(case)
        if dataset.unit == "px":
            image.SetSpacing((1, 1))
        yield Specimen(image, geometry.to_user(dataset.annotation(case, geometry).points)[chosen], case.spacing_mm or 1)


def spines(_data: Path, dimension: int = 2, **options: object) -> Iterator[Specimen]:
    for seed in range(10_000):
        image, discs = spine_phantom(seed, dimension, **options)
        yield Specimen(image, np.array([at or [np.nan] * dimension for at in discs.values()]))


def blended(data: Path) -> Iterator[Specimen]:
    """200 points, each at a fixed place in a triangle of the skull's landmarks."""
    random = np.random.default_rng(0)
    corners = np.array([random.choice(19, 3, replace=False) for _ in range(200)])
    weights = random.dirichlet([0.7] * 3, 200)[..., None]
    for specimen in public("ceph", data):
        yield specimen._replace(points=(weights * specimen.points[corners]).sum(1))


def leaves(_data: Path, count: int) -> Iterator[Specimen]:
    """Smooth outlines with one tip, and points at equal steps along them."""
    random, turn = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 721)
    grid = np.add.outer(1j * np.arange(300), np.arange(400))
    while True:
        radius = 1 + 0.25 * np.cos(2 * turn) + 0.3 * np.exp(-6 * np.minimum(turn, 2 * np.pi - turn))
        radius += sum(random.normal(0, 0.1 / k) * np.cos(k * turn + random.uniform(0, 7)) for k in range(2, 6))
        pose = random.uniform(75, 100) * np.exp(1j * random.uniform(-0.3, 0.3))
        centre = 190 + 150j + complex(*random.uniform(-25, 25, 2))
        outline, local = centre + pose * radius * np.exp(1j * turn), (grid - centre) / pose
        depth = abs(pose) * (np.interp(np.angle(local) % (2 * np.pi), turn, radius) - abs(local))
        grey = 60 + random.uniform(60, 120) * np.clip(0.5 + depth / 2, 0, 1) + random.normal(0, 8, grid.shape)
        travelled = np.r_[0, abs(np.diff(outline)).cumsum()]
        points = np.interp(np.linspace(0, travelled[-1], count, endpoint=False), travelled, outline)
        yield Specimen(sitk.GetImageFromArray(grey.clip(0, 255).astype(np.uint8)), np.c_[points.real, points.imag])


def tumbled(specimens: Iterator[Specimen], shrinking: float) -> Iterator[Specimen]:
    """Shrunk, turned any way, and sampled in an upright box of noise."""
    random = np.random.default_rng(0)
    for image, points, _ in specimens:
        matrix = Rotation.random(random_state=random).as_matrix() / shrinking
        corners = [image.TransformIndexToPhysicalPoint((np.array(image.GetSize()) * at).tolist()) for at in _CORNERS]
        moved = corners @ matrix.T
        size = np.ceil(np.ptp(moved, axis=0) / MOUSE_VOXEL).astype(int).tolist()
        back = sitk.AffineTransform(np.linalg.inv(matrix).ravel().tolist(), (0, 0, 0))
        turned = sitk.Resample(image, size, back, sitk.sitkLinear, moved.min(0).tolist(), [MOUSE_VOXEL] * 3)
        grey = sitk.GetArrayFromImage(turned)
        noisy = sitk.GetImageFromArray(np.where(grey > 0, grey, random.integers(10, 40, grey.shape, np.uint8)))
        noisy.CopyInformation(turned)
        yield Specimen(noisy, points @ matrix.T)


_CORNERS = list(np.ndindex(2, 2, 2))


def mouse(data: Path) -> Iterator[Specimen]:
    """A short spine with its discs and the canal behind them, so that the points show how it is rolled."""
    whole = spines(data, 3, landmarks=4, spacing=1.5, rotation=0, crop=False)
    return tumbled((each._replace(points=np.r_[each.points, each.points + np.array([0, 26, 0])]) for each in whole), 15)


def mouse_chain(data: Path) -> Iterator[Specimen]:
    return tumbled(public("vertebrae", data), 22)


def resolutions(data: Path) -> Iterator[Specimen]:
    for index, (image, points, mm_per_unit) in enumerate(public("ceph", data)):
        factor = 1 + index % 3
        smaller = sitk.GetImageFromArray(sitk.GetArrayFromImage(sitk.BinShrink(image, [factor] * 2)))
        yield Specimen(smaller, (points + 0.5) / factor - 0.5, mm_per_unit * factor)


def slabs_first(whole: Callable[[Path], Iterator[Specimen]], count: int, data: Path) -> Iterator[Specimen]:
    """The first `count` are cut to 20 mm from left to right."""
    for index, specimen in enumerate(whole(data)):
        image = specimen.image
        if index < count:
            middle = image.TransformPhysicalPointToIndex(np.nanmean(specimen.points, 0).tolist())[0]
            half = round(10 / image.GetSpacing()[0])
            image = image[max(0, middle - half) : middle + half + 1]
        yield specimen._replace(image=image)


ceph, vertebrae = partial(public, "ceph"), partial(public, "vertebrae")
_PICTURES = {"suffix": ".png", "tells_spacing": True}
PROBLEMS = {
    "5-cases": Problem("5 skulls", ceph, 5, 30, 4, **_PICTURES),
    "5-volumes": Problem("5 spine volumes", vertebrae, 5, 7, 10),
    "500-cases": Problem("500 phantoms", spines, 500, 50, 5),
    "1-landmark": Problem("1 landmark, skulls", partial(ceph, chosen=[0]), 30, 30, 4, **_PICTURES),
    "1-in-3d": Problem("1 vertebra among its likes", partial(vertebrae, chosen=[2]), 8, 4, 10),
    "2-landmarks": Problem("2 landmarks, skulls", partial(ceph, chosen=[0, 9]), 30, 30, 4, **_PICTURES),
    "200-landmarks": Problem("200 landmarks, skulls", blended, 30, 20, 4, **_PICTURES),
    "contour": Problem("40 points on a smooth outline", partial(leaves, count=40), 30, 20, 8),
    "contour-200": Problem("200 points on a smooth outline", partial(leaves, count=200), 30, 20, 8),
    "mouse": Problem("Phantom at 0.1 mm, turned any way", mouse, 12, 8, 0.5),
    "mouse-chain": Problem("Spine volumes at 0.1 mm, turned any way", mouse_chain, 8, 4, 0.5),
    "resolutions": Problem("Skulls at three resolutions", resolutions, 30, 30, 4, **_PICTURES),
    "resolutions-untold": Problem("The same without `spacing_mm`", resolutions, 30, 30, 4, ".png"),
    "slabs": Problem("Slabs of 20 mm, then whole volumes", partial(slabs_first, vertebrae, 8), 8, 4, 10),
}
