import shutil
from pathlib import Path

from LandmarkCRFLib import release


def test_a_release_is_known_by_its_code_and_not_by_its_place(tmp_path, monkeypatch):
    def digest(place):
        monkeypatch.setattr(release, "__file__", str(tmp_path / place / "release.py"))
        return release.release_digest.__wrapped__()

    shutil.copytree(Path(release.__file__).parent, tmp_path / "here", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert digest("here") == digest("there")
    (tmp_path / "there/crf/solver.py").write_text("newer")
    assert digest("here") != digest("there")
