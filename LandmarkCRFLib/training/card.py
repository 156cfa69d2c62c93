"""What training knows for the card of a model or a segmenter. None of it names a case, a path or a user."""

import datetime

import numpy as np

from .. import __version__
from ..data.dataset import Dataset
from ..geometry.planes import SliceAxes
from ..model.card import Card, CardSource

_VIEWS = ("sagittal", "coronal", "axial")  # by the LPS axis of their normal
_MIN_COSINE = np.cos(np.radians(30))


def training_card(dataset: Dataset, given: CardSource | None) -> Card:
    """The card for training on `dataset` today, with the author's `given` fields. Raises as `Card.changed`."""
    return Card(
        view=_view(dataset.plane),
        pixel_size=_pixel_size(dataset),
        cases=len(dataset),
        patients=len({case.patient for case in dataset.cases}),
        date=datetime.date.today().isoformat(),
        library_version=__version__,
    ).changed(given, dataset.names)


def _view(plane: SliceAxes | None) -> str:
    """Empty for an exactly axial plane, which is also what a radiograph or a converted picture gets by default."""
    if plane is None or np.allclose(plane, np.eye(2, 3)):
        return ""
    cosines = np.abs(np.cross(*plane))
    return _VIEWS[cosines.argmax()] if cosines.max() > _MIN_COSINE else "oblique"


def _pixel_size(dataset: Dataset) -> str:
    """The median edges of a voxel, shortest first, since the cases may be stored in any axis order."""
    geometries = [dataset.geometry(case) for case in dataset.cases]
    if not all(each.mm_per_unit for each in geometries):
        return ""
    edges = np.array([np.sort(each.spacing) * each.mm_per_unit for each in geometries])
    median = np.median(edges, axis=0)
    return f"{' x '.join(f'{edge:.3g}' for edge in median)} mm{'' if np.allclose(edges, median, 1e-3) else ' (median)'}"
