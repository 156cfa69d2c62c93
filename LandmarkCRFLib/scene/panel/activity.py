"""The status line, the progress bar and Cancel: how the panel runs jobs and tells how they ended."""

import logging
import math
from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from ...errors import InputError
from ..base_logic import BaseLogic
from ..jobs import Cancelled, Job
from ..process import WorkerError


def confirm(question: str) -> bool:
    return slicer.util.confirmOkCancelDisplay(question, textFormat=qt.Qt.PlainText)


class Activity:
    def __init__(self, ui: Any, logic: BaseLogic, onChange: Callable[[], None]) -> None:
        self._ui, self._logic, self._onChange = ui, logic, onChange
        self._running: list[tuple[Job, str, bool]] = []
        self._timer = qt.QTimer()
        self._timer.interval = 250  # quicker jobs end before anything shows
        self._timer.connect("timeout()", self._showProgress)
        ui.cancelButton.connect("clicked()", self.cancel)
        self.say("")
        self._showProgress()

    @property
    def busy(self) -> bool:
        """Whether work that the user asked for by a button is going on."""
        return any(not quiet for _job, _title, quiet in self._running)

    def say(self, text: str) -> None:
        self._showsFailure = False
        self._ui.statusLabel.text = text
        self._ui.statusLabel.visible = bool(text)

    def fail(self, error: Exception, quiet: bool = False) -> None:
        expected = isinstance(error, InputError | WorkerError | OSError)
        if not expected:
            logging.error("LandmarkCRF failed", exc_info=error)
        text = str(error) if expected else repr(error)
        self.say(text)
        self._showsFailure = quiet  # only the status tells of it, and only until the next success
        if not quiet:
            slicer.util.errorDisplay(text, textFormat=qt.Qt.PlainText)

    def run(
        self, title: str, start: Callable[[], Job], then: Callable[[Any], None] | None = None, quiet: bool = False
    ) -> None:
        """Start a job, after the install if that is still due. A quiet one blocks no button and opens no dialog."""
        if self._logic.isInstalled():
            self._watch(title, start, then, quiet)
        elif quiet:
            self.say(_("LandmarkCRF's packages are not installed yet. Press Localize to install them."))
        else:
            self.install(lambda: self._watch(title, start, then, quiet))

    def install(self, then: Callable[[], None]) -> None:
        question = _(
            "LandmarkCRF computes with Python packages of its own, such as numba and scikit-learn. Download them now? "
            "This takes a few minutes, once, and up to 1 GB in {folder}. Slicer's own packages are not changed."
        )
        if confirm(question.format(folder=self._logic.worker.packages.home)):
            self._watch(_("Installing"), self._logic.startInstall, lambda _none: then(), False)

    def cancel(self) -> None:
        """Stop what the progress bar shows. Corrections that wait behind it go on."""
        if self._running:
            self._shown()[0].cancel()
            self.say(_("Cancelled."))

    def cleanup(self) -> None:
        self._timer.stop()

    def _watch(self, title: str, start: Callable[[], Job], then: Callable[[Any], None] | None, quiet: bool) -> None:
        try:
            entry = (start(), title, quiet)
        except InputError as error:
            self.fail(error, quiet)
            return
        self._running.append(entry)
        if not quiet:
            self.say("")
        if not self._timer.active:
            self._timer.start()
        entry[0].whenDone(lambda job: self._finish(entry, then))
        self._onChange()

    def _finish(self, entry: tuple[Job, str, bool], then: Callable[[Any], None] | None) -> None:
        self._running.remove(entry)
        if not self._running:
            self._showProgress()
        self._onChange()
        job, _title, quiet = entry
        if job.error is None:
            if self._showsFailure:
                self.say("")
            if then:
                then(job.wait())
        elif not isinstance(job.error, Cancelled):
            self.fail(job.error, quiet)

    def _shown(self) -> tuple[Job, str, bool]:
        return min(self._running, key=lambda entry: entry[2])

    def _showProgress(self) -> None:
        self._ui.progressFrame.visible = bool(self._running)
        if not self._running:
            self._timer.stop()
            return
        job, title, _quiet = self._shown()
        self._ui.progressBar.maximum = 100 if job.progress else 0  # no maximum: "busy"
        self._ui.progressBar.value = round(100 * job.progress)
        parts = (title, job.stage if job.stage != title else "", timeLeft(job.secondsLeft))
        self._ui.progressLabel.text = " \N{MIDDLE DOT} ".join(filter(None, parts))


def timeLeft(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 90:
        return _("about {count} s left").format(count=5 * max(1, math.ceil(seconds / 5)))
    return _("about {count} min left").format(count=round(seconds / 60))
