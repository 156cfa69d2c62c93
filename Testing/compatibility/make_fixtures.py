"""Stores the files that a release writes for its users, and its answers for them, in a new folder.

Run it with the release's library, and commit the folder. The tests find every folder that is named v1, v2, ...

    git worktree add ../release COMMIT
    PYTHONPATH=$PWD/../release .venv/bin/python Testing/compatibility/make_fixtures.py Testing/compatibility/v2

A committed folder is never made again: it stands for files that users own. v1 is from the commit eb9e1bd.
"""

import csv
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from answers import ORIGIN, float32, model_answers, model_facts, segmenter_answers, training_set_answers
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main
from LandmarkCRFLib.data.phantoms import spine_phantom, write_phantom_dataset

TRAINING_CASES = 14


class Case(NamedTuple):
    channels: list[sitk.Image]
    positions: dict[str, tuple[float, ...] | None]
    spacing_mm: float | None = None  # given for a picture, and only there


def _moved(image, positions, spacing, direction):
    """The same pixels with another header, and the positions that they then have."""
    other = sitk.JoinSeries(image) if len(spacing) > image.GetDimension() else sitk.Image(image)
    other.SetSpacing(list(spacing))
    other.SetDirection(np.ravel(direction).tolist())
    for name, position in positions.items():
        if position:
            index = [*image.TransformPhysicalPointToContinuousIndex(position), 0][: len(spacing)]
            positions = positions | {name: other.TransformContinuousIndexToPhysicalPoint(index)}
    return other, positions


def upright(image, positions, random):
    return Case([image], positions)


def two_channels(image, positions, random):
    """The second is inverted, and has a coarser grid."""
    return Case([image, sitk.BinShrink(255 - image, [2, 2])], positions)


def picture(image, positions, random):
    """A quarter of them have larger pixels."""
    spacing = 2.0 if random.random() < 0.25 else 1.5
    size = [int(length * 1.5 / spacing) for length in image.GetSize()]
    image = sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, image.GetOrigin(), [spacing] * 2)
    indices = {name: at and image.TransformPhysicalPointToContinuousIndex(at) for name, at in positions.items()}
    return Case([sitk.GetImageFromArray(sitk.GetArrayFromImage(image))], indices, spacing)


def oblique_slice(image, positions, random):
    """Near the sagittal plane, in a 3D file. Half of them store their rows from the bottom up."""
    sagittal = np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])
    tilt = Rotation.from_euler("zy", [random.uniform(15, 30), random.uniform(-20, -10)], degrees=True).as_matrix()
    image, positions = _moved(image, positions, (1.5, 1.5, 4), tilt @ sagittal)
    return Case([image[:, ::-1, :] if random.random() < 0.5 else image], positions)


def posed(image, positions, random):
    """Turned any way in 2D and by up to 50 degrees in 3D, and up to 1.5 times as large or small."""
    if image.GetDimension() == 2:
        turn = Rotation.from_euler("z", random.uniform(-180, 180), degrees=True).as_matrix()[:2, :2]
    else:
        turn = Rotation.from_rotvec(Rotation.random(random_state=random).apply([random.uniform(20, 50), 0, 0]), True)
        turn = turn.as_matrix()
    image, positions = _moved(image, positions, np.multiply(image.GetSpacing(), 1.5 ** random.uniform(-1, 1)), turn)
    return Case([image], positions)


class Family(NamedTuple):
    """A kind of image."""

    dimension: int
    convert: Callable[..., Case]
    further: tuple[tuple[str, dict], ...] = ()  # the names and phantom options of more new images
    landmarks: int = 4


# A fine image must be shrunk to the working grid, and only a wide one reaches every step of the trees' cascade.
FAMILIES = {
    "slice": Family(2, upright, (("fine", {"spacing": (0.45, 0.6)}), ("wide", {"spacing": 4, "size": (360, 360)}))),
    "channels": Family(2, two_channels),
    "picture": Family(2, picture),
    "oblique": Family(2, oblique_slice),
    "posed": Family(2, posed, landmarks=7),  # more than the pose detector looks for
    "volume": Family(3, upright, (("fine", {"spacing": (4, 1.3, 1.3)}),)),
    "posed-volume": Family(3, posed),
}

_SMALL = {"effort": 0.15, "folds": 2, "trees": 24, "precision_trees": 16}
_NETWORK = {"steps": 150, "widths": [8, 12]}
MODELS = {  # name: family, settings
    "trees": ("slice", {"spacing": 2.5, "trees": 60, "precision_spacings": [2, 1.2]}),
    "pictures": ("picture", {"potentials": ["density", "distance", "in-view"], "topology": "chain", "reach": [12, 14]}),
    "pose": (
        "posed",
        {"search_rotation": 180, "search_scaling": 1.6, "potentials": ["vector", "ratio", "relative-angle", "in-view"]},
    ),
    "unet": ("oblique", {"localizer": "unet", "spacing": 3, "network": _NETWORK | {"widths": [8, 12, 16]}}),
    "cpm": (
        "oblique",
        {"localizer": "cpm", "spacing": 3, "network": _NETWORK | {"patch": [16, 20]}, "refinement": "refine"},
    ),
    "joint": ("picture", {"localizer": "joint", "spacing": 2, "network": _NETWORK}),
    "trees+unet": ("channels", {"localizer": "trees+unet", "spacing": 3, "reach": [8, 14], "network": _NETWORK}),
    "volume": (
        "volume",
        {
            "spacing": 4,
            "precision_spacings": [3.5, 2.5],
            "potentials": [
                "distance",
                "angle:sagittal",
                "angle:coronal",
                "vector",
                "in-view",
                "relative-angle:sagittal",
            ],
        },
    ),
    "volume-pose": (
        "posed-volume",
        {"localizer": "unet", "spacing": 4.5, "network": _NETWORK, "search_rotation": 60, "search_scaling": 1.6},
    ),
}
SEGMENTERS = {
    "slice-segmenter": ("slice", {"steps": 150, "widths": [8, 12], "batch": 4, "members": 2}),
    "volume-segmenter": ("volume", {"steps": 150, "widths": [8, 12], "batch": 4}),
}
TRAINING_SETS = [
    {"folder": "training-sets/volumes", "model": "models/volume.lcrf", "segmenter": "segmenters/volume-segmenter.lcrf"},
    {"folder": "training-sets/channels", "model": "models/trees+unet.lcrf", "segmenter": None},
]


def write_case(case, folder, name):
    """Returns the files' names."""
    stems = [name] if len(case.channels) == 1 else [f"{name}-1", f"{name}-2"]
    files = [f"{stem}{'.png' if case.spacing_mm else '.nrrd'}" for stem in stems]
    for image, file in zip(case.channels, files, strict=True):
        sitk.WriteImage(image, folder / file, True)
    return files


def write_training_cases(family, folder):
    random, cases, landmarks = np.random.default_rng(0), [], []
    for seed in range(TRAINING_CASES):
        case = family.convert(*spine_phantom(seed, family.dimension, landmarks=family.landmarks), random)
        files = write_case(case, folder, f"case{seed}")
        columns = ["image"] if len(files) == 1 else ["image_channel1", "image_channel2"]
        cases.append({"case": f"case{seed}", "spacing_mm": case.spacing_mm} | dict(zip(columns, files, strict=True)))
        for name, position in case.positions.items():
            if position:
                landmarks.append({"case": f"case{seed}", "landmark": name} | dict(zip("xyz", position, strict=False)))
    for name, rows in (("cases.csv", cases), ("landmarks.csv", landmarks)):
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(rows)
    return folder


def new_phantoms(family):
    """Yields a name, an image and its positions. "cropped" lacks the top disc, and "noisy" the sacrum."""
    dimension = family.dimension
    for seed, name in enumerate(("whole", "cropped", "noisy"), 100):
        image, positions = spine_phantom(seed, dimension, landmarks=family.landmarks, crop=False)
        rows = [image.TransformPhysicalPointToIndex(position)[-1] for position in positions.values()]
        upwards = 1 if dimension == 3 else -1
        if name == "cropped":
            kept, positions = slice(None, (rows[-1] + rows[-2]) // 2, upwards), positions | {list(positions)[-1]: None}
        elif name == "noisy":
            kept = slice(rows[0] - (rows[1] - rows[0]) // 4, None, upwards)
            image = sitk.AdditiveGaussianNoise(image, 25, seed=seed)
        else:
            kept = slice(None)
        low, *_, high = sorted(range(image.GetSize()[-1])[kept])
        yield name, image[..., low : high + 1], positions
    for name, options in family.further:
        image, positions = spine_phantom(103, dimension, landmarks=family.landmarks, crop=False, **options)
        yield name, sitk.Cast(image, sitk.sitkInt16) * 9 - 300, positions


def write_images(version, name, family):
    """Returns each new case with its files."""
    random, written = np.random.default_rng(3), []
    for kind, image, positions in new_phantoms(family):
        case = family.convert(image, positions, random)
        written.append((case, [f"images/{file}" for file in write_case(case, version / "images", f"{name}-{kind}")]))
    return written


def write_answers(version, name, content):
    """Lists of numbers and the values by landmark are put on one line."""
    text = re.sub(r'\[\n[^][{}"]*\]', lambda match: json.dumps(json.loads(match[0])), json.dumps(content, indent=1))
    text = re.sub(r'\{\s*"L5-S1"[^{}]*\}', lambda match: json.dumps(json.loads(match[0])), text)
    (version / "answers" / f"{name}.json").write_text(f"{text}\n", encoding="utf-8")


def store_model(version, name, family, settings, images):
    path = version / "models" / f"{name}.lcrf"
    with tempfile.TemporaryDirectory() as folder:
        lcrf.train(lcrf.read_dataset(write_training_cases(family, Path(folder))), settings=_SMALL | settings).save(path)
    model, cases = lcrf.load_model(path), []
    for case, files in images:
        # The pin is a level too high, so that other landmarks must give way.
        pins = {"pin": {"L4-L5": case.positions["L3-L4"]}, "absent_pin": {"L5-S1": None}}
        pins["stray_pin"] = {"L3-L4": np.add(case.positions["L3-L4"], 20).tolist()}
        question = {"images": files, "spacing_mm": case.spacing_mm, "truth": case.positions} | pins
        with float32():
            cases.append({"question": question, "answers": model_answers(model, version, question)})
    plan = model.plan.describe().splitlines()
    write_answers(version, name, {"facts": model_facts(model), "plan": plan, "cases": cases})


def store_segmenter(version, name, family, settings, images):
    path = version / "segmenters" / f"{name}.lcrf"
    with tempfile.TemporaryDirectory() as folder:
        write_phantom_dataset(folder, 8, family.dimension, masks=True, landmarks=family.landmarks)
        lcrf.train_segmenter(lcrf.read_dataset(folder), settings=settings).save(path)
    segmenter, cases = lcrf.load_segmenter(path), []
    for case, files in images:
        moved = {"L4-L5": np.add(case.positions["L4-L5"], 4).tolist()}
        question = {"images": files, "positions": case.positions, "moved": moved}
        with float32():
            cases.append({"question": question, "answers": segmenter_answers(segmenter, version, question)})
    write_answers(version, name, {"cases": cases})


def store_outputs(version):
    """Runs `predict` and `segment`, and stores their arguments and review lists."""
    images = [f"images/slice-{kind}.nrrd" for kind in ("whole", "cropped", "noisy")]
    commands = {
        "predict": ["models/trees.lcrf", *images, "--tps", "--heatmaps"],
        "segment": ["segmenters/slice-segmenter.lcrf", *images, "--model", "models/trees.lcrf"],
    }
    content = {}
    for command, arguments in commands.items():
        output = version / "outputs" / command
        with float32():
            assert main([command, *(a if a[0] == "-" else str(version / a) for a in arguments), "-o", str(output)]) == 0

        # review.csv holds the inputs' absolute paths. Its checksum is mended, or it would count as edited.
        review, record = output / "review.csv", output / ".landmarkcrf-outputs"
        old = review.read_bytes()
        review.write_bytes(new := old.replace(str(version).encode(), ORIGIN.encode()))
        checksums = (hashlib.sha256(text).hexdigest().encode() for text in (old, new))
        record.write_bytes(record.read_bytes().replace(*checksums))

        rows = [
            [item.case, item.confidence, item.landmark, item.result.name, *map(str, item.images)]
            for item in lcrf.read_review(output)
        ]
        content[command] = {"arguments": arguments, "review": rows}
    write_answers(version, "outputs", content)


def store_slicer_files(version):
    session = [sys.executable, Path(__file__).with_name("slicer_session.py")]
    subprocess.run([*session, "store", version], check=True)
    subprocess.run([*session, "replay", version, answers := version / "answers" / "scene.json"], check=True)
    write_answers(version, "scene", json.loads(answers.read_text(encoding="utf-8")))
    with float32():
        cases = [{"question": each, "answers": training_set_answers(version, each)} for each in TRAINING_SETS]
    write_answers(version, "training-sets", {"cases": cases})


def make(version):
    """Fills the folder `version`, which must not exist."""
    print(f"Storing the files of {Path(lcrf.__file__).parent}")
    version.mkdir()
    for folder in ("images", "models", "segmenters", "answers"):
        (version / folder).mkdir()
    images = {name: write_images(version, name, family) for name, family in FAMILIES.items()}
    for store, recipes in ((store_model, MODELS), (store_segmenter, SEGMENTERS)):
        for name, (family, settings) in recipes.items():
            print(name, flush=True)
            store(version, name, FAMILIES[family], settings, images[family])
    store_outputs(version)
    store_slicer_files(version)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    make(Path(sys.argv[1]).resolve())
