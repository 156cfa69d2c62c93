"""The Slicer side: logic classes that take nodes, and the panel. Names are in Slicer's camelCase.

Only `panel` needs the application. The logic classes, when they block, run on a bare MRML scene.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
"""The folder that holds the library, `Resources` and `pyproject.toml`, both in a checkout and when installed."""
