"""The process that computes for Slicer: `python -m LandmarkCRFLib.worker`.

It listens on a private pipe or socket, says its process ID, and then answers one `(task, arguments)` at a time with any
number of `("progress", (stage, share))` and one `("done", value)`, `("refused", message)`, `("no torch", None)` or
`("failed", traceback)`. The task `"training.check"` is the function `check` of `training.py`.
Images travel through the connection, so none is ever written to disk. The process ends when the connection does.

Only the standard library is imported here, because this process also installs everything else.
"""

import json
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from importlib import import_module
from multiprocessing.connection import Connection, Listener
from typing import Any

from ..errors import InputError
from ..networks.availability import TorchMissingError
from ..progress import Progress

CONNECT_SECONDS = 60


def find_task(name: str) -> Callable[..., Any]:
    """The function that "module.function" names, among the modules of this package."""
    module, function = name.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)


def run_task(name: str, arguments: dict[str, Any], progress: Progress) -> Any:
    """Call a task, and return its value. Its progress also says when it waits for the compiler."""
    task = find_task(name)
    if name.startswith("install."):  # there is no numba yet
        return task(progress=progress, **arguments)
    from .compiling import reporting_compilation

    with reporting_compilation(progress) as reporting:
        return task(progress=reporting, **arguments)


def receive(connection: Connection, requests: "queue.SimpleQueue[bytes]") -> None:
    """Queue requests in a thread of its own, and end the process as soon as the connection closes, even by a crash."""
    try:
        while True:
            requests.put(connection.recv_bytes())
    finally:
        os._exit(0)


def answer(request: bytes, send: Callable[[str, Any], None]) -> None:
    """Run the task of one pickled request, and `send` its progress and its outcome."""
    try:
        name, arguments = pickle.loads(request)
        send("done", run_task(name, arguments, lambda stage, done: send("progress", (stage, float(done)))))
    except TorchMissingError:
        send("no torch", None)
    except InputError as error:
        send("refused", str(error))
    except Exception:
        send("failed", traceback.format_exc())


def main() -> None:
    """Accept Slicer's connection, with the settings in `LANDMARKCRF_WORKER`, and answer requests until it closes."""
    settings = json.loads(os.environ.pop("LANDMARKCRF_WORKER"))
    # PythonSlicer sets this. It names ITK plug-ins built for Slicer's own ITK, which crash the worker's SimpleITK.
    os.environ.pop("ITK_AUTOLOAD_PATH", None)
    sys.path.insert(0, settings["packages"])
    timeout = threading.Timer(CONNECT_SECONDS, os._exit, [1])
    timeout.daemon = True
    timeout.start()
    with Listener(settings["address"], authkey=settings["key"].encode()) as listener:
        connection = listener.accept()
    timeout.cancel()
    connection.send(os.getpid())

    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=receive, args=(connection, requests), daemon=True).start()
    sending = threading.Lock()  # progress comes from several threads

    def send(kind: str, value: Any) -> None:
        with sending:
            connection.send((kind, value))

    while True:
        answer(requests.get(), send)
