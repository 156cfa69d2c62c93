"""Trains trees, and then a U-Net for the rest of one budget."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...networks import fitting
from ...progress import Progress, part
from ..examples import Example, HeldOut, Hypotheses
from ..neural.localizers import UNetLocalizer, localizer_checkpoint
from ..plan import LocalizerPlan
from ..protocol import Localizer
from ..view import View

Trees = TypeVar("Trees", bound=Localizer)

_TREES_SHARE = 0.15  # of the progress


class HeldOutViews(NamedTuple):
    """The patients whom the network held out suffice to calibrate, but not to learn a graph."""

    by_both: Sequence[HeldOut]
    by_trees: list[HeldOut]  # of the other patients


def fit_both(
    kind: type[Trees],
    propose: Callable[[Trees, UNetLocalizer, Example, View], Hypotheses],
    examples: Sequence[Example],
    plan: LocalizerPlan,
    seed: int,
    progress: Progress,
    checkpoint: Path | None,
) -> tuple[Trees, UNetLocalizer, HeldOutViews]:
    """`Localizer.fit` of trees of that `kind` and of the U-Net. `propose` joins the two for a held-out view."""
    started, opened = fitting.clock(), localizer_checkpoint(checkpoint, kind.__name__, examples, plan, seed)
    by_trees = kind.fit(examples, plan, seed, part(progress, 0, _TREES_SHARE), None)
    trees = by_trees.localizer
    assert isinstance(trees, kind)
    by_both, patients = UNetLocalizer.fit_network(
        examples,
        plan,
        seed,
        part(progress, _TREES_SHARE, 1),
        opened,
        started,
        lambda snapshot, example, view: propose(trees, UNetLocalizer(snapshot), example, view),
    )
    assert isinstance(by_both.localizer, UNetLocalizer)
    others = [view for view in by_trees.held_out if view.example.patient not in patients]
    return trees, by_both.localizer, HeldOutViews(by_both.held_out, others)
