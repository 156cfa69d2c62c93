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
from ..segmentation.segmenter_file import load_segmenter
from .inputs import in_user_coordinates, loaded_from, scan_of

if TYPE_CHECKING:
    from ..segmentation.segmenter import Segmenter

_last: dict[tuple[str, str], tuple["Segmenter", Scan]] = {}  # by image key and digest; corrections ask for it again


def describe(segmenter: str, progress: Progress) -> dict[str, Any]:
    loaded, digest = loaded_from(segmenter, load_segmenter)
    return {
        "path": segmenter,
        "digest": digest,
        "names": tuple(loaded.names),
        "channels": tuple(loaded.channels),
        "unit": loaded.unit,
        "dimension": int(loaded.dimension),
        "plan": loaded.plan.describe(),
    }


def pair(model: str, segmenter: str, progress: Progress) -> None:
    loaded_from(segmenter, load_segmenter)[0].require_partner(loaded_from(model, load_model)[0], model)


def has(key: str, digest: str, progress: Progress) -> bool:
    return (key, digest) in _last


def take(key: str, segmenter: str, image: Mapping[str, Any], progress: Progress) -> str:
    """Keep the image for `segment` and `measure`, or refuse it. Returns the segmenter's digest."""
    loaded, digest = loaded_from(segmenter, load_segmenter)
    scan = scan_for(loaded, scan_of(loaded.unit, **image))
    _last.clear()
    _last[key, digest] = loaded, scan
    return digest


def segment(
    key: str, digest: str, positions: Positions, only: Sequence[str], keep: Mapping[str, Mask], progress: Progress
) -> dict[str, Mask]:
    progress("Segmenting", 0.0)
    segmenter, scan = _last[key, digest]
    kept, positions = Masks(scan.geometry, keep), in_user_coordinates(positions, scan.geometry)
    return {
        name: mask for name, mask in segmenter.segment(scan, positions, only=only, keep=kept).items() if name in only
    }


def measure(
    key: str, digest: str, positions: Positions, masks: Mapping[str, Mask], progress: Progress
) -> dict[str, tuple[float, float, str]]:
    segmenter, scan = _last[key, digest]
    measures = segmenter.measure(Masks(scan.geometry, masks), in_user_coordinates(positions, scan.geometry))
    return {name: (volume, height, unit) for name, (volume, height, unit) in measures.items()}
