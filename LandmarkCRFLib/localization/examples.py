"""Reads the training cases into memory, upright and in folds."""

import numpy as np

from ..appearance.protocol import Example
from ..appearance.working_image import WorkingImage
from ..data.dataset import Dataset
from ..errors import InputError
from ..parallel import parallel_map
from ..progress import Progress
from .plan import Plan
from .survey import Survey
from .symmetry import with_mirror_images

_FINE_BYTES = 2_000_000_000


def read_examples(dataset: Dataset, survey: Survey, plan: Plan, seed: int, progress: Progress) -> list[Example]:
    """Beyond a memory budget, a case keeps only the coarse level and does not train the precision stage."""
    random = np.random.default_rng([seed, 5])
    patients = np.unique([case.patient for case in dataset.cases], return_inverse=True)[1]
    folds = random.permutation(patients.max() + 1) % plan.folds
    poses = survey.aligned_poses(plan.search_rotation > 0, plan.search_scaling > 1)
    steps = np.maximum(survey.voxels, plan.spacings[-1] / 1.8 * np.array([pose.scale for pose in poses])[:, None])
    sizes = 3 * len(dataset.channels) * np.prod(np.linalg.norm(survey.boxes, axis=1) / steps, axis=1)
    order, fine = random.permutation(len(dataset)), np.zeros(len(dataset), bool)
    fine[order] = (np.cumsum(sizes[order]) <= _FINE_BYTES) | (np.arange(len(order)) < 2 * plan.folds)

    def read(index: int) -> Example:
        scan, pose = dataset.cases[index].read_scan(dataset.unit), poses[index]
        if len(scan.pixels) != len(dataset.channels):
            raise InputError(
                f"{scan.name}: it has {len(scan.pixels)} channel(s), and the data set {len(dataset.channels)}"
            )
        image = WorkingImage.of(scan, [pose.scale * spacing for spacing in plan.spacings]).mapped(pose.undo)
        points, patient = survey.points[index] @ pose.undo.T, int(patients[index])
        return Example(
            image if fine[index] else image.coarse_only(), points, survey.known[index], patient, int(folds[patient])
        )

    examples = parallel_map(read, range(len(dataset)), progress, "Reading images")
    return with_mirror_images(examples, plan.spacing) if plan.mirroring else examples
