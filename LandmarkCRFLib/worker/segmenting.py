"""The worker's tasks for segmenting. Positions are LPS, and masks lie on the image's grid."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..data.masks import Masks
from ..data.scan import Scan
from ..data.validation import scan_for
from ..geometry.landmarks import Positions
from ..geometry.masks import Mask
from ..model.model_file import load_model
from ..progress import Progress
from ..segmentation.segmenter_file import load_segmenter, read_summary
from .inputs import in_user_coordinates, scan_of
from .trained_files import file_info, load_cached

if TYPE_CHECKING:
    from ..segmentation.segmenter import Segmenter

_last: dict[tuple[str, str], tuple["Segmenter", Scan]] = {}  # by image key and digest; one entry, reused by corrections


def describe(segmenter: str, progress: Progress) -> dict[str, Any]:
    """The fields of the scene's `SegmenterInfo` for the file `segmenter`."""
    return file_info(segmenter, *load_cached(segmenter, load_segmenter))


def summarize(segmenter: str, progress: Progress) -> dict[str, Any]:
    """Like `describe`, without PyTorch: the network is neither checked nor loaded."""
    return file_info(segmenter, *load_cached(segmenter, read_summary))


def require_compatible(model: str, segmenter: str, progress: Progress) -> None:
    """Raise `InputError` unless the segmenter can start from the model's landmarks. Both are paths."""
    load_cached(segmenter, load_segmenter)[0].require_compatible(load_cached(model, load_model)[0], model)


def is_loaded(key: str, digest: str, progress: Progress) -> bool:
    """Whether the last `load` was for this image key and segmenter digest."""
    return (key, digest) in _last


def load(key: str, segmenter: str, image: Mapping[str, Any], progress: Progress) -> str:
    """Cache the segmenter and `image`, the arguments of `scan_of`, for `segment` and `measure`.

    Returns:
        The digest of the segmenter's file.

    Raises:
        InputError: If the image does not fit the segmenter.
    """
    loaded, digest = load_cached(segmenter, load_segmenter)
    scan = scan_for(loaded, scan_of(loaded.unit, **image))
    _last.clear()
    _last[key, digest] = loaded, scan
    return digest


def segment(
    key: str, digest: str, positions: Positions, only: Sequence[str], keep: Mapping[str, Mask], progress: Progress
) -> dict[str, Mask]:
    """The masks of the structures `only` in the loaded image. They take no voxel of the masks in `keep`."""
    progress("Segmenting", 0.0)
    segmenter, scan = _last[key, digest]
    kept, positions = Masks(scan.geometry, keep), in_user_coordinates(positions, scan.geometry)
    return {
        name: mask for name, mask in segmenter.segment(scan, positions, only=only, keep=kept).items() if name in only
    }


def measure(
    key: str, digest: str, positions: Positions, masks: Mapping[str, Mask], progress: Progress
) -> dict[str, tuple[float, float, str]]:
    """The volume, mean height and unit of length of each mask on the loaded image."""
    segmenter, scan = _last[key, digest]
    measures = segmenter.measure(Masks(scan.geometry, masks), in_user_coordinates(positions, scan.geometry))
    return {name: (volume, height, unit) for name, (volume, height, unit) in measures.items()}
