"""Reading a landmark file of any format."""

from pathlib import Path

from ...geometry.landmarks import LandmarkList
from ..files import suffix_of
from .landmark_tables import read_landmark_table
from .markups import MARKUPS_SUFFIXES, read_markups
from .tps import TPS_SUFFIX, read_tps


def read_landmark_file(path: Path) -> dict[str, LandmarkList]:
    """Read a markups file, a TPS file or a table.

    Args:
        path: The file. Its extension gives the format, and an unknown one is read as a table.

    Returns:
        The landmarks by case name as written. The name is empty where the file gives none, as in a markups file.

    Raises:
        InputError: If the file cannot be read or is not valid.
    """
    if suffix_of(path) in (*MARKUPS_SUFFIXES, ".json"):
        return {"": read_markups(path)}
    return read_tps(path) if suffix_of(path) == TPS_SUFFIX else read_landmark_table(path)
