"""Running the panel's jobs, and showing their progress and their errors."""

import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import qt
import slicer
from slicer.i18n import tr as _

from ...errors import InputError
from ...networks.availability import TorchMissingError
from ..base_logic import BaseLogic
from ..jobs import Cancelled, Job
from ..packages import hasNvidiaDriver
from ..process import WorkerError
from ..state.records import Build

_LINES_SHOWN = 12


def confirm(question: str) -> bool:
    """Ask in an OK/Cancel dialog, and return whether the user has chosen OK."""
    return slicer.util.confirmOkCancelDisplay(question, textFormat=qt.Qt.PlainText)


def firstLines(lines: list[str]) -> list[str]:
    """At most the first twelve lines, and then one that counts the rest."""
    more = len(lines) - _LINES_SHOWN
    return lines if more <= 0 else [*lines[:_LINES_SHOWN], _("... and {count} more.").format(count=more)]


def _chooseBuild() -> Build:
    question = _(
        "This computer has an NVIDIA driver. Take PyTorch's CUDA build, which needs about 6 GB? It can use a card of "
        "compute capability 7.5 or higher, such as a GeForce GTX 16 or any RTX. Choose No for the CPU build."
    )
    return (
        "cuda" if hasNvidiaDriver() and slicer.util.confirmYesNoDisplay(question, textFormat=qt.Qt.PlainText) else "cpu"
    )


class _Work(NamedTuple):
    title: str
    start: Callable[[], Job]
    then: Callable[[Any], None] | None
    quiet: bool


class Activity:
    """Starts the panel's jobs and drives the status form `ui`. Calls `onChange` when a job starts or ends."""

    def __init__(self, ui: Any, logic: BaseLogic, onChange: Callable[[], None]) -> None:
        self._ui, self._logic, self._onChange = ui, logic, onChange
        self._running: dict[Job, _Work] = {}
        self._problem = ""
        self._timer = qt.QTimer()
        self._timer.interval = 250  # quicker jobs end before anything shows
        self._timer.connect("timeout()", self._showProgress)
        ui.cancelButton.connect("clicked()", self.cancel)
        self.say("")
        self._showProgress()

    @property
    def busy(self) -> bool:
        """Whether a job that is not quiet is queued or running."""
        return any(not work.quiet for work in self._running.values())

    def say(self, text: str) -> None:
        """Show a text in the status line. An empty one hides the line."""
        self._showsFailure = False
        self._ui.statusLabel.text = text
        self._ui.statusLabel.visible = bool(text)

    def showProblem(self, problem: str) -> None:
        """Show a lasting problem in the status line when it first appears, and remove it once `problem` is empty."""
        if problem != self._problem and (problem or self._ui.statusLabel.text == self._problem):
            self.say(problem)
        self._problem = problem

    def fail(self, error: Exception, quiet: bool = False) -> None:
        """Show an error in the status line and, unless `quiet`, in a dialog. An unexpected one is also logged."""
        expected = isinstance(error, InputError | WorkerError | OSError)
        if not expected:
            logging.error("LandmarkCRF failed", exc_info=error)
        text = str(error) if expected else repr(error)
        self.say(text)
        self._showsFailure = quiet  # only the status tells of it, and only until the next success
        if not quiet:
            slicer.util.errorDisplay(text, textFormat=qt.Qt.PlainText)

    def run(
        self,
        title: str,
        start: Callable[[], Job],
        then: Callable[[Any], None] | None = None,
        quiet: bool = False,
        torch: str = "",
    ) -> None:
        """Start a job, after offering the install if that is needed.

        Args:
            title: Shown beside the progress bar.
            start: Starts the job and returns it.
            then: Gets the job's result if it succeeds.
            quiet: Whether the job leaves the buttons enabled and opens no dialog.
            torch: A sentence on why the job needs PyTorch, if that is known beforehand.
        """
        work = _Work(title, start, then, quiet)
        if self._logic.isInstalled(bool(torch)):
            self._watch(work)
        elif quiet:
            self.say(_("LandmarkCRF's packages are not installed yet. Press Localize to install them."))
        else:
            self.install(lambda: self._watch(work), torch)

    def install(self, then: Callable[[], None], torch: str = "") -> None:
        """Ask the user, install the packages, and call `then`. `torch` is as for `run`."""
        packages, build = self._logic.worker.packages, None
        if torch or packages.torch:
            question = _(
                "Download PyTorch and LandmarkCRF's other Python packages now? "
                "This takes a few minutes, once, and about 2 GB in {folder}. Slicer's own packages are not changed."
            )
        else:
            question = _(
                "LandmarkCRF computes with Python packages of its own, such as numba and scikit-learn. "
                "Download them now? This takes a few minutes, once, and up to 1 GB in {folder}. "
                "Slicer's own packages are not changed."
            )
        if not confirm(f"{torch} {question.format(folder=packages.home)}".strip()):
            return
        if torch or packages.torch:
            build = _chooseBuild()

        def finish(hasGpu: bool) -> None:
            if build == "cuda" and not hasGpu:
                problem = _(
                    "PyTorch cannot use this graphics card, so the processor does the work. Either the card is older "
                    "than compute capability 7.5, or its driver needs an update."
                )
                self.fail(InputError(problem))
            then()

        self._watch(_Work(_("Installing"), lambda: self._logic.startInstall(build), finish, False))

    def cancel(self) -> None:
        """Cancel the job that the progress bar shows. Corrections that are queued behind it go on."""
        if self._running:
            self._shown().cancel()
            self.say(_("Cancelled."))

    def cleanup(self) -> None:
        """Stop updating the progress bar."""
        self._timer.stop()

    def _watch(self, work: _Work) -> None:
        try:
            job = work.start()
        except InputError as error:
            self.fail(error, work.quiet)
            return
        self._running[job] = work
        if not work.quiet:
            self.say("")
        if not self._timer.active:
            self._timer.start()
        job.whenDone(self._finish)
        self._onChange()

    def _finish(self, job: Job) -> None:
        work = self._running.pop(job)
        if not self._running:
            self._showProgress()
        self._onChange()
        if job.error is None:
            if self._showsFailure:
                self.say("")
            if work.then:
                work.then(job.wait())
        elif isinstance(job.error, TorchMissingError) and not self._logic.isInstalled(torch=True):
            if work.quiet:
                self.say(_("This needs PyTorch. Press Localize or Segment to install it."))
            else:
                self.install(lambda: self._watch(work), _("This model's network needs PyTorch."))
        elif not isinstance(job.error, Cancelled):
            self.fail(job.error, work.quiet)

    def _shown(self) -> Job:
        return min(self._running, key=lambda job: self._running[job].quiet)

    def _showProgress(self) -> None:
        self._ui.progressFrame.visible = bool(self._running)
        if not self._running:
            self._timer.stop()
            return
        job = self._shown()
        title = self._running[job].title
        self._ui.progressBar.maximum = 100 if job.progress else 0  # no maximum: "busy"
        self._ui.progressBar.value = round(100 * job.progress)
        parts = (title, job.stage if job.stage != title else "", timeLeft(job.secondsLeft))
        self._ui.progressLabel.text = " \N{MIDDLE DOT} ".join(filter(None, parts))


def timeLeft(seconds: float | None) -> str:
    """The remaining time in words, rounded; empty if it is not known."""
    if seconds is None:
        return ""
    if seconds < 90:
        return _("about {count} s left").format(count=5 * max(1, math.ceil(seconds / 5)))
    return _("about {count} min left").format(count=round(seconds / 60))
