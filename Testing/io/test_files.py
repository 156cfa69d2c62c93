import errno
import subprocess
import sys

import pytest

from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.files import atomic_write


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
