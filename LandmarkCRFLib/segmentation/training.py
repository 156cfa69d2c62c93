"""Trains a segmenter on a data set with masks."""

from collections.abc import Callable, Mapping
from time import perf_counter as clock
from typing import TYPE_CHECKING, Any

from ..data.check import refuse_if_wrong
from ..data.dataset import Dataset
from ..io.files import PathLike
from ..io.signatures import FileVersion
from ..model.card import CardSource
from ..networks.availability import require_torch
from ..progress import Progress, part, silent
from ..settings import require_valid_seed
from ..training.card import training_card
from .placement import fit_placement
from .plan import SegmenterPlan, TrainingRecord, checked, make_plan
from .schemas import GrowthConfig, MeasureConfig, ProjectionConfig, SectionConfig, SegmenterConfig
from .structures import read_structures

if TYPE_CHECKING:
    from .segmenter import Segmenter


def train_segmenter(
    dataset: Dataset,
    *,
    settings: Mapping[str, Any] | None = None,
    card: CardSource | None = None,
    seed: int = 0,
    progress: Progress = silent,
    checkpoint: PathLike | None = None,
    on_plan: Callable[[SegmenterPlan], object] | None = None,
    on_warning: Callable[[str], object] | None = None,
) -> "Segmenter":
    """Learn to segment the structures whose masks have the names of landmarks.

    Args:
        dataset: The training cases. Those without masks are left out.
        settings: Values that override the plan; docs/segmentation.md lists them.
        card: The author's fields of its card, as a TOML file, a mapping or a `Card`; see docs/cards.md.
        seed: Of the initial weights, the sampling and the augmentation.
        progress: Called with the current stage and the fraction done.
        checkpoint: A file for the state of training, from which an interrupted run resumes. The segmenter's
            `save` deletes it.
        on_plan: Called with the plan before the long work.
        on_warning: Called with each warning of the data check, just before `on_plan`.

    Returns:
        The trained segmenter.

    Raises:
        TorchMissingError: If PyTorch is not installed.
        SettingError: If a setting is unknown or out of range.
        CheckpointError: If a file at `checkpoint` is not a checkpoint of this run.
        InputError: If the data or the card is wrong, no mask is usable, or training diverges. The others are kinds
            of it.
    """
    require_torch("Training a segmenter")
    require_valid_seed(seed)
    started, given = clock(), checked(settings)
    findings = refuse_if_wrong(dataset)
    landmarks, structures = read_structures(dataset, part(progress, 0, 0.01))
    filled_card = training_card(dataset.subset(dict.fromkeys(structure.case for structure in structures)), card)
    placement = fit_placement(structures)
    plan = make_plan(structures, placement, given)
    if on_warning:  # only now, so that a refusal above is the only message
        for finding in findings:
            on_warning(str(finding))
    if on_plan:
        on_plan(plan)

    # These import torch, which takes seconds.
    from .ensemble_training import train_ensemble
    from .sections import slab_normal
    from .segmenter import Segmenter
    from .training_patches import extract_patches

    patches = extract_patches(dataset, structures, placement, plan, seed, part(progress, 0.01, 0.03))
    seconds = max(plan.seconds - (clock() - started), plan.seconds / 2)
    ensemble, steps = train_ensemble(patches, seconds, seed, part(progress, 0.03, 1), checkpoint)
    names = tuple(landmarks[row] for row in sorted({structure.landmark for structure in structures}))
    normal = slab_normal(structures, placement) if dataset.dimension == 3 else 0 if dataset.plane else None
    return Segmenter(
        config=SegmenterConfig(names, landmarks, dataset.channels, dataset.unit, dataset.plane, dataset.pixel_scale()),
        placement=placement,
        patch=plan.patch_config(),
        intensity=patches.matcher,
        ensemble=ensemble,
        growth=GrowthConfig(),
        sections=None if normal is None else SectionConfig(normal),
        projection=ProjectionConfig(keep_largest_component=plan.one_piece),
        measures=MeasureConfig(),
        training=TrainingRecord(plan, steps),
        card=filled_card,
        checkpoint=FileVersion(checkpoint) if checkpoint else None,
    )
