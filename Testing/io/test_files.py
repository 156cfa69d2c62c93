import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import LandmarkCRFLib
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.files import atomic_write, require_writable, scratch_folder


def test_a_full_disk_or_a_kill_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "a.nii.gz"
    path.write_text("earlier")
    with pytest.raises(InputError, match=r"a\.nii\.gz: cannot be written: No space"), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert temporary.name.endswith(".nii.gz")
    assert list(tmp_path.iterdir()) == [path]
    script = "import os, sys\nfrom LandmarkCRFLib.io.files import atomic_write\n"
    script += "with atomic_write(sys.argv[1]) as file: file.write_text('half'); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 9
    assert path.read_text() == "earlier"


def test_a_folder_that_denies_writing_is_tried_once(tmp_path, monkeypatch):
    require_writable(tmp_path / "new" / "deeper", tmp_path)
    with scratch_folder(tmp_path) as folder:
        (folder / "a").touch()
    assert not list(tmp_path.iterdir())
    attempts = []

    def deny(path, *arguments, **options):
        attempts.append(path)
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", deny)
    monkeypatch.setattr(os, "mkdir", deny)
    with pytest.raises(InputError, match="out: cannot be written: Permission denied"):
        require_writable(tmp_path / "out", tmp_path / "out")
    with pytest.raises(PermissionError), scratch_folder(tmp_path):
        pass
    assert len(attempts) == 2


def test_tempfile_is_never_given_a_folder():
    """On Windows it retries for ever where it may not write."""
    call = re.compile(r"(Temporary(File|Directory)|mk[sd]temp)\([^)]*\bdir=")
    sources = list(Path(LandmarkCRFLib.__file__).parent.rglob("*.py"))
    assert sources and [path.name for path in sources if call.search(path.read_text(encoding="utf-8"))] == []
