"""The localizers `unet`, `cpm` and `joint`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from ...components import Component
from ...networks import fitting
from ...networks.checkpoint import Checkpoint, open_checkpoint
from ...networks.fitting import Budget
from ...parallel import thread_count
from ...progress import Progress, part
from ..examples import Example, Hypotheses
from ..plan import LocalizerPlan, NetworkPlan, ProblemSize
from ..protocol import Fitted, Localizer, ModelShape
from ..view import View, whole_view
from ..working_image import WorkingImage
from .architectures import Architecture, DilatedNetwork, PoseMachine, UNet
from .batches import Sampler
from .config import NetworkConfig
from .detector import NetworkDetector
from .joint_loss import JointObjective
from .planning import ArchitectureRules, plan_network
from .training import HeatmapObjective, predict_held_out, train_network

_HELD_OUT_SHARE = 0.04  # of the budget goes to predicting held-out views
_OTHER_STAGES_SHARE = 0.8  # of the time of the trees
_MIN_SHARE = 0.3  # of the budget goes to the network, even if the other stages then overrun it


@dataclass(frozen=True)
class NetworkLocalizer(Localizer):
    """A localizer that is one heatmap network. A subclass sets `ARCHITECTURE` and `RULES`."""

    sources = ("unary",)
    TRAINING_COST = 400
    ARCHITECTURE: ClassVar[Architecture]
    RULES: ClassVar[ArchitectureRules]
    MAX_WINDOW: ClassVar[float] = 4.0  # see NetworkConfig

    detector: NetworkDetector

    @classmethod
    def plan(cls, size: ProblemSize, given: Mapping[str, Any]) -> NetworkPlan:
        """The table `network`, by the architecture's rules."""
        return plan_network(cls.RULES, size, given)

    @classmethod
    def objective(cls, examples: Sequence[Example], plan: LocalizerPlan, config: NetworkConfig) -> HeatmapObjective:
        """The loss to train with."""
        return HeatmapObjective()

    @classmethod
    def fit(
        cls, examples: Sequence[Example], plan: LocalizerPlan, seed: int, progress: Progress, checkpoint: Path | None
    ) -> Fitted:
        """Train the network for what the other stages leave of `plan.network.seconds`."""

        def propose(snapshot: NetworkDetector, example: Example, view: View) -> Hypotheses:
            return snapshot.heatmaps(example.image, view, plan.spacing).hypotheses(plan.hypotheses)

        started = fitting.clock()
        opened = localizer_checkpoint(checkpoint, cls.__name__, examples, plan, seed)
        return cls.fit_network(examples, plan, seed, progress, opened, started, propose)[0]

    @classmethod
    def fit_network(
        cls,
        examples: Sequence[Example],
        plan: LocalizerPlan,
        seed: int,
        progress: Progress,
        checkpoint: Checkpoint | None,
        started: float,
        propose: Callable[[NetworkDetector, Example, View], Hypotheses],
    ) -> tuple[Fitted, set[int]]:
        """`fit`, with a budget that has run since the clock showed `started`.

        `propose` gives the hypotheses of a held-out view from a snapshot of the network that has not seen it. Also
        returns the patients whom that snapshot has not seen. With `plan.chains`, it learns their variables.
        """
        network, landmarks, chains = plan.network, len(examples[0].points), plan.chains
        targets = [example.of_variables(chains) if chains else example for example in examples]
        assert network
        # The pose search prepares only the coarsest level, which is sharp enough for 0.7 of the spacing or less.
        finer = network.spacing / network.downsampling < 0.7 * plan.spacing and not plan.searches_pose
        config = NetworkConfig(
            len(targets[0].points), examples[0].image.channels, network.spacing, network.downsampling, int(finer),
            network.patch, network.widths, network.stages, plan.hypotheses, cls.MAX_WINDOW,
        )  # fmt: skip
        objective = cls.objective(examples, plan, config)
        spent = fitting.clock() - started
        # On a slow processor, the time of any trees before it is the better estimate.
        spent += max(_other_stages_seconds(plan, landmarks), _OTHER_STAGES_SHARE * spent)
        seconds = max((1 - _HELD_OUT_SHARE) * network.seconds - spent, _MIN_SHARE * network.seconds)
        final, snapshot, patients = train_network(
            targets,
            cls.ARCHITECTURE,
            Sampler(config, plan.augmentation, network.elastic, network.batch),
            objective,
            Budget(seconds, network.steps),
            network.learning_rate,
            seed,
            part(progress, 0, 1 - _HELD_OUT_SHARE),
            checkpoint,
        )
        held_out = predict_held_out(
            lambda example, view: propose(snapshot, example, view),
            [example for example in examples if example.patient in patients],
            plan,
            math.inf if network.steps else _HELD_OUT_SHARE * network.seconds,
            seed,
            part(progress, 1 - _HELD_OUT_SHARE, 1),
        )
        return Fitted(cls(final), held_out, terms=objective.terms()), patients

    def propose(self, image: WorkingImage) -> Hypotheses:
        """The local maxima of each landmark's heatmap."""
        config = self.detector.config
        heatmaps = self.detector.heatmaps(image, whole_view(image, config.spacing), config.spacing)
        return heatmaps.hypotheses(config.hypotheses)

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """The landmark's probabilities on the network's cells."""
        view = whole_view(image, self.detector.config.spacing)
        heatmaps = self.detector.heatmaps(image, view, self.detector.config.spacing)
        return heatmaps.chances(landmark)[(slice(1, -1),) * len(view.shape)], view

    def save(self) -> Component:
        """The stored form."""
        return self.detector.save()

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> Self:
        """The inverse of `save`."""
        return cls(NetworkDetector.load(stored, shape, cls.ARCHITECTURE))


def _unet_widths(first: int, length: int) -> tuple[int, ...]:
    """Down to a level at which a few convolutions span the patch."""
    return (first, first + 16, 2 * first, 128, 128, 128, 128)[: max(2, 1 + math.ceil(math.log2(length / 10)))]


class UNetLocalizer(NetworkLocalizer):
    """A U-Net over the whole image (thesis 5.2)."""

    ARCHITECTURE = UNet
    RULES = ArchitectureRules(_unet_widths, min_cell=1)


class PoseMachineLocalizer(NetworkLocalizer):
    """A convolutional pose machine (thesis chapter 8). Its 3D patch is that of thesis 8.2.1."""

    ARCHITECTURE = PoseMachine
    RULES = ArchitectureRules(lambda first, _: (first, 64), 1.5, stages=3, patches={2: (48, 64), 3: (16, 24, 32)})
    MAX_WINDOW = 1.0  # the later stages have learned to read exactly one patch


class JointLocalizer(NetworkLocalizer):
    """A small dilated network, trained together with histogram potentials (thesis appendix A)."""

    ARCHITECTURE = DilatedNetwork
    RULES = ArchitectureRules(lambda *_: (16, 32, 64), min_cell=1.5)

    @classmethod
    def objective(cls, examples: Sequence[Example], plan: LocalizerPlan, config: NetworkConfig) -> HeatmapObjective:
        """The max-margin loss of the whole CRF."""
        return JointObjective(examples, config, plan.radius, plan.has_latent_scale)


def localizer_checkpoint(
    path: Path | None, localizer: str, examples: Sequence[Example], plan: LocalizerPlan, seed: int
) -> Checkpoint | None:
    """`open_checkpoint` for the run that the other arguments identify."""
    data = ((e.image.levels[0].pixels, e.points, e.known, np.array(e.patient)) for e in examples)
    return open_checkpoint(
        path, (localizer, replace(plan, chains=None), seed), (array for arrays in data for array in arrays)
    )


def _other_stages_seconds(plan: LocalizerPlan, landmarks: int) -> float:
    """A generous estimate of what reading, the precision stage, the CRF and the calibration take."""
    core_seconds = (12 + 0.6 * landmarks + 20 * plan.searches_pose) * max(plan.effort, plan.effort**0.5)
    return core_seconds / min(thread_count(), 2) ** 0.7
