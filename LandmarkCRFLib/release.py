"""Identifying the installed release of this library."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def release_digest() -> str:
    """The SHA-256 of the library's source files. It also tells apart two commits with the same version number."""
    sources = sorted(Path(__file__).parent.rglob("[!.]*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
