"""The job queue of the one worker process that all logic classes share."""

import atexit
import logging
import shutil
from collections import deque
from functools import cache
from typing import Any

from ..errors import InputError
from ..networks.availability import TorchMissingError
from .jobs import Cancelled, Job, Request, Steps, T
from .packages import Packages, requirements, torchIndex, torchMissing, torchRequirement
from .process import WorkerError, WorkerProcess
from .state.records import Build

_POLL_MILLISECONDS = 15


class Worker:
    """Runs jobs in order. The process starts when first needed, and again after a cancel or a crash."""

    def __init__(self, packages: Packages | None = None) -> None:
        self.packages = packages or Packages()
        self.process: WorkerProcess | None = None
        self.jobs: deque[Job] = deque()
        self._request: Request | None = None  # of the first job
        self._sent = False
        self._stepping = False
        self._timer: Any = None

    def run(self, steps: Steps[T]) -> T:
        """Queue a job, block until it is done, and return its result or raise its error."""
        return self._enqueue(steps).wait()

    def start(self, steps: Steps[T]) -> Job[T]:
        """Queue a job and return it. A timer of Qt's event loop advances it."""
        if self._timer is None:
            import qt

            self._timer = qt.QTimer()
            self._timer.interval = _POLL_MILLISECONDS
            self._timer.connect("timeout()", self._tick)
        self._timer.start()
        return self._enqueue(steps)

    def stop(self) -> None:
        """Cancel every job and end the process."""
        while self.jobs:
            self.jobs[-1].cancel()
        if self._timer:
            self._timer.stop()
        self._stopProcess()

    def installSteps(self, torch: Build | None) -> Steps[bool]:
        """The steps that install and compile in a new folder. The last install stays in use until they succeed."""
        index, wanted, previous = torchIndex(torch), requirements(torch), self.packages.current()
        folder, start = self.packages.create(), 0.3 if index else 0.0
        try:
            if index:
                source = {"requirement": torchRequirement(), "index": index, "folder": str(folder / "wheel")}
                wanted.append((yield Request("install.download", source, (0, start), folder)))
                self._stopProcess()  # pip has changed its state
            target = {"requirements": wanted, "folder": str(folder / "lib")}
            yield Request("install.install", target, (start, 0.7), folder)
            self._stopProcess()
            shutil.rmtree(folder / "wheel", ignore_errors=True)
            if previous and torch != self.packages.torch and (previous / "jit").is_dir():
                shutil.copytree(previous / "jit", folder / "jit")  # numba passes over what no longer fits
            hasGpu = yield Request("warm_up.run", {"torch": bool(torch)}, (0.7, 1), folder)
            self.packages.adopt(folder, torch)
        except BaseException:
            if self.process:
                logging.info("Output of the LandmarkCRF install:\n%s", self.process.output())
            self._stopProcess()
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return hasGpu

    def _enqueue(self, steps: Steps[T]) -> Job[T]:
        job = Job(steps, self._block, self._cancel)
        self.jobs.append(job)
        return job

    def _block(self) -> None:
        if self._stepping:
            raise RuntimeError("An observer of a job's nodes cannot wait for another job; use a start... method")
        self._advance(0.05)

    def _tick(self) -> None:
        if not self.jobs:
            self._timer.stop()
        while self.jobs and not self._stepping and self._advance(0):
            pass

    def _advance(self, seconds: float) -> bool:
        """Advance the first job by one step. Returns False if the worker has sent nothing within `seconds`."""
        job = self.jobs[0]
        if self._request is None:
            self._resume(job)
            return True
        try:
            message = self._exchange(self._request, seconds)
        except TorchMissingError as error:
            self._resume(job, error=error)
            return True
        except (WorkerError, OSError) as error:
            self._stopProcess()
            self._resume(job, error=error)
            return True
        if message is None:
            return False
        kind, value = message
        if kind == "progress":
            start, end = self._request.span
            job.report(value[0], start + (end - start) * value[1])
        elif kind == "done":
            self._resume(job, value)
        elif kind == "no torch":
            self._resume(job, error=torchMissing())
        elif kind == "refused":
            self._resume(job, error=InputError(value))
        else:
            logging.error("The LandmarkCRF worker failed:\n%s", value)
            summary = value.strip().splitlines()[-1]
            self._resume(job, error=WorkerError(f"{summary} (the details are in Slicer's error log)"))
        return True

    def _exchange(self, request: Request, seconds: float) -> tuple[str, Any] | None:
        """Send the request unless that is done, starting the process if need be, and poll for a message."""
        if not self._sent:
            if request.needsTorch and not self.packages.torch:
                raise torchMissing()
            folder = request.folder or self.packages.current()
            if folder is None:
                raise WorkerError("LandmarkCRF's packages are not installed yet. Call install() on the logic first.")
            if self.process and (self.process.folder != folder or (self.process.pid and not self.process.alive)):
                self._stopProcess()
            self.process = self.process or WorkerProcess(folder)
            if not self.process.connect(seconds):
                return None
            self.process.send((request.task, request.arguments))
            self._sent = True
        assert self.process
        return self.process.receive(seconds)

    def _resume(self, job: Job, value: Any = None, error: Exception | None = None) -> None:
        """Pass an answer or an error to the job's generator, and take its next request or its end."""
        self._request, self._sent, self._stepping = None, False, True
        try:
            self._request = job.steps.throw(error) if error else job.steps.send(value)
        except StopIteration as end:
            job.finish(end.value, None)
        except Exception as failure:
            job.finish(None, failure)
        finally:
            self._stepping = False
        if job.done:
            self._dequeue(job)

    def _cancel(self, job: Job) -> None:
        job.finish(None, Cancelled())
        if job is self.jobs[0]:
            if self._stepping:
                return  # cancelled by an observer of its own changes; _resume retires it
            if self._request:
                self._stopProcess()
        self._dequeue(job)

    def _dequeue(self, job: Job) -> None:
        if job is self.jobs[0]:
            self._request, self._sent = None, False
        self.jobs.remove(job)
        job.steps.close()
        job.runCallbacks()

    def _stopProcess(self) -> None:
        process, self.process = self.process, None
        if process:
            process.stop()


@cache
def sharedWorker() -> Worker:
    """The queue that logic classes use by default. Its process is stopped when Python exits."""
    worker = Worker()
    atexit.register(worker._stopProcess)
    return worker
