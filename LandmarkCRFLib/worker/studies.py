"""The worker's tasks for batches and cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..data.dataset import read_dataset
from ..data.scan import read_scan
from ..io.annotations.markups import read_markups
from ..io.annotations.mask_files import read_masks
from ..io.files import SEGMENTATION_SUFFIXES, suffix_of
from ..io.images.reader import open_image
from ..progress import Progress
from .inputs import in_lps


def predict(**options: Any) -> dict[str, Any]:
    """Run `predict_batch` with these options, and return the fields of the scene's `BatchInfo`."""
    from ..batches.predict import predict_batch

    return _batch(predict_batch, **options)


def segment(**options: Any) -> dict[str, Any]:
    """Run `segment_batch` with these options, and return the fields of the scene's `BatchInfo`."""
    from ..batches.segment import segment_batch

    return _batch(segment_batch, **options)


def _batch(run: Callable[..., Any], **options: Any) -> dict[str, Any]:
    warnings: list[str] = []
    batch = run(**options, on_warning=warnings.append)
    outcome = {"finished": batch.finished, "resumed": batch.resumed, "failures": batch.failures, "warnings": warnings}
    return {"table": batch.table and str(batch.table), **outcome}


def crossval(folder: str, output: str, **options: Any) -> dict[str, Any]:
    """Run `crossval_study` on the data set in `folder`, and return the fields of the scene's `StudyInfo`."""
    from ..evaluation.crossval import crossval_study
    from ..evaluation.study import PAGE_FILE

    study = crossval_study(read_dataset(folder), output=output, **options)
    assert study.report
    page = str(Path(output, PAGE_FILE))
    return {"report": page, "text": study.describe(), "success": float(study.report.overall.success or 0)}


def read_case(images: Sequence[str], result: str | None, progress: Progress) -> dict[str, Any]:
    """Read a case's images as a batch does, DICOM included, and its `result` file.

    Returns:
        `images` as Slicer would load them, whether they are a `picture`, and the result's LPS `positions` or `masks`.
    """
    progress("Reading", 0.0)
    scan = read_scan(images)
    geometry = scan.geometry
    channels = [_as_volume(geometry.image_of(pixels, geometry.affine)) for pixels in scan.pixels]
    positions = masks = None
    if result and suffix_of(Path(result)) in SEGMENTATION_SUFFIXES:
        masks = dict(read_masks(result, replace(open_image(channels[0]).grid, unit="px").geometry(scan.name)))
    elif result:
        listed = read_markups(Path(result))
        names = list(listed.labels.values())
        positions = in_lps(names, listed.annotation(names, geometry).points, geometry)
    return {"images": channels, "picture": geometry.unit == "px", "positions": positions, "masks": masks}


def _as_volume(image: sitk.Image) -> sitk.Image:
    """The image with three right-handed axes, as Slicer loads it."""
    image = image if image.GetDimension() == 3 else sitk.JoinSeries([image])
    return image if np.linalg.det(np.reshape(image.GetDirection(), (3, 3))) > 0 else image[:, :, ::-1]
