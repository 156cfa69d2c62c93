"""The Slicer module: its registration, its self-test, and the public names of the logic classes.

Slicer runs this file at every start, so the library's Slicer side is imported only when it is first used.
It must also run in a Slicer that is too old, to say so: keep its syntax to Python 3.6.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

_OLDEST_SLICER = (5, 10)  # the first with Python 3.12
_version = (slicer.app.majorVersion, slicer.app.minorVersion)
_isSupported = _version >= _OLDEST_SLICER
if _isSupported:
    from slicer.i18n import tr as _
    from slicer.i18n import translate
else:  # the oldest have no slicer.i18n
    _, translate = str, lambda _context, text: text

_here = Path(__file__).resolve().parent
_root = _here if (_here / "LandmarkCRFLib").is_dir() else _here.parent  # installed, or a checkout
if str(_root) not in sys.path:
    sys.path.append(str(_root))

_MODULES = {
    "LandmarkCRFLogic": "logic",
    "LandmarkCRFTrainingLogic": "training_logic",
    "LandmarkCRFSegmentationLogic": "segmentation_logic",
    "LandmarkCRFStudyLogic": "study_logic",
    "CaseExists": "training_set",
    "Cancelled": "jobs",
    "WorkerError": "process",
}


def _versionProblem() -> str:
    text = "LandmarkCRF needs Slicer {}.{} or newer, and this is Slicer {}.{}. Get a newer one at download.slicer.org."
    return text.format(*_OLDEST_SLICER, *_version)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not _isSupported:
        raise ImportError(_versionProblem())
    return getattr(import_module(f"LandmarkCRFLib.scene.{_MODULES[name]}"), name)


class LandmarkCRF(ScriptedLoadableModule):
    """Registers the module's title, category, dependencies and help text with Slicer."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("LandmarkCRF")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.dependencies = ["Markups", "Segmentations", "SegmentEditor"]
        parent.contributors = ["The LandmarkCRF contributors"]
        parent.helpText = _(
            "Finds, names and segments the discs in lumbar MR scans with a ready model. From a few annotated cases, "
            "it learns to do the same for other landmarks in X-ray, CT and MR images. "
            "Press <b>Try an example</b> to see a result, and drag a point to correct it. "
            "This is research software, not a medical device."
        )
        parent.acknowledgementText = _("LandmarkCRF is free software under the MIT licence.")
        parent.icon = qt.QIcon(str(_root / "Resources" / "Icons" / "LandmarkCRF.png"))


class LandmarkCRFWidget(ScriptedLoadableModuleWidget):
    """The module's user interface. Slicer creates it when the module is first opened."""

    def setup(self) -> None:
        """Build the panel, or say that this Slicer is too old."""
        super().setup()
        if not _isSupported:
            label = qt.QLabel(_versionProblem())
            label.wordWrap = True
            self.layout.addWidget(label)
            self.layout.addStretch(1)
            return
        from LandmarkCRFLib.scene.logic import LandmarkCRFLogic
        from LandmarkCRFLib.scene.panel.main import Panel

        self.logic = LandmarkCRFLogic()
        self.panel = Panel(self.layout, self.logic)

    def enter(self) -> None:
        """Refresh the panel when the user returns to the module."""
        if _isSupported:
            self.panel.refresh()

    def cleanup(self) -> None:
        """Remove the panel's observers and stop the worker."""
        if _isSupported:
            self.panel.cleanup()


class LandmarkCRFTest(ScriptedLoadableModuleTest):
    """The self-test that Slicer's Reload and Test button runs."""

    def test_example(self) -> None:
        """Find the example's lumbar discs in their order, pin one point, and segment if PyTorch is there."""
        if not _isSupported:
            self.fail(_versionProblem())
        import numpy as np

        from LandmarkCRFLib.scene.logic import LandmarkCRFLogic
        from LandmarkCRFLib.scene.segmentation_logic import LandmarkCRFSegmentationLogic

        logic = LandmarkCRFLogic()
        if not logic.isInstalled():
            question = _("The test needs LandmarkCRF's Python packages. Download them into {folder}?")
            question = question.format(folder=logic.worker.packages.home)
            if slicer.app.testingEnabled() or not slicer.util.confirmOkCancelDisplay(
                question, textFormat=qt.Qt.PlainText
            ):
                self.skipTest("the packages are not installed")
            logic.install()
        volume, model = logic.example()
        points = logic.localize(volume, model)
        discs = [logic.landmarks(points)[name].position for name in ("L5-S1", "L4-L5", "L3-L4", "L2-L3", "L1-L2")]
        self.assertNotIn(None, discs)
        for rise in np.diff(np.array(discs), axis=0)[:, 2]:
            self.assertTrue(20 < rise < 45, f"{rise:.0f} mm from one disc up to the next")

        first = points.GetNthControlPointLabel(0)
        logic.resolve(points, {first: None})
        self.assertEqual(logic.landmarks(points)[first].status, "marked absent")

        if logic.isInstalled(torch=True):
            segmenting = LandmarkCRFSegmentationLogic()
            sizes = segmenting.measure(segmenting.segment(volume, points, segmenting.example()))
            self.assertEqual(list(sizes), [name for name, one in logic.landmarks(points).items() if one.position])
        self.delayDisplay(_("Test passed"))
