"""Rebuild the ready model `lumbar-mr` from DATA_FOLDER, which holds the data sets discs and spider.

    python -m recipes.lumbar_mr DATA_FOLDER

It labels the slices, draws them into the work folder's `overlays`, trains there, and copies the model, the segmenter
and the example into the package. A stage whose result is in the work folder is not repeated. Look at every overlay,
and then measure with `python -m benchmarks.lumbar`.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.confidence.anchor import Anchor
from LandmarkCRFLib.data.dataset import Dataset
from LandmarkCRFLib.model.model import Model
from LandmarkCRFLib.ready import READY_MODELS
from LandmarkCRFLib.segmentation.schemas import ProjectionConfig
from LandmarkCRFLib.segmentation.segmenter import Segmenter
from recipes.lumbar_labels import (
    DISCS,
    blurred,
    labelled_slices,
    save_overlays,
    slab_slices,
    with_padded_copies,
    write_dataset,
)

READY = READY_MODELS["lumbar-mr"]
EXAMPLE = "discs/images/spider118.nii.gz"

# Spines differ by an eighth among themselves, so these scales cover 0.7 to 1.25 times the usual size.
MODEL_SETTINGS = {
    "effort": 2.5,
    "spacing": 2.6,
    "radius": 8.0,
    "rotation": 20,
    "scaling": 1.55,
    "scales": [0.6, 0.67, 0.75, 0.84, 0.94, 1.05, 1.18, 1.32],
    "cropped_share": 0.35,
    "mirroring": False,
    "judge_steps": 3500,
    "precision_trees": 150,
    "precision_patches": 800,
    "lessons": 1200,
    "search": "none",
}
# A disc is wider than it is deep, so its radial sections need a longer patch and more stretching than a sagittal one.
SEGMENTER_SETTINGS = {
    "steps": 8000,
    "spacing": [1, 1],
    "patch": [72, 28],
    "scaling": 1.3,
    "rotation": 15,
    "shift": 2.0,
    "contrast": 0.4,
}
THRESHOLD = 0.4  # at which the masks of `discs` come out with their true volume
ANCHOR = Anchor(DISCS.index("L5-S1"), margin=30.0)  # the height of S1; with less, L5 may be taken for it

CARD = {
    "title": READY.title,
    "anatomy": "Lumbar spine of adults",
    "modality": "MR, T1- or T2-weighted without fat suppression",
    "author": "The LandmarkCRF project",
    "licence": "CC BY 4.0",
    "data": "Sagittal slices of SPIDER, resampled and reduced to 8 bits. Those of 40 patients have the data set's own "
    "disc masks; the others are model-labelled.",
    "credit": "SPIDER: van der Graaf et al., Scientific Data 11 (2024), doi:10.1038/s41597-024-03090-w, CC BY 4.0",
    "definitions": {name: f"The centre of the disc between {name.replace('-', ' and ')}" for name in DISCS},
}
MODEL_CARD = CARD | {
    "description": "Finds the disc centres from L5-S1 to T11-T12 in a volume or a middle slice. It counts from the "
    "sacrum, so check the levels where that is transitional or out of view. For research only.",
    "accuracy": "Trained without SPIDER's test patients, it gets all five lumbar discs right in 52 of their 53 T2 and "
    "45 of their 46 T1 slices. At other sites: 17 of 17 volumes counted right; a mean error of 1.5 mm in two more.",
}
SEGMENTER_CARD = CARD | {
    "description": "Outlines the discs from L5-S1 to T11-T12 in a volume or a middle slice. For research only.",
    "accuracy": "A Dice of 0.88 on the ten lumbar discs of two T2 volumes from another site.",
}


def stage(path: Path, train: Callable[[], Model | Segmenter]) -> Path:
    """`path`, after saving the result of `train` to it unless it exists."""
    if not path.exists():
        print(f"Training {path}", flush=True)
        train().save(path)
    return path


def write_training_sets(data: Path, work: Path) -> None:
    """Write `slices` for the model and `sections` for the segmenter. The models that label them see no test patient."""
    if not (work / "sections" / "labels.csv").exists():
        discs = lcrf.read_dataset(data / "discs")
        slabs = list(slab_slices(discs, (-3, 0, 3)))  # a clinical series may miss the midline
        teaching = write_dataset(work / "slabs", [one for one in slabs if one.split == "train"])
        model = stage(work / "labelling-model.lcrf", lambda: lcrf.train(teaching))
        segmenter = stage(
            work / "labelling-segmenter.lcrf", lambda: lcrf.train_segmenter(teaching, settings={"steps": 1500})
        )
        spider = lcrf.read_dataset(data / "spider")
        slices = list(labelled_slices(spider, lcrf.load_model(model), lcrf.load_segmenter(segmenter)))
        save_overlays(work / "overlays", slices)
        write_dataset(work / "slices", with_padded_copies(slabs + slices, 5))
        sections = with_padded_copies([*slab_slices(discs, range(-3, 4)), *slices], 2)
        write_dataset(work / "sections", [one if k % 3 else blurred(one) for k, one in enumerate(sections)])


def train_model(dataset: Dataset) -> Model:
    """The localizer, whose confidence is low without the sacrum."""
    model = lcrf.train(dataset, settings=MODEL_SETTINGS)
    confidence = replace(model.predictor.confidence, anchor=ANCHOR)
    return replace(model, predictor=replace(model.predictor, confidence=confidence))


def train_segmenter(dataset: Dataset) -> Segmenter:
    """The V-Net, with its threshold."""
    segmenter = lcrf.train_segmenter(dataset, settings=SEGMENTER_SETTINGS)
    return replace(segmenter, projection=ProjectionConfig(keep_largest_component=True, threshold=THRESHOLD))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA_FOLDER", type=Path)
    parser.add_argument("--work", metavar="DIR", type=Path, default=Path("build/lumbar-mr"))
    parser.add_argument("--without-test-patients", action="store_true", help="only write DIR/held-out.lcrf, to measure")
    options = parser.parse_args()
    work, slices = options.work, options.work / "slices"
    write_training_sets(options.data, work)
    if options.without_test_patients:
        stage(work / "held-out.lcrf", lambda: train_model(lcrf.read_dataset(slices, "train")))
        return
    model = stage(work / "model.lcrf", lambda: train_model(lcrf.read_dataset(slices)))
    segmenter = stage(work / "segmenter.lcrf", lambda: train_segmenter(lcrf.read_dataset(work / "sections")))
    lcrf.load_model(model).with_card(MODEL_CARD).save(model)
    lcrf.load_segmenter(segmenter).with_card(SEGMENTER_CARD).save(segmenter)
    READY.model.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(model, READY.model)
    shutil.copyfile(segmenter, READY.segmenter)
    shutil.copyfile(options.data / EXAMPLE, READY.example)


if __name__ == "__main__":
    main()
