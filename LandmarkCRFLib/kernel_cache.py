"""The kernels' machine code on disk: one file for each kernel and signature, named by `kernel_digest`.

It stands in for numba's `cache=True`, which writes into the installed package, fails where it cannot write, overlooks
changes to the other files that a kernel uses, and lets two processes give one file name to different signatures.
"""

import os
import pickle
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from .kernel_digest import kernel_digest

MAX_CACHE_BYTES = 100_000_000
_SUFFIX = ".nbc"


def cache_folder() -> Path | None:
    """Our folder under NUMBA_CACHE_DIR if that is set, else in the user's cache directory; None without a home."""
    if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        return Path(chosen, "landmarkcrf-kernels")
    default = {"win32": "~/AppData/Local", "darwin": "~/Library/Caches"}.get(sys.platform, "~/.cache")
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME") or default
    folder = Path(os.path.expanduser(base), "landmarkcrf-kernels")  # noqa: PTH111 (Path's raises without a home)
    return folder if folder.is_absolute() else None


class KernelCache(NullCache):
    """The cache of one numba dispatcher. Where a file cannot be read or written, the kernel is simply compiled."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        """The kernel as compiled for `signature`, or None if no intact file holds it."""
        if (path := self._path(signature, context.codegen())) is None:
            return None
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        if not stored[4:] or stored[:4] != _checksum(stored[4:]):
            return None
        with suppress(OSError):
            os.utime(path)  # marks it as recently used
        context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(stored[4:]))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store the kernel as compiled for `signature`, unless its code holds addresses of this process."""
        if result.library.has_dynamic_globals or (path := self._path(signature, result.codegen)) is None:
            return
        payload = serialize.dumps(result._reduce())
        # Not `tempfile`: on Windows, it retries for ever where it may not write.
        temporary = path.with_name(f"partial-{os.urandom(8).hex()}{_SUFFIX}")
        with suppress(OSError):
            path.parent.mkdir(0o755, parents=True, exist_ok=True)  # pickles: nobody else may write, whatever the umask
            try:
                temporary.touch(0o644, exist_ok=False)
                temporary.write_bytes(_checksum(payload) + payload)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
            _remove_least_recently_used(path.parent)

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        folder = cache_folder()
        return folder and folder / f"{kernel_digest(self._dispatcher, signature, codegen.magic_tuple())}{_SUFFIX}"


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4)


def _remove_least_recently_used(folder: Path) -> None:
    total, files = 0, {path: path.stat() for path in folder.glob(f"*{_SUFFIX}")}
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        total += files[path].st_size
        if total > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)
