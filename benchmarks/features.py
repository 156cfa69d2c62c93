"""Each feature as the command, the Python API and Slicer's logic offer it. interfaces.py times them.

Run as a program, it does one of them in this process, and prints its times and peak memory. The library is imported
late, since its import belongs to the cold time.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

QUICK_TRAINING, QUICK_SEGMENTER = {"effort": 0.1}, {"steps": 10}
_WARM_SECONDS, _MOST_WARM_RUNS = 0.3, 9


@dataclass(frozen=True)
class Files:
    folder: Path

    def __getattr__(self, name):
        """`cases`, `image`, `pin`, `model`, `segmenter`, and the settings `training` and `segmenting`."""
        suffixes = {"cases": "", "image": ".nrrd", "pin": ".mrk.json", "model": ".lcrf", "segmenter": ".lcrf"}
        return self.folder / f"{name}{(suffixes | {'training': '.toml', 'segmenting': '.toml'})[name]}"

    def fresh(self, name="out"):
        """An output that no earlier run can have filled."""
        return Path(tempfile.mkdtemp(dir=self.folder)) / name


def command(files):
    predict, output = ["predict", files.model, files.image], ["-o", files.fresh()]
    return {
        "check": ["check", files.cases, "-o", files.fresh("sheet.png")],
        "train": ["train", files.cases, "-o", files.model, "--config", files.training],
        "predict": [*predict, *output],
        "predict a folder": ["predict", files.model, files.cases, *output],
        "re-solve": [*predict, "--pin", files.pin, *output],
        "heatmaps": [*predict, "--heatmaps", *output],
        "evaluate": ["evaluate", files.model, files.cases],
        "inspect": ["inspect", files.model],
        "crossval": ["crossval", files.cases, "--folds", 2, "--config", files.training, *output],
        "train-segmenter": ["train-segmenter", files.cases, "-o", files.segmenter, "--config", files.segmenting],
        "segment": ["segment", files.segmenter, files.image, "--model", files.model, *output],
    }


def api(files):
    import LandmarkCRFLib as lcrf

    model, segmenter = cache(lambda: lcrf.load_model(files.model)), cache(lambda: lcrf.load_segmenter(files.segmenter))
    result, shifts = cache(lambda: model().predict(files.image)), count(1)

    def cases():
        return lcrf.read_dataset(files.cases)

    def check():
        from LandmarkCRFLib.data.check import check_dataset

        check_dataset(cases())

    def resolve():
        name, (x, y, z) = next(item for item in result().positions.items() if item[1])
        return result().resolve({name: (x + next(shifts), y, z)}).confidence

    return {
        "check": check,
        "train": lambda: lcrf.train(cases(), settings=QUICK_TRAINING).save(files.fresh("model.lcrf")),
        "predict": lambda: model().predict(files.image).confidence,
        "predict a folder": lambda: lcrf.predict_batch(files.model, files.cases, files.fresh()),
        "re-solve": resolve,
        "heatmaps": lambda: [result().heatmap(name) for name in model().names],
        "evaluate": lambda: lcrf.evaluate(model(), cases()).describe(),
        "inspect": lambda: lcrf.load_model(files.model).plan.describe(),
        "crossval": lambda: lcrf.crossval_study(cases(), 2, output=files.fresh(), settings=QUICK_TRAINING),
        "train-segmenter": lambda: lcrf.train_segmenter(cases(), settings=QUICK_SEGMENTER).save(files.fresh("s.lcrf")),
        "segment": lambda: segmenter().segment(files.image, model().predict(files.image).positions),
    }


def slicer_logic(files, worker):
    """With the volume in the scene already. The logic has no `evaluate`."""
    from LandmarkCRFLib.scene.logic import LandmarkCRFLogic
    from LandmarkCRFLib.scene.segmentation_logic import LandmarkCRFSegmentationLogic
    from LandmarkCRFLib.scene.study_logic import LandmarkCRFStudyLogic
    from LandmarkCRFLib.scene.training_logic import LandmarkCRFTrainingLogic
    from Testing.scene.rig import nodes

    logic, training = LandmarkCRFLogic(worker), LandmarkCRFTrainingLogic(worker)
    segmenting, studies = LandmarkCRFSegmentationLogic(worker), LandmarkCRFStudyLogic(worker)
    volume, shifts = nodes.load(files.image), count(1)
    points = cache(lambda: logic.localize(volume, files.model))

    def changed():
        volume.GetImageData().Modified()  # or the worker would answer from memory
        return volume

    @cache
    def first_point():
        return next(item for item in nodes.positions(points()).items() if item[1] is not None)

    def resolve():
        name, (x, y, z) = first_point()
        logic.resolve(points(), {name: (x + next(shifts), y, z)})

    def heatmaps():
        shown = None
        for name in logic.landmarks(points()):
            shown = logic.heatmap(points(), name, shown)

    return {
        "check": lambda: training.check(files.cases),
        "train": lambda: training.train(files.cases, files.fresh("model.lcrf"), settings=QUICK_TRAINING),
        "predict": lambda: logic.localize(changed(), files.model),
        "predict a folder": lambda: studies.predictBatch(files.model, files.cases, files.fresh()),
        "re-solve": resolve,
        "heatmaps": heatmaps,
        "inspect": lambda: logic.describeModel(files.model),
        "crossval": lambda: studies.crossValidate(files.cases, files.fresh(), folds=2, settings=QUICK_TRAINING),
        "train-segmenter": lambda: segmenting.train(files.cases, files.fresh("s.lcrf"), settings=QUICK_SEGMENTER),
        "segment": lambda: segmenting.localizeAndSegment(changed(), files.model, files.segmenter),
    }


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def figures(work, warm, pid):
    cold, times = timed(work), []
    while warm and sum(times) < _WARM_SECONDS and len(times) < _MOST_WARM_RUNS:
        times.append(timed(work))
    peak = Path(f"/proc/{pid()}/status").read_text().partition("VmHWM:")[2].split()[0]
    return [cold, statistics.median(times) if times else None, int(peak) / 1024]


def in_slicer(files, feature, warm):
    from LandmarkCRFLib.scene.packages import Packages
    from LandmarkCRFLib.scene.worker import Worker
    from Testing.scene.rig import mrml

    os.environ.setdefault("NUMBA_CACHE_DIR", "")  # the worker shares this environment's packages and compiled code
    _application = mrml.start_scene()
    packages = Packages(files.fresh())
    packages.adopt(packages.create(), "cpu")
    worker = Worker(packages)
    try:
        work = slicer_logic(files, worker).get(feature)
        return work and figures(work, warm, lambda: worker.process.pid)
    finally:
        worker.stop()


def main():
    interface, feature, folder, *options = sys.argv[1:]
    files, warm = Files(Path(folder)), "--warm" in options
    if interface == "api":
        print(json.dumps(figures(api(files)[feature], warm, os.getpid)))
    else:
        print(json.dumps(in_slicer(files, feature, warm)))


if __name__ == "__main__":
    main()
