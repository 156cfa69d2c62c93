"""Run this file to bring the marked parts of the top CMakeLists.txt up to date."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CMAKE_LISTS = ROOT / "CMakeLists.txt"


def shipped_files():
    """The worker's requirements are read from pyproject.toml, so that is shipped too."""
    paths = (
        path.relative_to(ROOT) for folder in ("LandmarkCRFLib", "Resources") for path in (ROOT / folder).rglob("*")
    )
    kept = (path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts))
    return sorted(["LICENSE.txt", "pyproject.toml", *(path.as_posix() for path in kept if (ROOT / path).is_file())])


def up_to_date_text():
    entry = json.loads((ROOT / "LandmarkCRF.json").read_text(encoding="utf-8"))
    home = entry["scm_url"].removesuffix(".git")
    raw = f"{home.replace('github.com', 'raw.githubusercontent.com')}/{entry['scm_revision']}"
    files = shipped_files()
    parts = {
        # Spelt out, because the catalog's checks read this file without running CMake.
        "addresses": [
            f'set(EXTENSION_HOMEPAGE "{home}")',
            f'set(EXTENSION_ICONURL "{raw}/Resources/Icons/LandmarkCRF.png")',
            f'set(EXTENSION_SCREENSHOTURLS "{raw}/docs/images/slicer-localize.png")',
        ],
        "files": [
            "  SCRIPTS",
            *(f"    {file}" for file in files if file.endswith(".py")),
            "  RESOURCES",
            *(f"    {file}" for file in files if not file.endswith(".py")),
        ],
    }
    text = CMAKE_LISTS.read_text(encoding="utf-8")
    for name, lines in parts.items():
        text = re.sub(rf"(?s)(?<=# BEGIN {name}\n).*(?=# END {name}\n)", "\n".join([*lines, ""]), text)
    return text


if __name__ == "__main__":
    CMAKE_LISTS.write_text(up_to_date_text(), encoding="utf-8", newline="\n")
