"""What a model file holds. Everything is checked before a kernel may read it."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np

from ..appearance.precision import PrecisionStage
from ..appearance.tree_detector import TreeDetector
from ..confidence.features import CLUES, Calibration
from ..crf.field import Evidence, Field, Terms, arity_of
from ..crf.in_view import Box
from ..crf.inference import Decoder
from ..geometry.grids import Unit
from ..io.archive import Archive, Signature, open_archive, write_archive
from ..io.files import PathLike
from ..planning.plan import Plan
from ..planning.stages import precision_plan
from ..pose.search import SCOUTED_LANDMARKS, scout_plan, searches_poses
from ..training.localizers import read_appearance
from .model import Expected, Model

FORMAT, VERSION = "landmarkcrf-model", 1


class _Header(Signature):
    names: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    channels: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    unit: Unit
    mm_per_unit: Annotated[float, msgspec.Meta(gt=0)] | None
    plan: Plan
    expected: Expected
    potentials: tuple[str, ...]
    removed: dict[str, int]


def write_model(model: Model, path: PathLike) -> None:
    field = model.decoder.field
    kinds = tuple(terms.kind for terms in field.terms)
    header = _Header(
        FORMAT,
        VERSION,
        model.names,
        model.channels,
        model.unit,
        model.mm_per_unit,
        model.plan,
        model.expected,
        kinds,
        model.removed,
    )
    groups: dict[str, Mapping[str, np.ndarray]] = {
        "appearance": model.localizer.arrays(),
        "scout": model.scout.arrays() if model.scout else {},
        "precision": model.precision.arrays(),
        "field": {
            "shape": field.shape,
            "weights": field.weights,
            "missing": field.missing,
            "refillable": model.decoder.refillable,
        },
        "calibration": vars(model.calibration),
        **{f"potentials/{k}": {"cliques": t.cliques, "parameters": t.parameters} for k, t in enumerate(field.terms)},
    }
    write_archive(path, header, groups)


def load_model(path: PathLike) -> Model:
    with open_archive(path, Signature(FORMAT, VERSION)) as archive:
        header = archive.header(_Header)
        plan, count, channels = header.plan, len(header.names), len(header.channels)
        if len(plan.reach) not in (2, 3) or len(set(header.names)) < count:
            raise ValueError("its dimension or its landmarks' names are wrong")
        appearance, scout = read_appearance(archive, plan, count, channels), None
        if searches_poses(plan):
            scout = TreeDetector.read(archive, "scout", scout_plan(plan), min(count, SCOUTED_LANDMARKS), channels)
        precision = PrecisionStage.read(archive, precision_plan(plan), count, channels, len(plan.reach))
        field, refillable = (
            _read_field(archive, header, len(appearance.sources)),
            archive.array("field/refillable", "b", count),
        )
        decoder = Decoder(field, plan.scales, plan.node_limit, plan.refinement, refillable, plan.radius)
        slopes, offsets = (
            archive.array("calibration/slopes", "f", 2, CLUES),
            archive.array("calibration/offsets", "f", 2, count),
        )
        return Model(
            header.names, header.channels, header.unit, header.mm_per_unit, plan, header.expected,
            appearance, scout, decoder, precision, Calibration(slopes, offsets), header.removed,
        )  # fmt: skip


def _read_field(archive: Archive, header: _Header, sources: int) -> Field:
    count, dimension = len(header.names), len(header.plan.reach)
    terms: list[Terms] = []
    for k, kind in enumerate(header.potentials):
        cliques = archive.array(f"potentials/{k}/cliques", "i", None, arity_of(kind))
        if cliques.min() < 0 or cliques.max() >= count or (terms and cliques.shape[1] < terms[-1].cliques.shape[1]):
            raise ValueError(f"its {kind} potentials join the wrong landmarks")
        terms.append(Terms(kind, cliques, archive.array(f"potentials/{k}/parameters", "f", None, len(cliques))))
    total = sources * count + sum(len(some.cliques) for some in terms)
    weights, missing = (archive.array(f"field/{name}", "f", total) for name in ("weights", "missing"))
    field = Field(archive.array("field/shape", "f", count, dimension), tuple(terms), weights, missing, header.plan.tail)
    # Only a potential knows its own parameters, so each is tried once on the mean shape.
    trial = Evidence(field.shape[:, None], np.zeros((count, 1, sources)), Box(np.zeros(dimension), np.eye(dimension)))
    field.graph(field.tables(trial), weights, missing)
    return field
