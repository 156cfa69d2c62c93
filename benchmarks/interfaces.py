"""Time every feature through the command, the Python API and Slicer's logic, and print a Markdown table.

Run it on Linux, from the repository's root: `python -m benchmarks.interfaces`. Slicer's logic runs on slicer-core's
MRML classes with the real worker, whose memory is the one shown. "Cold" is a new process or worker with compiled code
cached, and includes loading the model and predicting where a feature needs that. The data are generated spine volumes.
Models train at effort 0.1 and segmenters for 10 steps, so those rows show overheads and growth, not the usual time.
Only the command's `check` reads every image and draws the contact sheet.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .features import QUICK_SEGMENTER, QUICK_TRAINING, Files, command

CASES, SPACING = 6, 1.6  # about 0.6 million voxels, with 7 landmarks
SIZES = {"usual": {}, "voxels": {"spacing": SPACING / 10 ** (1 / 3)}, "landmarks": {"each": 10}, "cases": {"cases": 60}}
FEATURES = {  # and what is made ten times as large; training comes first, since the others use its files
    "train": ("voxels", "landmarks", "cases"),
    "train-segmenter": ("voxels", "cases"),
    "check": ("voxels", "landmarks", "cases"),
    "predict": ("voxels", "landmarks"),
    "predict a folder": ("cases",),
    "re-solve": ("voxels", "landmarks"),
    "heatmaps": ("voxels", "landmarks"),
    "evaluate": ("voxels", "landmarks", "cases"),
    "inspect": ("landmarks",),
    "crossval": (),
    "segment": ("voxels",),
}
SLOW = ("train", "train-segmenter", "crossval")  # repeated warm only at the usual size
TITLES = ["Feature", "Size", "Command, s", "MB", "API cold, s", "warm, s", "MB", "Slicer cold, s", "warm, s", "MB"]


def prepare(folder, cases=CASES, spacing=SPACING, each=1):
    import numpy as np

    from LandmarkCRFLib.data.dataset import read_dataset
    from LandmarkCRFLib.data.phantoms import write_phantom_dataset
    from LandmarkCRFLib.io.annotations.markups import write_markups
    from LandmarkCRFLib.settings import as_toml

    from .large import write_spine

    files = Files(folder)
    if each == 1:
        write_phantom_dataset(files.cases, cases, 3, spacing=spacing, crop=False, masks=True)
    else:
        rim = [(14 * np.cos(angle), 14 * np.sin(angle), 0) for angle in np.arange(each) * 2 * np.pi / each]
        for seed in range(cases):
            write_spine(files.cases / f"{seed}.nrrd", seed, rim, spacing=spacing, crop=False)
    dataset = read_dataset(files.cases)
    case, geometry = dataset.cases[0], dataset.geometry(dataset.cases[0])
    files.image.symlink_to(case.images[0])
    write_markups(files.pin, dataset.names[:1], dataset.annotation(case, geometry).points[:1] + 1, geometry)
    files.training.write_text(as_toml(QUICK_TRAINING))
    files.segmenting.write_text(as_toml(QUICK_SEGMENTER))


def through_command(files, feature):
    arguments, start = map(str, command(files)[feature]), time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen([sys.executable, "-m", "LandmarkCRFLib.cli", *arguments], stdout=log, stderr=log) as run:
            _, status, usage = os.wait4(run.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read() or f"{feature} failed")
    return [f"{time.perf_counter() - start:.2f}", f"{usage.ru_maxrss / 1024:.0f}"]


def through(interface, files, feature, warm):
    arguments = [sys.executable, "-m", "benchmarks.features", interface, feature, files.folder, *["--warm"] * warm]
    figures = json.loads(subprocess.check_output(arguments, text=True).splitlines()[-1]) or [None] * 3
    return [
        "" if each is None else format(each, form) for each, form in zip(figures, (".2f", ".3f", ".0f"), strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, help="keeps the data and models for the next run")
    options = parser.parse_args()
    print(f"| {' | '.join(TITLES)} |\n| --- | --- |{' ---: |' * (len(TITLES) - 2)}", flush=True)
    rows = [(name, size) for name in FEATURES for size in ("usual", *FEATURES[name])]
    with tempfile.TemporaryDirectory() as scratch:
        for feature, size in (row for row in rows if row[0] in options.only and row[1] in options.sizes):
            files = Files((options.output or Path(scratch)).absolute() / size)
            if not files.segmenting.exists():
                # A child's peak memory starts at its parent's, so this process stays small.
                with multiprocessing.Pool(1) as aside:
                    aside.apply(prepare, [files.folder], SIZES[size])
            if feature not in (*SLOW, "check") and not files.model.exists():
                through_command(files, "train")
            if feature == "segment" and not files.segmenter.exists():
                through_command(files, "train-segmenter")
            warm = size == "usual" or feature not in SLOW
            cells = through_command(files, feature)
            cells += [cell for interface in ("api", "slicer") for cell in through(interface, files, feature, warm)]
            print(f"| {feature} | {size if size == 'usual' else f'10 x {size}'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
