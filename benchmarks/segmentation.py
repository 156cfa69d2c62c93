"""Train segmenters with default settings, score them on the test splits, and print a Markdown table.

DATA_FOLDER holds the data sets dixon, discs and vertebrae, each with a cases.csv that has labels and split columns.
"""

import argparse
import statistics
import time
from pathlib import Path

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.outputs import OutputFolder

DATASETS = ("dixon", "discs", "vertebrae")
RADIUS = 10
clock = time.perf_counter


def count_processor_time() -> None:
    """On one thread of a busy machine, this gives training the budget that it would have on an idle one."""
    from LandmarkCRFLib.networks import fitting
    from LandmarkCRFLib.segmentation import training

    global clock
    clock = fitting.clock = training.clock = time.process_time


def measure(folder: Path, output: Path, *, localize: bool, reuse: bool) -> list[str]:
    """The table's cells for the data set in `folder`. `localize` also trains a model; `reuse` trains no segmenter."""
    training, test = lcrf.read_dataset(folder, "train"), lcrf.read_dataset(folder, "test")
    file, started = output / "segmenter.lcrf", clock()
    if not reuse:
        lcrf.train_segmenter(training).save(file)
    seconds, segmenter = clock() - started, lcrf.load_segmenter(file)
    model = lcrf.train(training) if localize else None
    report = lcrf.evaluate_segmenter(segmenter, test, lcrf.evaluate(model, test, RADIUS) if model else None)
    report.save(OutputFolder(output))
    cells = ["-" if reuse else f"{seconds:.0f}", str(segmenter.steps), *(f"{value:.3f}" for value in report.mean())]
    if model is None:
        return [*cells, "-", "-"]

    hits = {(row.case, row.segment) for row in report.rows if row.landmarks == "predicted" and row.localized}
    given = [row.overlap.dice for row in report.rows if row.landmarks == "annotated" and row[:2] in hits]
    times = []
    for case in test.cases:
        started = clock()
        scan = case.read_scan(model.unit)
        segmenter.segment(scan, model.predict(scan).positions)
        times.append(clock() - started)
    found = report.mean("predicted", localized=True).dice
    return [
        *cells,
        f"{found:.3f} / {statistics.mean(given):.3f} ({len(hits)})",
        f"{statistics.median(times):.2f} / {max(times):.2f}",
    ]


def main() -> None:
    """Parse the command line and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA_FOLDER", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="keeps each segmenter and its overlaps.csv")
    parser.add_argument("--only", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--localize", nargs="*", choices=DATASETS, default=["discs"], help="also train a model")
    parser.add_argument("--reuse", action="store_true", help="score the segmenters of an earlier run")
    parser.add_argument("--processor-time", action="store_true", help=count_processor_time.__doc__)
    arguments = parser.parse_args()
    if arguments.processor_time:
        count_processor_time()
    titles = ["Data", "Train, s", "Steps", "Dice", "Surface distance, mm", "Centre distance, mm"]
    titles += ["Dice where localized, predicted / annotated (count)", "Localize and segment, s, median / most"]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for name in arguments.only:
        folder, output = arguments.data / name, arguments.output / name
        cells = measure(folder, output, localize=name in arguments.localize, reuse=arguments.reuse)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
