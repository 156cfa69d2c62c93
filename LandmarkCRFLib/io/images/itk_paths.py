"""Giving ITK only paths that it can open.

On Windows, most of ITK's formats take a path in the system's code page, and so fail on any letter outside ASCII. A
folder is then named by its 8.3 short name. Where that is not enough, the file passes through a temporary folder.
"""

import ctypes
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ...errors import InputError
from ..files import scratch_folder, suffix_of
from .headers import TEXT_HEADER_SUFFIXES, data_files_of, read_text_header

_NEEDS_ASCII = sys.platform == "win32"
_LONGEST_PATH = 32767
_NIFTI_HEADER_BYTES = 1 << 20  # with room for extensions


@contextmanager
def readable_by_itk(path: Path, header_only: bool = False) -> Iterator[Path]:
    """Yield a path under which ITK reads the image at `path`: its own, or that of a temporary copy.

    Args:
        path: The image. Its data files are copied with it.
        header_only: Whether a copy may lack the voxels.

    Raises:
        InputError: If the path is not valid Unicode.
        OSError: If the copy cannot be made.
    """
    if _has_surrogates(path):
        raise InputError(f"{str(path)!a}: the path has letters in an old encoding; rename it")
    direct = _direct_path(path)
    if direct and not _is_misread_nifti(path) and not (_NEEDS_ASCII and _names_non_ascii_data(path)):
        yield direct
    else:
        with _ascii_scratch_folder() as folder:
            yield _copy_image(path, folder, header_only)


@contextmanager
def writable_by_itk(path: Path) -> Iterator[Path]:
    """Yield a path to which ITK can write an image of one file. After the block, that file is at `path`."""
    if direct := _direct_path(path):
        yield direct
    else:
        with _ascii_scratch_folder() as folder:
            yield (copy := folder / f"image{suffix_of(path)}")
            shutil.copyfile(copy, path)


def _has_surrogates(path: Path) -> bool:
    """SimpleITK aborts the whole process on such a path."""
    return bool(re.search("[\ud800-\udfff]", str(path)))


def _direct_path(path: Path) -> Path | None:
    """A name of the same file that ITK can open, or None."""
    if not _NEEDS_ASCII:
        return None if _has_surrogates(path) else path
    path = path.absolute()
    if not str(path).isascii():
        path = _short_name(path.parent) / path.name  # the file's own short name would lose its extension
    return path if str(path).isascii() else None


def _short_name(folder: Path) -> Path:
    """The 8.3 name of `folder`, or else `folder` itself. Many drives keep no such names."""
    if sys.platform == "win32":
        name = ctypes.create_unicode_buffer(_LONGEST_PATH)
        if ctypes.windll.kernel32.GetShortPathNameW(str(folder), name, _LONGEST_PATH):
            return Path(name.value)
    return folder


def _ascii_scratch_folder() -> AbstractContextManager[Path]:
    """The user's temporary folder has the user's name in its path. Everyone may make a folder in ProgramData."""
    own = _direct_path(Path(tempfile.gettempdir(), "file"))
    return scratch_folder(own.parent if own else Path(os.environ.get("PROGRAMDATA", "C:/ProgramData")))


def _names_non_ascii_data(path: Path) -> bool:
    return not all(str(file).removeprefix(str(path.parent)).isascii() for file in data_files_of(path))


def _is_misread_nifti(path: Path) -> bool:
    """ITK refuses an extension in mixed case, and takes the voxels of `a.nii.gz` from an `a.nii` beside it."""
    suffix = suffix_of(path)
    if suffix not in (".nii", ".nii.gz", ".hdr"):
        return False
    written = path.name[-len(suffix) :]
    return not (written.islower() or written.isupper()) or (suffix == ".nii.gz" and path.with_suffix("").exists())


def _copy_image(path: Path, folder: Path, header_only: bool) -> Path:
    """Copy an image and its data files into `folder` under ASCII names, and return the image's new path."""
    suffix = suffix_of(path)
    copy = folder / f"image{suffix if suffix.isascii() else ''}"
    if suffix in TEXT_HEADER_SUFFIXES and (header := read_text_header(path)).data_files:
        names = [f"data{number}" for number in range(len(header.data_files))]
        copy.write_bytes(header.naming(names))
        for file, name in zip(header.data_files, names, strict=True):
            shutil.copyfile(file, folder / name)
    elif header_only and suffix in (*TEXT_HEADER_SUFFIXES, ".nii", ".nii.gz"):
        with path.open("rb") as source:
            copy.write_bytes(source.read(header.length if suffix in TEXT_HEADER_SUFFIXES else _NIFTI_HEADER_BYTES))
    else:
        shutil.copyfile(path, copy)
        for file in data_files_of(path):
            shutil.copyfile(file, folder / f"image{file.name[len(path.stem) :].lower()}")
    return copy
