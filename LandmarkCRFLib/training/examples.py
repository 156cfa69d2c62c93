"""Reads the training cases into memory: preprocessed, aligned, in folds, and perhaps mirrored."""

from dataclasses import dataclass

import numpy as np

from ..appearance.examples import Example
from ..appearance.working_image import Preprocessing, WorkingImage
from ..data.dataset import Dataset
from ..data.duplicates import merge_duplicate_patients
from ..errors import InputError
from ..parallel import parallel_map
from ..planning.fingerprint import Fingerprint
from ..pose.axial_alignment import axially_aligned
from ..progress import Progress
from .mirroring import with_mirror_images

MIN_PATIENTS = 3
_FINE_BYTES = 2_000_000_000


@dataclass(frozen=True)
class ExamplePlan:
    """The reading stage's part of the plan."""

    preprocessing: Preprocessing
    folds: int
    undo_rotation: bool  # of each case against the mean shape
    undo_scale: bool
    align_axially: bool
    mirroring: bool


def read_examples(
    dataset: Dataset, fingerprint: Fingerprint, plan: ExamplePlan, seed: int, progress: Progress
) -> list[Example]:
    """One example for each case, in order, and then their mirror images if the anatomy is symmetric.

    Beyond a memory budget, a case keeps only its coarse level and does not train the precision stage.

    Raises:
        InputError: If an image is unreadable or blank, or there are fewer than `MIN_PATIENTS` patients.
    """
    random, spacings = np.random.default_rng([seed, 5]), plan.preprocessing.spacings
    poses = fingerprint.undone_poses(plan.undo_rotation, plan.undo_scale)
    steps = np.maximum(fingerprint.voxels, spacings[-1] / 1.8 * np.array([pose.scale for pose in poses])[:, None])
    sizes = 3 * len(dataset.channels) * np.prod(np.linalg.norm(fingerprint.boxes, axis=1) / steps, axis=1)
    order, fine = random.permutation(len(dataset)), np.zeros(len(dataset), bool)
    fine[order] = (np.cumsum(sizes[order]) <= _FINE_BYTES) | (np.arange(len(order)) < 2 * plan.folds)

    def read(index: int) -> WorkingImage:
        scan, pose = dataset.read_scan(dataset.cases[index]), poses[index]
        if len(scan.pixels) != len(dataset.channels):
            raise InputError(
                f"{scan.name}: it has {len(scan.pixels)} channel(s), and the data set {len(dataset.channels)}"
            )
        scan.refuse_if_blank()
        image = plan.preprocessing.apply(scan, pose.scale).transformed(pose.inverse)
        return image if fine[index] else image.coarse_only()

    images = parallel_map(read, range(len(dataset)), progress, "Reading images")
    names = [case.patient for case in merge_duplicate_patients(dataset)[0].cases]
    patients = np.unique(names, return_inverse=True)[1].tolist()
    if (count := max(patients) + 1) < MIN_PATIENTS:
        raise InputError(
            f"{dataset.folder}: training needs different, annotated images of at least {MIN_PATIENTS} patients, "
            f"better ten, and there are {count}"
        )
    folds = (random.permutation(count) % plan.folds).tolist()
    examples = [
        Example(image, points @ pose.inverse.T, known, patient, folds[patient])
        for image, points, pose, known, patient in zip(
            images, fingerprint.points, poses, fingerprint.known, patients, strict=True
        )
    ]
    if plan.align_axially:
        examples = axially_aligned(examples, fingerprint.mean, spacings[0])
    return with_mirror_images(examples, spacings[0]) if plan.mirroring else examples
