"""Upgrades of stored models. Each converts a component's data to the next version, so no old algorithm is kept.

A migration spells out its constants and imports none of today's, which are free to change. To add one, raise the
schema's `VERSION`, list the function below under the old version, and keep Testing/compatibility passing.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from ..components import Component, Migrations


class _Network1(msgspec.Struct):
    spacing: float
    downsampling: Annotated[int, msgspec.Meta(gt=0)]
    patch: tuple[int, ...]
    widths: tuple[int, ...]
    stages: int


class _Plan1(msgspec.Struct):
    """The settings that the answers of a version 1 model depended on."""

    localizer: str
    spacing: float
    radius: float
    search_rotation: float
    search_scaling: float
    reach: Annotated[tuple[int, ...], msgspec.Meta(min_length=2, max_length=3)]
    hypotheses: int
    precision_spacings: tuple[float, ...]
    precision_reach: int
    precision_window: int
    tail: float
    scales: tuple[float, ...]
    refinement: str
    node_limit: int
    margin: float
    network: _Network1 | None

    @property
    def searches_pose(self) -> bool:
        return self.search_rotation > 0 or self.search_scaling > 1


class _Header1(msgspec.Struct):
    names: tuple[str, ...]
    channels: tuple[str, ...]
    plan: _Plan1
    potentials: tuple[str, ...]


def _model_1_to_2(old: Component) -> Component:
    """Version 1 was one header with the plan, and folders of arrays. Its constants stood in the code."""
    header = msgspec.convert(old.fields, _Header1)
    plan = header.plan
    parts = {
        "preprocessing": _part(
            "preprocessing",
            spacings=(plan.spacing, *plan.precision_spacings),
            supersampling_2d=2,
            oversampling=1.4,
            max_shrunk_share=0.8,
            window_samples=30_000,
            min_grey_levels=16,
            outliers_one_in=20,
            clipped_one_in=200,
        ),
        **({"pose": _pose_search(old, header)} if plan.searches_pose else {}),
        "localizer": _localizer(old, header),
        "crf": _decoder(old, header),
        "precision": _part(
            "precision-stage",
            _trees(old, "precision") | {"gains": old.arrays["precision/gains"]},
            {"planes": _planes(plan)},
            spacings=plan.precision_spacings,
            reach=plan.precision_reach,
            window=plan.precision_window,
            voter_range=0.6,
            voter_slack=0.7,
            mean_shift_steps=4,
            mean_shift_power=2.0,
        ),
        "confidence": _confidence(old, plan),
    }
    if len(plan.reach) == 2 and old.fields["unit"] == "mm":  # it may be a model of slices; version 1 refused volumes
        parts["slices"] = _slice_search()
    predictor = _part(
        "predictor",
        parts=parts,
        localizer=plan.localizer,
        radius=plan.radius,
        energy_unit=plan.margin,
        pixel_scale={"mm_per_unit": old.fields["mm_per_unit"], "tolerance": 0.1, "replaces_placeholders": False},
        alternative_penalties=(0.25, 0.5, 1, 1, 2, 2, 4, 4, 8, 8),
    )
    fields = {key: old.fields[key] for key in ("names", "channels", "unit", "expected", "removed")}
    top = {"card": empty_card_1(), "plan": Component("plan", 1, old.fields["plan"]), "predictor": predictor}
    return Component(old.format, 2, fields | {"dimension": len(plan.reach), "plane": None}, {}, top)


def _slice_search() -> Component:
    return _part(
        "slice-search",
        max_tilt=180.0,  # version 1 tried no other tilt
        step=1.0,
        rounds=2,
        smoothing=1.0,
        min_logit=-6.0,
        bending_cost=4.0,
        symmetry_range=1.0,
        symmetry_width=2.0,
        symmetry_depth=4.0,
        min_symmetry=0.5,
    )


def empty_card_1() -> Component:
    """The card of a model or a segmenter from before there were cards."""
    texts = (
        *("title", "description", "anatomy", "modality", "view", "pixel_size", "author", "licence", "data", "credit"),
        *("accuracy", "expected", "date", "library_version"),
    )
    return Component(
        "card", 1, dict.fromkeys(texts, "") | {"cases": 0, "patients": 0, "definitions": {}, "picture": None}
    )


def _part(
    format: str,
    arrays: Mapping[str, np.ndarray] | None = None,
    parts: Mapping[str, Component] | None = None,
    **fields: Any,
) -> Component:
    return Component(format, 1, fields, arrays or {}, parts or {})


def _renamed(old: Component, folder: str, **names: str) -> dict[str, np.ndarray]:
    """Arrays of a folder, with each keyword as the new name of the one that it gives."""
    return {new: old.arrays[f"{folder}/{name}"] for new, name in names.items()}


def _trees(old: Component, folder: str) -> dict[str, np.ndarray]:
    return _renamed(old, folder, offsets="probes", thresholds="thresholds", leaves="leaves")


def _planes(plan: _Plan1) -> Component:
    planes = [
        ("intensity", 220.0, 16.0, 1.0),
        ("smoothed intensity", 220.0, 16.0, 1.0),
        ("fine band-pass", 24.0, 128.0, 0.003),
        ("coarse band-pass", 16.0, 128.0, 0.003),
    ]
    if len(plan.reach) == 3:
        planes += [(f"{axis} edge strength", 32.0, 1.0, 0.003) for axis in "xyz"]
    else:
        for size in ("fine", "coarse"):
            planes.append((f"{size} axial orientation", 320.0, 128.0, 0.0015))
            planes.append((f"{size} diagonal orientation", 226.0, 128.0, 0.0015))
        for size, gain in (("fine", 160.0), ("coarse", 200.0)):
            planes += [(f"{size} {axis} gradient", gain, 128.0, 0.006) for axis in "xy"]
    return _part("feature-planes", planes=planes)


def _detector(old: Component, folder: str, plan: _Plan1) -> Component:
    return _part(
        "tree-detector",
        _trees(old, folder),
        {"planes": _planes(plan)},
        spacing=plan.spacing,
        reach=plan.reach,
        hypotheses=plan.hypotheses,
        supersampling_2d=2,
        lattice_step=2,
        cascade=((4, 0.2, 1.9), (10, 0.05, 1.75), (20, 0.012, 1.5), (40, 0.0, 1.0)),
        candidates_per_peak=6,
        peak_gap=2.9,
    )


def _pose_search(old: Component, header: _Header1) -> Component:
    plan = header.plan
    reach = tuple(max(1, steps // 3) for steps in plan.reach)
    coarse = msgspec.structs.replace(plan, spacing=2.0 * plan.spacing, reach=reach, hypotheses=1)
    return _part(
        "pose-search",
        parts={"detector": _detector(old, "scout", coarse)},
        max_rotation=plan.search_rotation,
        max_scaling=plan.search_scaling,
        landmarks=min(len(header.names), 6),
        coarsening=2.0,
        scale_step=1.25,
        rotation_step_2d=20.0,
        rotations_3d=400,
        rotation_slack_3d=15.0,
        climbing_steps=(20.0, 15.0),
        climbed_poses=6,
        min_logit=-6.0,
        tried_poses=3,
        corrections=2,
        collinear=0.03,
    )


def _localizer(old: Component, header: _Header1) -> Component:
    if header.plan.localizer == "trees":
        return _tree_localizer(old, header.plan)
    if header.plan.localizer != "trees+unet":
        return _network(old, "appearance", header)
    parts = {"trees": _tree_localizer(old, header.plan), "network": _network(old, "appearance/network", header)}
    return _part("combined-localizer", parts=parts, merge_distance=0.7 * 2.9)


def _tree_localizer(old: Component, plan: _Plan1) -> Component:
    layers = {name: name for depth in range(3) for name in (f"weights-{depth}", f"biases-{depth}")}
    arrays = _renamed(old, "appearance/judge", offsets="probes", seen="taught", **layers)
    classifier = _part("candidate-classifier", arrays, layers=3, max_shift=2.5, any_landmark_range=(1e-6, 0.95))
    return _part(
        "tree-localizer",
        parts={"detector": _detector(old, "appearance", plan), "classifier": classifier},
        hypothesis_gap=0.8 * 2.9,
        kept_peaks=2,
        position_weight=0.7,
        logit_weight=0.5,
        heatmap_points=2000,
    )


def _network(old: Component, folder: str, header: _Header1) -> Component:
    plan, network = header.plan, header.plan.network
    if network is None:
        raise ValueError(f"its localizer {plan.localizer!r} has no network")
    return _part(
        "heatmap-network",
        old.arrays_under(folder),
        landmarks=len(header.names),
        channels=len(header.channels),
        spacing=network.spacing,
        downsampling=network.downsampling,
        level=int(network.spacing / network.downsampling < 0.7 * plan.spacing and not plan.searches_pose),
        patch=network.patch,
        widths=network.widths,
        stages=network.stages,
        hypotheses=plan.hypotheses,
        max_window=1 if plan.localizer == "cpm" else 4,
        window_stride=1 / 3,
        window_floor=0.01,
        input_gain=4.0,
        logit_gain=4.0,
        peak_depth=8.0,
        log_chance_range=(-30.0, -1e-6),
    )


def _potential(kind: str) -> Component:
    constants: dict[str, dict[str, Any]] = {
        "distance": {},
        "vector": {},
        "ratio": {},
        "density": {"kernels": 24},
        "histogram": {"bins_2d": 17, "bins_3d": 11, "outside_slope": 2.0},
        "in-view": {"penalty": 4.0, "slope": 0.85},
    }
    for angle in ("angle", "relative-angle"):
        constants[angle] = {"dimension": 2, "axes": (0, 1)}
        for plane, axes in {"sagittal": (1, 2), "coronal": (0, 2), "axial": (0, 1)}.items():
            constants[f"{angle}:{plane}"] = {"dimension": 3, "axes": axes}
    if kind not in constants:
        return _part("registered-potential", name=kind)
    return _part(f"{kind.partition(':')[0]}-potential", **constants[kind])


def _decoder(old: Component, header: _Header1) -> Component:
    plan = header.plan
    terms = {
        str(index): _part(
            "crf-terms", old.arrays_under(f"potentials/{index}"), {"potential": _potential(kind)}, kind=kind
        )
        for index, kind in enumerate(header.potentials)
    }
    arrays = _renamed(old, "field", shape="shape", weights="weights", missing="missing")
    field = _part("crf-field", arrays, terms, tail=plan.tail, max_unary_energy=12.0)
    refinement = _part(
        "crf-refinement",
        mode=plan.refinement,
        margin=plan.radius / 2,
        max_margin=0.125,
        min_support=1 / 3,
        neighbours=4,
        step=0.15,
        max_steps_outside=2.0,
        levels=3,
    )
    return _part(
        "crf-decoder",
        _renamed(old, "field", imputable="refillable"),
        {"field": field, "refinement": refinement},
        scales=plan.scales,
        node_limit=plan.node_limit,
        distinct_distance=1.5 * plan.radius,
        quick_node_limit=10_000,
        pin_emphasis=1.0,
    )


def _confidence(old: Component, plan: _Plan1) -> Component:
    features = _part(
        "confidence-features",
        radius=plan.radius,
        energy_unit=plan.margin,
        names=(
            *("logit", "first_source_logit", "best_logit", "neighbours_logit", "mean_logit"),
            *("stability", "neighbours_stability", "gap_to_elsewhere", "gap_to_missing", "misfit", "neighbours_misfit"),
            *("imputed", "depth", "crowding", "scatter", "neighbours_scatter", "correction"),
        ),
        diversity_penalties=(0.15, 0.4, 0.9, 1.8),
        min_logit=-10.0,
        max_gap=8.0,
        neighbourhood=8.0,
        crowding_floor=0.25,
        max_depth=2.0,
        min_thickness=6.0,
        scatter_floor=0.1,
    )
    arrays = _renamed(old, "calibration", coefficients="slopes", intercepts="offsets")
    return _part("confidence-model", arrays, {"features": features})


def _plan_1_to_2(old: Component) -> Component:
    return Component(old.format, 2, {**old.fields, "chains": False})


MIGRATIONS: Migrations = {("landmarkcrf-model", 1): _model_1_to_2, ("plan", 1): _plan_1_to_2}
