"""From a data set with masks to a segmenter."""

from collections.abc import Callable, Mapping
from time import perf_counter as clock
from typing import TYPE_CHECKING, Any

from ..data.check import refuse_if_wrong
from ..data.dataset import Dataset
from ..io.files import PathLike
from ..networks.availability import require_torch
from ..progress import Progress, part, silent
from .layout import learn_layout, read_structures
from .plan import SegmenterPlan, checked, make_plan

if TYPE_CHECKING:
    from .segmenter import Segmenter


def train_segmenter(
    dataset: Dataset,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Progress = silent,
    checkpoint: PathLike | None = None,
    on_plan: Callable[[SegmenterPlan], object] | None = None,
    on_warning: Callable[[str], object] | None = None,
) -> "Segmenter":
    """Learn to segment the structures whose masks have the names of landmarks.

    `settings` override the plan, which `on_plan` is shown before the long work. An interrupted run that had a
    `checkpoint` file goes on from there. `on_warning` gets each warning of the data check, just before `on_plan`.
    """
    require_torch("Training a segmenter")
    started, given = clock(), checked(settings)
    findings = refuse_if_wrong(dataset)
    names, structures = read_structures(dataset, part(progress, 0, 0.01))
    layout = learn_layout(structures)
    plan = make_plan(structures, layout, given)
    if on_warning:  # only now, so that a refusal above is the only message
        for finding in findings:
            on_warning(str(finding))
    if on_plan:
        on_plan(plan)

    import torch

    from ..networks.blocks import seeded
    from ..networks.checkpoint import checkpointing
    from ..networks.fitting import Budget, Step, fit
    from .examples import cut_examples
    from .segmenter import Segmenter
    from .vnet import ensemble, segmentation_loss

    examples = cut_examples(dataset, structures, layout, plan, seed, part(progress, 0.01, 0.03))
    with seeded(seed):
        members = ensemble(plan, len(dataset.channels))

    def loss(step: Step) -> torch.Tensor:
        """Members start from other weights and draw other patches, so that their mistakes differ."""
        losses = []
        for member in members:
            inputs, target, counted = examples.draw(step.random, max(2, plan.batch >> step.halvings))
            odds = member(step.device.images(inputs))
            losses.append(segmentation_loss(odds, step.device.tensor(target), step.device.tensor(counted)))
        return torch.stack(losses).sum()

    budget = Budget(max(plan.seconds - (clock() - started), plan.seconds / 2), plan.steps)
    with checkpointing(checkpoint, (plan, seed), (one.values for one in examples.surroundings)) as saved:
        steps = fit(
            members, loss, budget, rate=plan.learning_rate, seed=seed, progress=part(progress, 0.03, 1),
            stage="Training the V-Net", checkpoint=saved,
        )  # fmt: skip
    learned = tuple(names[landmark] for landmark in sorted({structure.landmark for structure in structures}))
    return Segmenter(
        learned, names, dataset.channels, dataset.unit, plan, layout,
        examples.histogram, examples.mirror_axes, members, steps,
    )  # fmt: skip
