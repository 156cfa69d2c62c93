"""The chosen model and segmenter, and the rules that keep a ready model out of the user's own work."""

from collections.abc import Iterable
from typing import Any

from slicer.i18n import tr as _

from ...names import name_key
from ..base_logic import ModelInfo
from ..example import EXAMPLE
from ..segmentation_logic import LandmarkCRFSegmentationLogic, SegmenterInfo
from ..trained_files import MODEL, SEGMENTER
from .activity import Activity
from .chosen_file import ChosenFile
from .settings import Settings


class ChosenFiles:
    """`model` and `segmenter`. A new user starts with the example's ready model for both."""

    def __init__(self, settings: Settings, logic: LandmarkCRFSegmentationLogic) -> None:
        self._settings, self._logic = settings, logic
        self.model = ChosenFile(settings, MODEL, _("Loading the model"), logic.startDescribeModel, self._onModel)
        self.segmenter = ChosenFile(
            settings, SEGMENTER, _("Loading the segmenter"), logic.startDescribeSegmenter, self._onSegmenter
        )
        settings.preselect(EXAMPLE.name)

    @property
    def channelNames(self) -> tuple[str, ...]:
        """The channels of the chosen model or segmenter; empty if there is none, or it has another number of them."""
        info = self.model.info or self.segmenter.info
        return info.channels if info and len(info.channels) == self._settings["Channels"] else ()

    def follow(self, activity: Activity) -> None:
        """Bring the descriptions of both up to date, in the background."""
        installed = self._logic.worker.packages.current()
        self.model.follow(installed, activity)
        self.segmenter.follow(installed, activity)

    def choose(self, chosen: ChosenFile[Any], file: str) -> None:
        """Set `model` or `segmenter` to a ready model's name, a path, or "" for none.

        A ready model brings its segmenter along, unless the user has one of their own. A file of their own sets a ready
        one in the other list to none, which then can be chosen again.
        """
        other = self.segmenter if chosen is self.model else self.model
        chosen.set(file)
        partner = other.reference
        if chosen.isReady:
            self._settings["Channels"] = 1  # only now: the mere preselection must not change a training set's
            if chosen is self.model and (other.isReady or not partner):
                partner = chosen.reference
        elif file and other.isReady:
            partner = ""
        other.set(partner)  # even if unchanged: it may be a scene's, and the next scene must get the same pair

    def dropReadyUnlessFor(self, names: Iterable[str]) -> None:
        """Set a ready model or segmenter to none, unless it is known to have one of these landmarks."""
        keys = set(map(name_key, names))
        for chosen in (self.model, self.segmenter):
            if chosen.isReady and keys.isdisjoint(map(name_key, chosen.info.names if chosen.info else ())):
                chosen.set("")

    def _onModel(self, model: ModelInfo) -> None:
        self._settings["Channels"] = len(model.channels)

    def _onSegmenter(self, segmenter: SegmenterInfo) -> None:
        if not self.model.reference:
            self._settings["Channels"] = len(segmenter.channels)
