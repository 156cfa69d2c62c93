"""The model-labelled training slices of `lumbar-mr`.

Models trained on the slabs of `discs` label the T2 slices of `spider`, and each T1 slice takes its T2's labels. The
points of `spider` only tell whether an answer is miscounted; none becomes a label.
"""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from matplotlib import colormaps
from PIL import Image, ImageDraw
from scipy import ndimage, signal

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.cases import Case
from LandmarkCRFLib.data.dataset import Dataset
from LandmarkCRFLib.geometry.landmarks import Positions, positions_of
from LandmarkCRFLib.model.model import Model
from LandmarkCRFLib.model.result import Result
from LandmarkCRFLib.segmentation.segmenter import Segmenter

DISCS = ("L5-S1", "L4-L5", "L3-L4", "L2-L3", "L1-L2", "T12-L1", "T11-T12")
UNDECIDABLE = {"241"}  # the two data sets count this patient differently
POOR_MASKS = {"38": ("L4-L5",), "53": ("L5-S1",)}  # by patient, as seen in the overlays
MIN_DISC_LOGIT = -4.0
MIN_AREA = 40  # pixels; a smaller mask is a sliver
FRAME = 20  # pixels
MAX_SHIFT = 6  # pixels between a patient's T1 and T2


class Slice(NamedTuple):
    """One labelled image."""

    name: str
    patient: str
    split: str
    image: sitk.Image  # one voxel thick
    labels: np.ndarray  # in the order of the image's array; the n-th of DISCS has the value n
    unknown: tuple[str, ...] = ()  # discs that may be in view, but have no label


def slab_slices(discs: Dataset, offsets: Iterable[int]) -> Iterator[Slice]:
    """The slices at `offsets` from each slab's middle, which are 1.8 mm apart, with the data set's own masks."""
    for case in discs.cases:
        image, labels = sitk.ReadImage(case.images[0]), sitk.GetArrayFromImage(sitk.ReadImage(case.labels))
        for offset in offsets if case.patient not in UNDECIDABLE else ():
            x = image.GetSize()[0] // 2 + offset
            layer = labels[..., x : x + 1] * (labels[..., x : x + 1] <= len(DISCS))
            missed = tuple(name for value, name in enumerate(DISCS, 1) if value not in layer)
            yield Slice(f"{case.name}_slab{x}", case.patient, case.split, image[x : x + 1], layer, missed)


def blurred(one: Slice) -> Slice:
    """The slice as blurred from front to back as a section across slices of 4 to 5 mm is from side to side."""
    image = sitk.GetImageFromArray(ndimage.gaussian_filter(sitk.GetArrayFromImage(one.image), (0.6, 1.8, 0)))
    image.CopyInformation(one.image)
    return one._replace(image=image)


def padded(one: Slice, random: np.random.Generator) -> Slice:
    """A copy with a black frame, and black above a tilted line just over a disc, as resampling leaves a scan.

    Without such copies, the black next to a vertebra is taken for a disc.
    """
    image = sitk.ConstantPad(one.image, (0, FRAME, FRAME), (0, FRAME, FRAME))
    pixels, labels = sitk.GetArrayFromImage(image), np.pad(one.labels, [(FRAME, FRAME), (FRAME, FRAME), (0, 0)])
    row, column, _ = np.argwhere(labels == random.choice(np.unique(labels[labels > 0])[-4:])).mean(0)
    rows, columns, _ = np.indices(labels.shape)
    is_black = rows > row + random.uniform(4, 22) + random.uniform(-0.3, 0.3) * (columns - column)
    pixels[is_black] = 0
    cut = [value for value in np.unique(labels[is_black]) if value and value in labels[~is_black]]
    labels[is_black | np.isin(labels, cut)] = 0
    blackened = sitk.GetImageFromArray(pixels)
    blackened.CopyInformation(image)
    unknown = (*one.unknown, *(DISCS[value - 1] for value in cut))
    return one._replace(name=f"{one.name}_padded", image=blackened, labels=labels, unknown=unknown)


def with_padded_copies(slices: list[Slice], every: int) -> list[Slice]:
    """`slices`, and a `padded` copy of every so many of those that have all lumbar discs."""
    random = np.random.default_rng(0)
    return [*slices, *(padded(one, random) for one in slices[::every] if set(one.unknown).isdisjoint(DISCS[:5]))]


def reference_points(dataset: Dataset, case: Case) -> Positions:
    """A case's annotated points."""
    geometry = dataset.geometry(case)
    return positions_of(dataset.names, dataset.annotation(case, geometry), geometry)


def is_counted_right(found: Positions, rear_edges: Positions) -> bool:
    """Whether each lumbar disc's centre lies within 36 mm of its rear edge, and within half a level along the spine."""
    if any(found[name] is None for name in DISCS[:5]):
        return False
    centres, edges = (np.array([points[name] for name in DISCS[:5]])[:, 1:] for points in (found, rear_edges))
    steps = np.gradient(edges, axis=0)
    levels = ((centres - edges) * steps).sum(1) / np.square(steps).sum(1)
    levels[0] += 0.2  # L5-S1 slopes down from its rear edge
    return bool(np.abs(levels).max() < 0.5 and np.linalg.norm(centres - edges, axis=1).max() < 36)


def answers(model: Model, case: Case) -> Iterator[Result]:
    """The model's answer, its alternatives, and then its answers with a lumbar disc held at each disc-like place."""
    result = model.predict(case.images)
    yield result
    yield from result.alternatives(10)
    state = result.state
    places = state.evidence.positions[state.evidence.logits[..., 1] > MIN_DISC_LOGIT]
    places = places[np.unique((places // model.plan.radius), axis=0, return_index=True)[1]]
    pins = [{name: place} for name in DISCS[:5] for place in state.geometry.to_user(state.to_frame(places))]
    yield from sorted(map(result.resolve, pins), key=lambda each: each.estimate.energy)


def labelled_slices(spider: Dataset, model: Model, segmenter: Segmenter) -> Iterator[Slice]:
    """The slices of every patient for whom the model has an answer that is not miscounted."""
    by_name = {case.name: case for case in spider.cases}
    for t2 in (case for case in spider.cases if case.name.endswith("_t2") and case.patient not in UNDECIDABLE):
        edges = reference_points(spider, t2)
        result = next((one for one in answers(model, t2) if is_counted_right(one.positions, edges)), None)
        if result is None:
            print(f"{t2.name}: every answer is miscounted")
            continue
        image, masks = sitk.ReadImage(t2.images[0]), segmenter.segment(t2.images, result.positions)
        labels = np.zeros(image.GetSize()[::-1], np.uint8)
        for name, mask in masks.items():
            labels[tuple(mask.indices().T[::-1])] = DISCS.index(name) + 1
        unknown = (*POOR_MASKS.get(t2.patient, ()), *_doubtful(labels[..., 0]))
        labels[np.isin(labels, [DISCS.index(name) + 1 for name in unknown])] = 0
        yield Slice(t2.name, t2.patient, t2.split, image, labels, unknown)
        if t1 := by_name.get(t2.name.replace("_t2", "_t1")):
            other = sitk.ReadImage(t1.images[0])
            yield Slice(t1.name, t1.patient, t1.split, other, _registered(labels, image, other), unknown)


def _doubtful(labels: np.ndarray) -> tuple[str, ...]:
    """The discs from the first one upwards that lacks a whole mask though it should be in view, or breaks the spacing.

    The rows of `labels` run from the feet to the head.
    """
    values = range(1, len(DISCS) + 1)
    centres = [np.argwhere(labels == value).mean(0) if value in labels else None for value in values]
    for row, centre in enumerate(centres):
        if centre is not None and (row + 1 in labels[-1] or (labels == row + 1).sum() < MIN_AREA):
            return DISCS[row:]
        if row < 2:
            if centre is None:
                return DISCS
            continue
        step = centres[row - 1] - centres[row - 2]
        if centre is None:
            return DISCS[row:] if (centres[row - 1] + 0.8 * step)[0] < len(labels) else ()
        if row >= 5 and not 0.7 < np.linalg.norm(centre - centres[row - 1]) / np.linalg.norm(step) < 1.2:
            return DISCS[row:]
    return ()


def _registered(labels: np.ndarray, source: sitk.Image, target: sitk.Image) -> np.ndarray:
    """`labels` of `source` on `target`, moved by the shift that best aligns the two images' edges near the discs."""
    on_target = sitk.GetImageFromArray(labels)
    on_target.CopyInformation(source)
    labels = sitk.GetArrayFromImage(sitk.Resample(on_target, target, interpolator=sitk.sitkNearestNeighbor))
    edges, moved = (
        ndimage.gaussian_gradient_magnitude(sitk.GetArrayFromImage(image)[..., 0].astype(float), 1.0)
        for image in (sitk.Resample(source, target), target)
    )
    near = ndimage.binary_dilation(labels[..., 0], iterations=12)
    scores = signal.correlate(np.pad(np.sqrt(moved), MAX_SHIFT), near * (edges - edges[near].mean()), "valid")
    return ndimage.shift(labels, [*(np.array(np.unravel_index(scores.argmax(), scores.shape)) - MAX_SHIFT), 0], order=0)


def write_dataset(folder: Path, slices: list[Slice]) -> Dataset:
    """Write `slices` as a data set with masks, whose landmarks are the masks' centroids."""
    folder.mkdir(parents=True, exist_ok=True)
    cases, points = [("case", "image", "labels", "patient", "split")], [("case", "landmark", "x", "y", "z", "status")]
    for one in slices:
        labels = sitk.GetImageFromArray(one.labels)
        labels.CopyInformation(one.image)
        sitk.WriteImage(one.image, folder / f"{one.name}.nrrd")
        sitk.WriteImage(labels, folder / f"{one.name}_mask.nrrd", useCompression=True)
        cases.append((one.name, f"{one.name}.nrrd", f"{one.name}_mask.nrrd", one.patient, one.split))
        for value, name in enumerate(DISCS, 1):
            if value in one.labels:
                index = np.argwhere(one.labels == value).mean(0)[::-1].tolist()
                points.append((one.name, name, *one.image.TransformContinuousIndexToPhysicalPoint(index), "placed"))
            else:
                points.append((one.name, name, "", "", "", "unknown" if name in one.unknown else "absent"))
    for name, rows in {
        "cases": cases,
        "landmarks": points,
        "labels": [("value", "name"), *enumerate(DISCS, 1)],
    }.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return lcrf.read_dataset(folder)


def save_overlays(folder: Path, slices: list[Slice]) -> None:
    """Draw every slice with its masks' outlines, on numbered sheets."""
    folder.mkdir(parents=True, exist_ok=True)
    (width, height), (columns, rows) = (130, 310), (10, 3)
    colours = np.array([[0, 0, 0], *colormaps["tab10"](range(len(DISCS)), bytes=True)[:, :3]], np.uint8)
    for number, start in enumerate(range(0, len(slices), columns * rows), 1):
        sheet = Image.new("RGB", (columns * width, rows * height))
        for place, one in enumerate(slices[start : start + columns * rows]):
            grey, labels = sitk.GetArrayFromImage(one.image)[::-1, :, 0], one.labels[::-1, :, 0]
            picture = (
                (255 * (grey / np.percentile(grey, 99)).clip(0, 1) ** 0.7).astype(np.uint8)[..., None].repeat(3, -1)
            )
            outline = labels * (ndimage.minimum_filter(labels, footprint=ndimage.generate_binary_structure(2, 1)) == 0)
            picture[outline > 0] = colours[outline[outline > 0]]
            left = int(np.nonzero(labels)[1].mean() if labels.any() else grey.shape[1] / 2) - width // 2 + 10
            tile = Image.fromarray(picture).crop((left, len(grey) - height, left + width, len(grey)))
            ImageDraw.Draw(tile).text((2, 0), one.name + "?" * len(one.unknown), "yellow")
            sheet.paste(tile, (place % columns * width, place // columns * height))
        sheet.save(folder / f"{number}.png")
