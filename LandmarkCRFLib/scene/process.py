"""Starting and stopping the worker process, and exchanging messages with it."""

import json
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from . import ROOT

_STOP_SECONDS = 1.5


class WorkerError(RuntimeError):
    """The worker is not installed, has stopped, or has raised an unexpected exception."""


class WorkerProcess:
    """A running worker that takes its packages from `folder`.

    It is polled, because Slicer's Python threads stall while the window is idle. `connect`, `send` and `receive` raise
    `WorkerError` if the process has ended.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pid: int | None = None  # of the interpreter, which PythonSlicer starts as its child
        self._connection: Connection | None = None
        self._key = secrets.token_hex(16)
        name = f"landmarkcrf-{secrets.token_hex(8)}"
        self._address = rf"\\.\pipe\{name}" if sys.platform == "win32" else str(Path(tempfile.gettempdir(), name))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by stop)
        settings = {"address": self._address, "key": self._key, "packages": str(folder / "lib")}
        self._launcher = subprocess.Popen(
            [shutil.which("PythonSlicer") or sys.executable, "-m", "LandmarkCRFLib.worker"],
            cwd=ROOT,
            env={"NUMBA_CACHE_DIR": str(folder / "jit"), **os.environ, "LANDMARKCRF_WORKER": json.dumps(settings)},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    @property
    def alive(self) -> bool:
        """Whether the launcher is still running."""
        return self._launcher.poll() is None

    def connect(self, seconds: float) -> bool:
        """Try to connect for at most `seconds`, and return whether there is a connection."""
        deadline = time.monotonic() + seconds
        while self._connection is None:
            try:
                connection = Client(self._address, authkey=self._key.encode())
                self.pid, self._connection = connection.recv(), connection
            except (OSError, EOFError):
                if not self.alive:
                    raise self._crashError() from None
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.01)
        return True

    def send(self, message: Any) -> None:
        """Send a `(task, arguments)` message."""
        assert self._connection
        try:
            self._connection.send(message)
        except OSError:
            raise self._crashError() from None

    def receive(self, seconds: float) -> tuple[str, Any] | None:
        """The next `(kind, value)` message, or None if none arrives within `seconds`."""
        assert self._connection
        try:
            return self._connection.recv() if self._connection.poll(seconds) else None
        except (OSError, EOFError):
            raise self._crashError() from None

    def stop(self) -> None:
        """Kill the interpreter and its launcher. Killing the launcher alone would leave the interpreter running."""
        with suppress(WorkerError):
            if self.alive and self.connect(_STOP_SECONDS) and self.pid:
                with suppress(OSError):
                    os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
                with suppress(subprocess.TimeoutExpired):
                    self._launcher.wait(_STOP_SECONDS)  # until then, Windows keeps the worker's files locked
        self._launcher.kill()
        self._launcher.wait()
        if self._connection:
            self._connection.close()
        self._log.close()

    def output(self) -> str:
        """All that the process has printed."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def _crashError(self) -> WorkerError:
        logging.error("The LandmarkCRF worker stopped. Its output:\n%s", self.output())
        return WorkerError(
            "The background process stopped unexpectedly, perhaps for lack of memory. It starts again by itself, "
            "so try once more. Its last output is in Slicer's error log."
        )
