"""Compare the localizers on the test splits, and print a Markdown table.

DATA_FOLDER is that of run.py. The data set "many" needs none: it is large.py's generated volumes of 38 x 410 x 590
voxels with 102 landmarks, and shows the memory that a localizer takes.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import large
import run

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.outputs import OutputFolder
from LandmarkCRFLib.evaluation.batch import prediction_of
from LandmarkCRFLib.evaluation.folds import Fold
from LandmarkCRFLib.evaluation.scoring import score
from LandmarkCRFLib.localization.network_plan import USUAL_SECONDS, Localizer
from LandmarkCRFLib.networks import fitting
from LandmarkCRFLib.parallel import thread_count

DATA_SETS = ("ceph", "teeth", "scoliosis", "discs", "vertebrae")
run.COLUMNS["peak_gb"] = ("Peak memory so far, GB", ".2f")


def many_landmarks(folder: Path) -> Fold:
    folder.mkdir(parents=True, exist_ok=True)
    large.prepare_many(folder)
    cases = lcrf.read_dataset(folder / "cases")
    return Fold(cases.subset(cases.cases[:8]), cases.subset(cases.cases[8:]))


def measure(fold: Fold, settings: dict[str, Any], output: Path, clock: Callable[[], float]) -> run.Figures:
    destination, start = OutputFolder(output), clock()
    lcrf.train(fold.training, settings=settings).save(output / "model.lcrf")
    training_time = clock() - start

    model, times, predictions = lcrf.load_model(output / "model.lcrf"), [], []
    for case in fold.test.cases:
        start = clock()
        result = model.predict(case.images, spacing_mm=case.spacing_mm)
        times.append(clock() - start)
        predictions.append(prediction_of(case, result))
    destination.write_landmarks(predictions)
    report = score(fold.test, predictions, [model.plan.radius] * len(predictions), run.RADIUS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return asdict(report.overall) | {
        "unit": report.unit,
        "train_s": training_time,
        "predict_s": statistics.median(times),
        "peak_gb": peak,
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA_FOLDER", type=Path)
    parser.add_argument("--tools", metavar="FOLDER", type=Path, help="holds score.py, which then scores")
    parser.add_argument("--only", nargs="+", choices=[*DATA_SETS, "many"], default=DATA_SETS)
    parser.add_argument("--localizers", nargs="+", choices=get_args(Localizer), default=get_args(Localizer))
    parser.add_argument("--seconds", type=float, default=USUAL_SECONDS, help="the budget of a whole training run")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the work of the trees and the CRF")
    parser.add_argument("--without-crf", action="store_true", help="use no spatial potential but joint's own")
    parser.add_argument(
        "--processor-time", action="store_true", help="budget and time by the process's own clock, on a busy machine"
    )
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, default=Path("build/localizers"))
    return parser.parse_args()


def main() -> None:
    options, rows = parse_options(), {}
    clock = fitting.clock = time.process_time if options.processor_time else time.perf_counter
    for name in options.only:
        folder = options.data / name
        fold = many_landmarks(options.output / name) if name == "many" else run.folds_of(run.Benchmark(name), folder)[0]
        run.compile_kernels(fold.training.dimension)
        for localizer in options.localizers:
            settings = {"localizer": localizer, "effort": options.effort}
            settings |= {} if localizer == "trees" else {"network": {"seconds": options.seconds}}
            settings |= {"potentials": []} if options.without_crf else {}
            output = options.output / f"{name}-{localizer}"
            figures = measure(fold, settings, output, clock)
            if options.tools and name != "many":
                scorer = (options.tools / "score.py", folder, output / "landmarks.csv", "--radius", run.RADIUS)
                figures |= json.loads(run.run_python(*scorer))
            rows[f"{name}, {localizer}"] = figures
            print(f"{name}, {localizer}: {json.dumps(figures)}", file=sys.stderr)
    print(run.markdown(rows))
    print(f"\nRadius {run.RADIUS}. {thread_count()} thread(s) of {os.cpu_count()}, timed by {clock.__name__}.")


if __name__ == "__main__":
    main()
