"""Time and peak memory on large generated inputs. Each measurement runs in a process of its own."""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom, write_phantom_dataset
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.io.annotations.markups import write_markups

# Six landmarks around each of 17 discs, in mm.
AROUND = np.array([(0, -14, 0), (0, 14, 0), (-12, 0, 0), (12, 0, 0), (0, 0, 0), (0, 0, 14)])
SETTINGS = {}


def timed(work):
    start = time.perf_counter()
    answer = work()
    return answer, time.perf_counter() - start


def write_spine(path, seed, around, **options):
    """A generated volume with a landmark at each of the offsets `around` every disc."""
    image, discs = spine_phantom(seed, 3, **options)
    points = np.array([np.add(at or np.nan, step) for at in discs.values() for step in around])
    geometry, names = read_scan(image).geometry, [f"{disc} {k}" for disc in discs for k in range(len(around))]
    points[~geometry.contains(points)] = np.nan
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path)
    write_markups(path.with_suffix(".mrk.json"), names, points, geometry)


def prepare_many(folder):
    for seed in range(11):
        path = folder / ("cases" if seed else ".") / f"{seed}.nrrd"
        write_spine(path, seed, AROUND, landmarks=17, size=(38, 410, 590), spacing=(3, 1, 1), rotation=3, crop=False)


def train_many(folder):
    model, seconds = timed(lambda: lcrf.train(lcrf.read_dataset(folder / "cases"), settings=SETTINGS))
    model.save(folder / "many.lcrf")
    return f"Train, 102 landmarks, 10 volumes of 38x410x590 (expected success {model.expected.success:.0f} %)", seconds


def warm_result(folder):
    model = lcrf.load_model(folder / "many.lcrf")
    model.predict(folder / "cases" / "1.nrrd")
    return timed(lambda: model.predict(folder / "0.nrrd"))


def predict_many(folder):
    return "Predict, 102 landmarks, 38x410x590", warm_result(folder)[1]


def resolve_many(folder):
    result = warm_result(folder)[0]
    pins = [{name: np.add(at, 3)} for name, at in result.positions.items() if at][::5]
    times = [timed(lambda pin=pin: result.resolve(pin).confidence)[1] for pin in pins]
    return "Re-solve after a pin, with confidence, 102 landmarks (median)", statistics.median(times)


def prepare_ct(folder):
    small = spine_phantom(0, 3, landmarks=17, size=(128, 128, 250), spacing=2.8, crop=False)[0]
    sitk.WriteImage(
        sitk.Expand(sitk.Cast(small, sitk.sitkInt16), [4] * 3, sitk.sitkNearestNeighbor), folder / "ct.nrrd"
    )


def predict_ct(folder):
    model = lcrf.load_model(folder / "many.lcrf")
    return "Predict, 102 landmarks, 512x512x1000", timed(lambda: model.predict(folder / "ct.nrrd"))[1]


def train_cases(folder):
    dataset = lcrf.read_dataset(write_phantom_dataset(folder / "flat", 1500, spacing=0.5))
    return "Train, 1,500 images of 0.5 mm, 7 landmarks", timed(lambda: lcrf.train(dataset, settings=SETTINGS))[1]


STEPS = {
    step.__name__: step
    for step in (prepare_many, train_many, predict_many, resolve_many, prepare_ct, predict_ct, train_cases)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", choices=STEPS, help="run this step alone, in FOLDER")
    parser.add_argument("folder", metavar="FOLDER", type=Path, nargs="?")
    parser.add_argument("--config", metavar="FILE.toml", type=Path, help="settings in place of the automatic plan's")
    options = parser.parse_args()
    config = ["--config", options.config] if options.config else []
    if config:
        SETTINGS.update(tomllib.loads(options.config.read_text(encoding="utf-8")))
    if options.step:
        if row := STEPS[options.step](options.folder):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            print(f"| {row[0]} | {row[1]:.3g} | {peak / 1e9:.2f} |")
        return
    print("| Work | Seconds | Peak memory, GB |\n| --- | ---: | ---: |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for step in STEPS:
            subprocess.run([sys.executable, __file__, "--step", step, options.folder or folder, *config], check=True)


if __name__ == "__main__":
    main()
