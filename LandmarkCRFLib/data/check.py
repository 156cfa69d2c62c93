"""The data set check: errors and warnings about annotations and images. It runs before every training."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.landmarks import Annotation
from ..names import name_key, some_of
from .absence_check import doubtful_gaps
from .cases import Case
from .dataset import Dataset
from .duplicates import find_duplicates
from .left_out import LeftOut
from .shape_check import shape_faults
from .splits import outside_train_and_test
from .unit_check import unit_faults

_ENOUGH_EXAMPLES = 3
_FAR_FROM_OTHERS = 0.1  # of the image's longest side
_LEFT_OUT_KINDS = {
    LeftOut.NO_ANNOTATION: "not-annotated",
    LeftOut.NO_IMAGE: "no-image",
    LeftOut.NO_SPLIT: "split",
    LeftOut.OTHER_SPLIT: "split",
}
_SEPARATORS = re.compile(r"(?<![0-9])[ _.,-]|[ _.,-](?![0-9])")  # but not between digits


@dataclass(frozen=True)
class Finding:
    """One problem in a data set. A fatal one stops training, and the others are warnings."""

    case: str | None  # None if it concerns the whole data set
    kind: str  # a stable code, such as "outside" or "swap"
    message: str
    fatal: bool = False

    def __str__(self) -> str:
        return self.message if self.case is None else f"{self.case}: {self.message}"


def refuse_if_wrong(dataset: Dataset) -> list[Finding]:
    """Run `check_dataset`, and stop at a fatal finding.

    Args:
        dataset: The data set to check.

    Returns:
        The findings, none of which is fatal.

    Raises:
        InputError: With the first fatal finding.
    """
    return _unless_fatal(dataset, check_dataset(dataset))


def refuse_wrong_annotations(dataset: Dataset) -> None:
    """Stop at annotations that are wrong or ambiguous, so that scores against them would be too.

    It is the part of `check_dataset` that concerns an evaluation, and reads the pixels of a few cases at most.

    Args:
        dataset: The data set to check.

    Raises:
        InputError: With the first fatal finding.
    """
    _unless_fatal(dataset, _check_annotations(dataset)[0])


def _unless_fatal(dataset: Dataset, findings: list[Finding]) -> list[Finding]:
    if fatal := [finding for finding in findings if finding.fatal]:
        more = f" (and {len(fatal) - 1} more, which `landmarkcrf check` lists)" if len(fatal) > 1 else ""
        raise InputError(f"{dataset.folder}: {fatal[0]}{more}")
    return findings


def check_dataset(dataset: Dataset) -> list[Finding]:
    """Look for misplaced points, unusual shapes, duplicates, leaks between splits and doubtful names.

    Args:
        dataset: The data set to check. Pixels are read only to find duplicates, and points in another unit.

    Returns:
        The findings in the order of the cases, then those about cases left out and about the whole data set.
    """
    findings, annotations, trusted = _check_annotations(dataset)
    points = np.array([annotations[case].points for case in trusted]).reshape(-1, len(dataset.names), dataset.dimension)
    findings += [Finding(trusted[row].name, kind, text) for row, kind, text in shape_faults(points, dataset.names)]
    findings += _duplicate_images(dataset)
    findings += _shared_patients(dataset.cases)
    findings += _left_out(dataset)
    findings += _missing_spacings(dataset)
    findings += _rare_landmarks(dataset.names, list(annotations.values()))
    order = {case.name: place for place, case in enumerate(dataset.cases)}
    return sorted(findings, key=lambda finding: order.get(finding.case or "", len(order)))


def _check_annotations(dataset: Dataset) -> tuple[list[Finding], dict[Case, Annotation], list[Case]]:
    """The findings about points, units and gaps; the readable annotations; and the cases that fit their image."""
    geometries = {case: dataset.geometry(case) for case in dataset.cases}
    findings: list[Finding] = []
    annotations: dict[Case, Annotation] = {}
    for case, geometry in geometries.items():
        try:
            annotations[case] = dataset.annotation(case, geometry)
        except InputError as error:
            findings.append(Finding(case.name, "unreadable", str(error), True))
        else:
            findings += _misplaced_points(dataset, case, geometry, annotations[case])
    misplaced = {finding.case for finding in findings if finding.fatal}
    inside = {case: annotation for case, annotation in annotations.items() if case.name not in misplaced}
    findings += [Finding(case.name, "unit", text, True) for case, text in unit_faults(dataset, inside)]
    findings += _placeholders(dataset, inside)
    misspellings = list(_misspellings(dataset.names, list(annotations.values())))
    findings += misspellings or _ambiguous_absences(dataset, annotations)  # two spellings leave gaps too
    return findings, annotations, list(inside)


def _misplaced_points(dataset: Dataset, case: Case, geometry: Geometry, annotation: Annotation) -> Iterator[Finding]:
    points, placed = annotation.points, annotation.placed
    outside = placed & ~geometry.contains(points)
    if outside.any():
        far = geometry.far_outside(points).any()
        is_wrong = bool(far or 2 * outside.sum() > placed.sum() > 2)
        if dataset.landmarks[case.name].space != "index" and _fits_if_swapped(points[placed], geometry):
            yield Finding(case.name, "ras-lps", "the points fit the image only if RAS and LPS are swapped", is_wrong)
        else:
            where = "outside the image" if is_wrong else "just outside the image"
            yield Finding(case.name, "outside", f"{where}: {some_of(compress(dataset.names, outside))}", is_wrong)
    elif placed.sum() > 2 and np.ptp(geometry.to_index(points[placed]), axis=0).max() < 1:
        yield Finding(case.name, "collapsed", "all points lie within one pixel; check their unit", True)
    # Programs that cannot mark a point as missing write zeros.
    listed = dataset.landmarks[case.name]
    zeros = [listed.labels[key] for key, position in listed.positions.items() if position and not any(position)]
    if len(zeros) > 1:
        yield Finding(case.name, "zero", f"at exactly 0, 0: {some_of(zeros)}; mark them absent instead", True)


def _placeholders(dataset: Dataset, annotations: Mapping[Case, Annotation]) -> Iterator[Finding]:
    """Points at exactly 0 or -1 on every axis, where no other case has that landmark anywhere near."""
    keys = [name_key(name) for name in dataset.names]
    for value in (0, -1):
        marked = {
            case: np.array([set(dataset.landmarks[case.name].positions.get(key) or ()) == {value} for key in keys])
            for case in annotations
        }
        for case, annotation in annotations.items():
            for row in np.flatnonzero(marked[case] & annotation.placed):
                geometry, point = dataset.geometry(case), annotation.points[row]
                index, size = geometry.to_index(point), np.array(geometry.size)
                # An origin inside the image is often set on a landmark, such as the anterior commissure.
                if value == 0 and (np.abs(index - (size - 1) / 2) < size / 2 - 1).any():
                    continue
                others = [one.points[row] for other, one in annotations.items() if one.placed[row] > marked[other][row]]
                nearest = min((np.linalg.norm(other - point) for other in others), default=0)
                if len(others) > 1 and nearest > _FAR_FROM_OTHERS * np.max(geometry.spacing * size):
                    where = f"at exactly {value} on every axis, far from its place in other cases"
                    yield Finding(case.name, "zero", f"{dataset.names[row]} lies {where}; mark it absent instead", True)


def _ambiguous_absences(dataset: Dataset, annotations: Mapping[Case, Annotation]) -> Iterator[Finding]:
    gaps = doubtful_gaps(dataset, annotations)
    if gaps.any():
        row = int(gaps.sum(axis=1).argmax())
        case, names = list(annotations)[row], some_of(compress(dataset.names, gaps[row]))
        table = dataset.landmarks[case.name].source.name
        message = (
            f"groups of landmarks seem to be annotated on different images: in {table}, "
            f"{gaps.any(axis=1).sum()} cases lack such a group, as {case.name} lacks {names}. They would count as "
            "absent; give each a row whose status column says unknown, if it is not annotated, or else absent"
        )
        yield Finding(None, "status", message, True)


def _fits_if_swapped(points: np.ndarray, geometry: Geometry) -> bool:
    return bool(geometry.contains(geometry.from_physical(geometry.to_physical(points) * (-1, -1, 1))).all())


def _duplicate_images(dataset: Dataset) -> Iterator[Finding]:
    for case, other in find_duplicates(dataset):
        if isinstance(other, InputError):
            yield Finding(case.name, "unreadable", str(other), True)
        else:
            leak = f", which is in the split {other.split!r}" if other.split != case.split else ""
            yield Finding(case.name, "repeated", f"the same image as {other.name}{leak}")


def _shared_patients(cases: Sequence[Case]) -> Iterator[Finding]:
    first: dict[str, Case] = {}
    for case in cases:
        if (other := first.setdefault(case.patient, case)).split != case.split:
            yield Finding(case.name, "patient", f"the same patient as {other.name}, which is in another split")


def _left_out(dataset: Dataset) -> Iterator[Finding]:
    for name, reason in dataset.left_out.items():
        yield Finding(name, _LEFT_OUT_KINDS.get(reason, "unread"), f"left out: {reason}")
    if len({case.split for case in dataset.cases}) > 1:
        for name, reason in outside_train_and_test(dataset.cases).items():
            yield Finding(name, "split", f"{reason}, so train and evaluate leave it out by default")


def _missing_spacings(dataset: Dataset) -> Iterator[Finding]:
    if dataset.unit == "px" and any(case.spacing_mm for case in dataset.cases):
        for case in (case for case in dataset.cases if not case.spacing_mm):
            yield Finding(case.name, "spacing", "has no spacing_mm, unlike other cases, so its errors are in pixels")


def _misspellings(names: Sequence[str], annotations: Sequence[Annotation]) -> Iterator[Finding]:
    """Names that differ only in separators and are never placed together, which would be learned as two landmarks."""
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        other = first.setdefault(_SEPARATORS.sub("", name_key(name)), index)
        placed = np.array([annotation.placed[[other, index]] for annotation in annotations if other != index])
        if placed.size and placed.any(axis=0).all() and not placed.all(axis=1).any():
            yield Finding(
                None, "spelling", f"{names[other]!r} and {name!r} seem to be one landmark; use one name", True
            )


def _rare_landmarks(names: Sequence[str], annotations: Sequence[Annotation]) -> Iterator[Finding]:
    counts = Counter(index for annotation in annotations for index in np.flatnonzero(annotation.placed).tolist())
    if annotations and not counts:
        yield Finding(None, "few-examples", "no landmark is placed in any case", True)
        return
    for count in range(_ENOUGH_EXAMPLES):
        if rare := [name for index, name in enumerate(names) if counts[index] == count]:
            how_often = ("in no case", "in only one case", "in only two cases")[count]
            yield Finding(None, "few-examples", f"placed {how_often}: {some_of(rare)}")
