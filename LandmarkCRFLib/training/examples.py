"""Reads the training cases into memory, upright and in folds."""

import hashlib

import numpy as np

from ..appearance.protocol import Example
from ..appearance.working_image import WorkingImage
from ..data.dataset import Dataset
from ..errors import InputError
from ..parallel import parallel_map
from ..planning.fingerprint import Fingerprint
from ..planning.plan import Plan
from ..pose.axial_alignment import with_common_roll
from ..progress import Progress
from .mirroring import with_mirror_images

FEWEST_PATIENTS = 3
_FINE_BYTES = 2_000_000_000


def read_examples(
    dataset: Dataset, fingerprint: Fingerprint, plan: Plan, seed: int, progress: Progress
) -> list[Example]:
    """Beyond a memory budget, a case keeps only the coarse level and does not train the precision stage."""
    random = np.random.default_rng([seed, 5])
    poses = fingerprint.aligned_poses(plan.search_rotation > 0, plan.search_scaling > 1)
    steps = np.maximum(fingerprint.voxels, plan.spacings[-1] / 1.8 * np.array([pose.scale for pose in poses])[:, None])
    sizes = 3 * len(dataset.channels) * np.prod(np.linalg.norm(fingerprint.boxes, axis=1) / steps, axis=1)
    order, fine = random.permutation(len(dataset)), np.zeros(len(dataset), bool)
    fine[order] = (np.cumsum(sizes[order]) <= _FINE_BYTES) | (np.arange(len(order)) < 2 * plan.folds)

    def read(index: int) -> WorkingImage:
        scan, pose = dataset.cases[index].read_scan(dataset.unit), poses[index]
        if len(scan.pixels) != len(dataset.channels):
            raise InputError(
                f"{scan.name}: it has {len(scan.pixels)} channel(s), and the data set {len(dataset.channels)}"
            )
        scan.refuse_if_blank()
        image = WorkingImage.of(scan, [pose.scale * spacing for spacing in plan.spacings]).mapped(pose.inverse)
        return image if fine[index] else image.coarse_only()

    images = parallel_map(read, range(len(dataset)), progress, "Reading images")
    patients = _patients(dataset, images)
    if (count := max(patients) + 1) < FEWEST_PATIENTS:
        raise InputError(
            f"{dataset.folder}: training needs different, annotated images of at least {FEWEST_PATIENTS} patients, "
            f"better ten, and there are {count}"
        )
    folds = (random.permutation(count) % plan.folds).tolist()
    examples = [
        Example(image, points @ pose.inverse.T, known, patient, folds[patient])
        for image, points, pose, known, patient in zip(
            images, fingerprint.points, poses, fingerprint.known, patients, strict=True
        )
    ]
    if plan.search_rotation == 180:  # any roll is then within the search
        examples = with_common_roll(examples, fingerprint.mean, plan.spacing)
    return with_mirror_images(examples, plan.spacing) if plan.mirroring else examples


def _patients(dataset: Dataset, images: list[WorkingImage]) -> list[int]:
    """Numbered from 0. Copies of an image make their patients one, or a held-out case would not be new."""
    patients = np.unique([case.patient for case in dataset.cases], return_inverse=True)[1]
    first: dict[bytes, int] = {}
    for index, image in enumerate(images):
        original = first.setdefault(hashlib.sha256(image.levels[0].pixels.data).digest(), index)
        patients[patients == patients[index]] = patients[original]
    return np.unique(patients, return_inverse=True)[1].tolist()
