"""Converts the components of older segmenter files to the current schemas.

Every name and constant here is written out as the older release had it. Importing one from the current code would let
a later change alter the answers of stored segmenters.
"""

from typing import Annotated, Any

import msgspec

from ..components import Component, Migrations
from ..model.migrations import empty_card_1


class _PlanV1(msgspec.Struct):
    """The values of a version 1 plan that segmenting read."""

    members: int
    spacing: tuple[float, ...]
    patch: tuple[int, ...]
    quantiles: int
    one_piece: bool
    widths: Annotated[tuple[int, ...], msgspec.Meta(max_length=6)]
    depth: int


def _segmenter_1_to_2(old: Component) -> Component:
    """Version 1 was one flat header. Its stages read the plan, and had their other constants in the code."""
    fields, plan = old.fields, msgspec.convert(old.fields["plan"], _PlanV1)

    def part(format: str, arrays: Any = None, /, **fields: Any) -> Component:
        return Component(format, 1, fields, arrays or {})

    placement_arrays = {
        "mean_shape": old.arrays["layout/shape"],
        "rotations": old.arrays["layout/turns"],
        "offsets": old.arrays["layout/offsets"],
    }
    parts = {
        "card": empty_card_1(),
        "placement": part(
            "patch-placement",
            placement_arrays,
            scale_with_landmarks=fields["follows_size"],
            neighbours=2,
            max_residual=0.35,
            max_pair_scale=2.0,
            collinear=0.03,
        ),
        "patch": part(
            "patch-sampling",
            size=plan.patch,
            spacing=plan.spacing,
            decimation_slack=0.1,
            antialiasing=0.4,
            inside_margin=0.25,
        ),
        "intensity": part(
            "histogram-matching",
            {"reference": old.arrays["intensity/histogram"]},
            quantiles=plan.quantiles,
            tail_fraction=0.005,
            max_samples=8000,
        ),
        "ensemble": part(
            "vnet-ensemble",
            old.arrays_under("members"),
            members=plan.members,
            widths=plan.widths,
            strides=_strides_v1(plan),
            depths=[plan.depth + (level > 0) for level in range(len(plan.widths))],
            mirror_axes=fields["mirror_axes"],
            coordinate_scale=2.0,
            norm_epsilon=1e-5,
        ),
        "growth": part("patch-growth", factor=1.25, steps=0),
        "projection": part("mask-projection", keep_largest_component=plan.one_piece, threshold=0.5, connectivity=3),
        "measures": part("mask-measures", footprint_samples=64, min_anisotropy=0.25),
        "training": part("segmenter-training", plan=fields["plan"], steps=fields["steps"]),
    }
    if len(plan.patch) == 2 and fields["unit"] == "mm":  # it may have been trained on slices; version 1 refused volumes
        parts["sections"] = part("radial-sections", normal=0, count=12, tilt_prior=0.5, growth_steps=5)
    root = {name: fields[name] for name in ("names", "landmarks", "channels", "unit")}
    root |= {"plane": None, "pixel_scale": {"mm_per_unit": None, "tolerance": 0.1, "replaces_placeholders": False}}
    return Component("landmarkcrf-segmenter", 2, root, parts=parts)


def _strides_v1(plan: _PlanV1) -> list[list[int]]:
    """Version 1 stored no strides, and derived them from the patch by this rule."""
    axes, strides = list(zip(plan.patch, plan.spacing, strict=True)), []
    for _ in plan.widths:
        finest = min(spacing for _, spacing in axes)
        strides.append([2 if size >= 4 and spacing < 2.5 * finest else 1 for size, spacing in axes])
        axes = [(-(-size // step), spacing * step) for (size, spacing), step in zip(axes, strides[-1], strict=True)]
    return strides


MIGRATIONS: Migrations = {("landmarkcrf-segmenter", 1): _segmenter_1_to_2}
