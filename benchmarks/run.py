"""Measure accuracy and speed with default settings, and print a Markdown table.

DATA_FOLDER holds the data sets ceph, teeth, scoliosis, discs and vertebrae, each with a cases.csv that has split and
fold columns. The output folder keeps each benchmark's models and landmarks.csv, and all figures as results.json.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.outputs import OutputFolder
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.evaluation.batch import prediction_of
from LandmarkCRFLib.evaluation.folds import Fold, make_folds
from LandmarkCRFLib.evaluation.scoring import score

Figures = dict[str, Any]

RADIUS = 10
PROCESS_RUNS = 3
PEERS = ("thesis", "unet")
COLUMNS = {  # figure: title, format
    "success": ("Success, %", ".1f"),
    "absent_recognized": ("Absent recognized, %", ".1f"),
    "present_returned": ("Present returned, %", ".1f"),
    "mean_error": ("Mean error", ".2f"),
    "within_2": ("Within 2, %", ".1f"),
    "unit": ("Unit", ""),
    "auroc": ("AUROC", ".3f"),
    "calibration_error": ("Calibration error", ".3f"),
    "train_s": ("Train, s", ".1f"),
    "predict_s": ("Predict warm, s", ".3f"),
    "process_s": ("Predict process, s", ".2f"),
}


@dataclass(frozen=True)
class Benchmark:
    dataset: str
    first: int | None = None
    cross_validated: bool = False


BENCHMARKS = {
    "ceph": Benchmark("ceph"),
    "ceph-10": Benchmark("ceph", first=10),
    "teeth": Benchmark("teeth"),
    "scoliosis": Benchmark("scoliosis"),
    "discs": Benchmark("discs", cross_validated=True),
    "vertebrae": Benchmark("vertebrae", cross_validated=True),
}


def compile_kernels(dimension: int) -> None:
    """Compilation happens once for an installation, so it is no part of any time."""
    with tempfile.TemporaryDirectory() as folder:
        dataset = lcrf.read_dataset(write_phantom_dataset(folder, 8, dimension))
        lcrf.train(dataset, settings={"effort": 0.1}).predict(dataset.cases[0].images)


def folds_of(benchmark: Benchmark, folder: Path) -> list[Fold]:
    if benchmark.cross_validated:
        return make_folds(lcrf.read_dataset(folder), 4)[0]
    training = lcrf.read_dataset(folder, "train")
    return [Fold(training.first(benchmark.first or len(training)), lcrf.read_dataset(folder, "test"))]


def measure(folds: list[Fold], output: Path) -> Figures:
    """Training time is the mean over the folds, and warm prediction time the mean over all test cases."""
    destination = OutputFolder(output)
    training_times, prediction_times, predictions, radii = [], [], [], []
    for index, fold in enumerate(folds):
        model_file = output / f"model-{index}.lcrf"
        start = time.perf_counter()
        lcrf.train(fold.training).save(model_file)
        training_times.append(time.perf_counter() - start)

        model = lcrf.load_model(model_file)
        model.predict(fold.test.cases[0].read_scan(model.unit))
        for case in fold.test.cases:
            start = time.perf_counter()
            result = model.predict(case.images, spacing_mm=case.spacing_mm)
            prediction_times.append(time.perf_counter() - start)
            predictions.append(prediction_of(case, result))
            radii.append(model.plan.radius)
    destination.write_landmarks(predictions)

    tested = folds[0].test.subset(case for fold in folds for case in fold.test.cases)
    report = score(tested, predictions, radii, RADIUS)
    return asdict(report.overall) | {
        "unit": report.unit,
        "train_s": statistics.fmean(training_times),
        "predict_s": statistics.fmean(prediction_times),
        "process_s": time_command(output / "model-0.lcrf", tested.cases[0].images[0]),
    }


def time_command(model_file: Path, image: Path) -> float:
    times = []
    for _ in range(PROCESS_RUNS):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            run_python("-m", "LandmarkCRFLib.cli", "predict", model_file, image, "-o", folder)
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_python(*arguments: object) -> str:
    """The last line that the program prints."""
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True).splitlines()[-1]


def run_benchmark(name: str, options: argparse.Namespace) -> dict[str, Figures]:
    """The product's row of the table, and those of the peers."""
    benchmark = BENCHMARKS[name]
    folder, output = options.data / benchmark.dataset, options.output / name
    folds = folds_of(benchmark, folder)
    compile_kernels(folds[0].training.dimension)
    figures = measure(folds, output)
    if options.tools:
        split = "all" if benchmark.cross_validated else "test"
        scorer = (options.tools / "score.py", folder, output / "landmarks.csv", "--split", split, "--radius", RADIUS)
        figures |= json.loads(run_python(*scorer))
    rows = {f"{name}, {len(folds)}-fold" if benchmark.cross_validated else name: figures}
    first = ("--first", benchmark.first) if benchmark.first else ()
    for peer in options.peers:
        command = (options.tools / "peers.py", peer, folder, *first, "--seconds", options.unet_seconds)
        rows[f"{name}, test split: peer {peer}"] = json.loads(run_python(*command, "--radius", RADIUS))
    return rows


def markdown(rows: dict[str, Figures]) -> str:
    shown = [figure for figure in COLUMNS if any(row.get(figure) is not None for row in rows.values())]
    lines = [["Data", *(COLUMNS[figure][0] for figure in shown)], ["---", *["---:"] * len(shown)]]
    for name, row in rows.items():
        lines.append([name, *("" if row.get(each) is None else format(row[each], COLUMNS[each][1]) for each in shown)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA_FOLDER", type=Path)
    parser.add_argument("--tools", metavar="FOLDER", type=Path, help="holds score.py, which then scores, and peers.py")
    parser.add_argument("--only", metavar="NAME", nargs="+", choices=BENCHMARKS, help=f"of {', '.join(BENCHMARKS)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="also run these peers; both if none is named")
    parser.add_argument("--unet-seconds", metavar="S", type=float, default=300, help="the U-Net's training time")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, default=Path("build/benchmark"))
    options = parser.parse_args()
    options.only = options.only or list(BENCHMARKS)
    options.peers = [] if options.peers is None else options.peers or PEERS
    if options.peers and not options.tools:
        parser.error("--peers needs --tools")
    needed = [options.data / BENCHMARKS[name].dataset / "cases.csv" for name in options.only]
    needed += [options.tools / "score.py"] if options.tools else []
    needed += [options.tools / "peers.py"] if options.peers else []
    if missing := [path for path in needed if not path.is_file()]:
        parser.error(f"{missing[0]}: no such file")
    return options


def main() -> None:
    options = parse_options()
    rows: dict[str, Figures] = {}
    for name in options.only:
        print(f"Measuring {name}", file=sys.stderr)
        rows |= run_benchmark(name, options)
        (options.output / "results.json").write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")
    print(markdown(rows))
    print(
        f"\nRadius {RADIUS}, scored by {'score.py' if options.tools else 'LandmarkCRF'}; confidence at the model's own "
        f"radius. {os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}."
    )


if __name__ == "__main__":
    main()
