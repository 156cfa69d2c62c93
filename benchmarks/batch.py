"""Compare `landmarkcrf predict` on many images with the warm rate on single ones.

The batch is timed as a whole process, with its start and every file that it writes. The single rate is that of
`model.predict(path)` with its confidences, in a process that has predicted before; it writes nothing. It is taken
before and after the batch. The batch's inputs are links to the given images, repeated under new names.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.io.files import suffix_of

SINGLE_IMAGES = 200


def generate(model_file: Path, folder: Path) -> None:
    from LandmarkCRFLib.data.phantoms import write_phantom_dataset

    write_phantom_dataset(folder, 50, seed=1)
    lcrf.train(lcrf.read_dataset(write_phantom_dataset(folder.with_name("training"), 20))).save(model_file)


def images_of(folder: Path) -> list[Path]:
    from LandmarkCRFLib.data.inputs import find_inputs

    return [case.images[0] for case in find_inputs([folder])]


def single_rate(model_file: Path, images: list[Path]) -> float:
    model = lcrf.load_model(model_file)
    model.predict(images[0]).confidence  # noqa: B018
    start = time.perf_counter()
    for image in images:
        model.predict(image).confidence  # noqa: B018
    return len(images) / (time.perf_counter() - start)


def run_batch(model: Path, images: Path, output: Path) -> tuple[float, float]:
    """The process's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "LandmarkCRFLib.cli", "predict", model, images, "-o", output]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the batch failed")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def linked(images: list[Path], count: int, folder: Path) -> list[Path]:
    folder.mkdir()
    links = []
    for number, image in enumerate(islice(cycle(images), count)):
        links.append(folder / f"{number}{suffix_of(image)}")
        links[-1].symlink_to(image.resolve())
    return links


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="default: one trained on generated spines")
    parser.add_argument("--images", type=Path, help="a folder or data set of one channel; default: generated spines")
    parser.add_argument("--count", type=int, default=2000)
    arguments = parser.parse_args()
    if bool(arguments.model) != bool(arguments.images):
        parser.error("--model and --images go together")

    # A child's peak memory starts at its parent's, so another process does all that needs the library.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as aside:
        scratch, model_file, source = Path(name), arguments.model, arguments.images
        if model_file is None:
            model_file, source = scratch / "model.lcrf", scratch / "new"
            aside.submit(generate, model_file, source).result()
        images = aside.submit(images_of, source).result()
        links = linked(images, arguments.count, scratch / "all")
        fewer = linked(images, max(1, arguments.count // 10), scratch / "fewer")

        before = aside.submit(single_rate, model_file, links[:SINGLE_IMAGES]).result()
        seconds, memory = run_batch(model_file, scratch / "all", scratch / "out")
        single = (before + aside.submit(single_rate, model_file, links[:SINGLE_IMAGES]).result()) / 2
        resumed, _ = run_batch(model_file, scratch / "all", scratch / "out")
        _, memory_of_fewer = run_batch(model_file, scratch / "fewer", scratch / "out-fewer")

    rate = len(links) / seconds
    print(f"Single images, warm: {single:.1f} a second")
    print(f"Batch of {len(links)}: {rate:.1f} a second, {100 * rate / single:.0f} % of that")
    print(f"Peak memory: {memory:.0f} MB, and {memory_of_fewer:.0f} MB for {len(fewer)} images")
    print(f"The second run, which resumes: {resumed:.1f} s")


if __name__ == "__main__":
    main()
