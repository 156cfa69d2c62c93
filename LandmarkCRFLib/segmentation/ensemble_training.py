"""Trains the V-Nets on augmented patches."""

import torch

from ..io.files import PathLike
from ..networks.blocks import seeded
from ..networks.checkpoint import open_checkpoint
from ..networks.fitting import Budget, Step, fit
from ..progress import Progress
from .loss import segmentation_loss
from .training_patches import TrainingPatches
from .vnet import Ensemble, build_members, network_input


def train_ensemble(
    patches: TrainingPatches, seconds: float, seed: int, progress: Progress, checkpoint: PathLike | None
) -> tuple[Ensemble, int]:
    """Train all members together on `patches`, for `seconds` unless the plan counts steps.

    Members have different initial weights and draw different batches, so that their errors differ.

    Returns:
        The ensemble, and the number of steps taken.

    Raises:
        InputError: If the `checkpoint` file cannot be used, or training diverges.
    """
    plan = patches.plan
    config, patch = plan.vnet_config(patches.mirror_axes), plan.patch_config()
    with seeded(seed):
        members = build_members(config, channels=len(patches.matcher.reference))

    def loss(step: Step) -> torch.Tensor:
        device, losses = step.device, []
        for member in members:
            values, masks, inside = patches.draw(step.random, max(2, plan.batch >> step.halvings))
            logits = member(device.images(network_input(values, inside, patch, config)))
            losses.append(segmentation_loss(logits, masks.to(device.name), inside.to(device.name).float()))
        return torch.stack(losses).sum()

    saved = open_checkpoint(checkpoint, (plan, seed), (crop.values for crop in patches.crops))
    steps = fit(
        members, loss, Budget(seconds, plan.steps), rate=plan.learning_rate, seed=seed, progress=progress,
        stage="Training the V-Net", checkpoint=saved,
    )  # fmt: skip
    return Ensemble(config, members), steps
