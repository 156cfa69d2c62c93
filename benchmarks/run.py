"""Measure accuracy and speed beside the peers, and print one Markdown table.

DATA_FOLDER holds the data sets ceph, spider, teeth, scoliosis, discs and vertebrae, each with a cases.csv that has
split and fold columns. The output folder keeps the models and their landmarks.csv. Each row goes to its results.json
and table.md as soon as it is measured: first the localizers' rows, then the peers'.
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
import tomllib
import traceback
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.appearance.registry import LOCALIZERS as REGISTRY
from LandmarkCRFLib.data.outputs import OutputFolder
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.evaluation.batch import prediction_of
from LandmarkCRFLib.evaluation.folds import Fold, make_folds
from LandmarkCRFLib.evaluation.scoring import radii_of, score

Figures = dict[str, Any]
Rows = dict[str, dict[str, Figures]]  # by benchmark, then by localizer or peer

RADIUS = 10
PROCESS_RUNS = 3
LOCALIZERS = tuple(REGISTRY)
USUAL = {"trees": "Default", "trees+unet": "Best"}
PEERS = {"thesis": "Peer: thesis", "dlib": "Peer: dlib", "unet": "Peer: U-Net"}  # the quickest first
COLUMNS = {  # figure: title, factor, format
    "success": ("Success, %", 1, ".1f"),
    "absent_recognized": ("Absent, %", 1, ".1f"),
    "present_returned": ("Present, %", 1, ".1f"),
    "mean_error": ("Error", 1, ".2f"),
    "within_2": ("Within 2, %", 1, ".1f"),
    "auroc": ("AUROC", 1, ".2f"),
    "calibration_error": ("ECE", 1, ".3f"),
    "train_s": ("Train, s", 1, ",.0f"),
    "predict_s": ("Predict, ms", 1000, ",.0f"),
    "process_s": ("Process, s", 1, ".2f"),
}


@dataclass(frozen=True)
class Benchmark:
    dataset: str
    peers: tuple[str, ...]
    first: int | None = None
    cross_validated: bool = False
    localizers: tuple[str, ...] = LOCALIZERS
    seeds: int = 1  # three for the targets with fewer than 50 training cases
    only: str = ""  # the ending of the names of the cases that are used


BENCHMARKS = {
    "ceph": Benchmark("ceph", ("thesis", "dlib", "unet")),
    "ceph-25": Benchmark("ceph", ("thesis",), first=25, localizers=("trees",)),
    "ceph-10": Benchmark("ceph", ("dlib", "unet"), first=10, seeds=3),
    "ceph-3": Benchmark("ceph", (), first=3, localizers=("trees",), seeds=3),
    "spider-10": Benchmark("spider", (), first=10, localizers=("trees",), seeds=3, only="_t2"),
    "teeth": Benchmark("teeth", ("dlib", "unet")),
    "scoliosis": Benchmark("scoliosis", ("dlib", "unet")),
    "discs": Benchmark("discs", ("unet",), cross_validated=True, seeds=3),
    "vertebrae": Benchmark("vertebrae", ("thesis", "unet"), cross_validated=True, seeds=3),
}


@cache
def compile_kernels(dimension: int) -> None:
    """Compilation happens once for an installation, so it is no part of any time."""
    with tempfile.TemporaryDirectory() as folder:
        dataset = lcrf.read_dataset(write_phantom_dataset(folder, 8, dimension))
        lcrf.train(dataset, settings={"effort": 0.1}).predict(dataset.cases[0].images)


def folds_of(benchmark: Benchmark, folder: Path) -> list[Fold]:
    if benchmark.cross_validated:
        return make_folds(lcrf.read_dataset(folder), 4)[0]
    splits = (lcrf.read_dataset(folder, split) for split in ("train", "test"))
    training, test = (each.subset(case for case in each.cases if case.name.endswith(benchmark.only)) for each in splits)
    return [Fold(training.first(benchmark.first or len(training)), test)]


def measure(folds: list[Fold], settings: dict[str, Any], seed: int, output: Path) -> Figures:
    """Training time is the mean over the folds, and warm prediction time the mean over all test cases."""
    destination = OutputFolder(output)
    training_times, prediction_times, predictions, radii = [], [], [], []
    for index, fold in enumerate(folds):
        model_file = output / f"model-{index}.lcrf"
        start = time.perf_counter()
        lcrf.train(fold.training, settings=settings, seed=seed).save(model_file)
        training_times.append(time.perf_counter() - start)

        model = lcrf.load_model(model_file)
        model.predict(fold.test.cases[0].read_scan(model.unit))
        for case in fold.test.cases:
            start = time.perf_counter()
            result = model.predict(case.images, spacing_mm=case.spacing_mm)
            prediction_times.append(time.perf_counter() - start)
            predictions.append(prediction_of(case, result))
            radii += radii_of(model, predictions[-1:])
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


def run_localizer(name: str, localizer: str, options: argparse.Namespace) -> Figures:
    benchmark = BENCHMARKS[name]
    folder, output = options.data / benchmark.dataset, options.output / f"{name}-{localizer}"
    settings = tomllib.loads(options.config.read_text(encoding="utf-8")) if options.config else {}
    network = settings.pop("network", {}) | ({"seconds": options.seconds} if options.seconds else {})
    settings |= {"localizer": localizer} | ({} if localizer == "trees" else {"network": network})
    folds = folds_of(benchmark, folder)
    compile_kernels(folds[0].training.dimension)
    runs = []
    for seed in range(min(benchmark.seeds, options.seeds)):
        own = output / f"seed-{seed}" if seed else output
        runs.append(measure(folds, settings, seed, own))
        if options.tools and not benchmark.only:  # the scorer takes whole splits
            scorer = (options.tools / "score.py", folder, own / "landmarks.csv", "--radius", RADIUS, "--split")
            runs[-1] |= json.loads(run_python(*scorer, "all" if benchmark.cross_validated else "test"))
            if benchmark.cross_validated:
                runs[-1]["test_split"] = json.loads(run_python(*scorer, "test"))
    return mean_of(runs) | {"success_by_seed": [run["success"] for run in runs]}


def mean_of(runs: list[Figures]) -> Figures:
    """The mean of each figure, over the runs that have it."""
    means = runs[0].copy()
    for figure in means:
        values = [run[figure] for run in runs if run[figure] is not None]
        if values and isinstance(values[0], float | dict):
            means[figure] = mean_of(values) if isinstance(values[0], dict) else statistics.fmean(values)
    return means


def run_peer(name: str, peer: str, options: argparse.Namespace) -> Figures:
    benchmark = BENCHMARKS[name]
    first = ("--first", benchmark.first) if benchmark.first else ()
    command = (options.tools / "peers.py", peer, options.data / benchmark.dataset, *first, "--radius", RADIUS)
    return json.loads(run_python(*command, "--seconds", options.unet_seconds))


def sections(name: str, methods: dict[str, Figures]) -> dict[str, dict[str, Figures]]:
    """A peer runs on one fold, the test split, so the localizers' share of that fold is shown beside it."""
    benchmark = BENCHMARKS[name]
    title = f"`{benchmark.dataset}`" + (f", first {benchmark.first}" if benchmark.first else "")
    if not benchmark.cross_validated:
        return {title: methods}
    own = {method: figures for method, figures in methods.items() if not method.startswith("peer")}
    fold = {method: figures.get("test_split", figures) for method, figures in methods.items()}
    return {f"{title}, 4 folds": own, f"{title}, fold 0": fold if len(own) < len(methods) else {}}


def markdown(rows: Rows) -> str:
    measured = [figures for methods in rows.values() for figures in methods.values()]
    shown = [figure for figure in COLUMNS if any(figures.get(figure) is not None for figures in measured)]
    lines = [["Data", "Method", *(COLUMNS[figure][0] for figure in shown)], ["---", "---", *["---:"] * len(shown)]]
    for name in filter(rows.get, BENCHMARKS):
        unit = next((figures["unit"] for figures in rows[name].values() if "unit" in figures), "")
        for title, methods in sections(name, rows[name]).items():
            for index, (method, figures) in enumerate(methods.items()):
                label = USUAL.get(method) or PEERS.get(method.partition("peer ")[2], f"`{method}`")
                label += " (failed)" if "failure" in figures else ""
                lines.append(["" if index else title, label, *(cell(figures, figure, unit) for figure in shown)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def cell(figures: Figures, figure: str, unit: str) -> str:
    if (value := figures.get(figure)) is None:
        return ""
    _, factor, form = COLUMNS[figure]
    return f"{factor * value:{form}} {unit if figure == 'mean_error' else ''}".rstrip()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", metavar="DATA_FOLDER", type=Path)
    add("--tools", metavar="FOLDER", type=Path, help="holds score.py, which then scores, and peers.py")
    add("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    add("--localizers", nargs="*", choices=LOCALIZERS, default=list(USUAL), help="default: trees and trees+unet")
    add("--peers", nargs="*", choices=PEERS, help="default: all, if there are --tools; none if none is named")
    add("--seeds", metavar="N", type=int, default=3, help="the most seeds of a row with fewer than 50 cases")
    add("--seconds", metavar="S", type=float, help="the budget of a localizer with a network")
    add("--unet-seconds", metavar="S", type=float, default=300, help="the peer U-Net's training time")
    add("--config", metavar="FILE.toml", type=Path, help="settings in place of the automatic plan's")
    add("--resume", action="store_true", help="keep the rows of the output folder's results.json")
    add("-o", "--output", metavar="DIR", type=Path, default=Path("build/benchmark"))
    options = parser.parse_args()
    if options.peers is None:
        options.peers = list(PEERS) if options.tools else []
    if options.peers and not options.tools:
        parser.error("--peers needs --tools")
    needed = [options.data / BENCHMARKS[name].dataset / "cases.csv" for name in options.only]
    needed += [options.tools / "score.py"] if options.tools else []
    needed += [options.tools / "peers.py"] if options.peers else []
    needed += [options.config] if options.config else []
    if missing := [path for path in needed if not path.is_file()]:
        parser.error(f"{missing[0]}: no such file")
    return options


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    results = options.output / "results.json"
    rows: Rows = json.loads(results.read_text(encoding="utf-8")) if options.resume and results.exists() else {}
    tasks = [
        (run_localizer, name, localizer, localizer)
        for localizer in options.localizers
        for name in options.only
        if localizer in BENCHMARKS[name].localizers
    ]
    tasks += [
        (run_peer, name, peer, f"peer {peer}")
        for peer in options.peers
        for name in options.only
        if peer in BENCHMARKS[name].peers
    ]
    failed = False
    for run, name, method, key in tasks:
        methods = rows.setdefault(name, {})
        if key in methods and "failure" not in methods[key]:
            continue
        try:
            methods[key] = run(name, method, options)
        except Exception as error:  # an hour's other rows are worth having
            traceback.print_exc()
            methods[key], failed = {"failure": str(error)}, True
        results.write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")
        (options.output / "table.md").write_text(markdown(rows) + "\n", encoding="utf-8")
        print(f"{name}, {key}: {json.dumps(methods[key])}", file=sys.stderr)
    print(markdown(rows))
    print(
        f"\nRadius {RADIUS}, scored by {'score.py' if options.tools else 'LandmarkCRF'}; confidence at the model's own "
        f"radius. {os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}."
    )
    if failed:
        sys.exit("Some rows failed")


if __name__ == "__main__":
    main()
