"""Time `landmarkcrf check` on data sets of several sizes, and show its peak memory. The images are generated JPEGs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIDE, LANDMARKS = 512, 19


def generate(folder: Path, count: int) -> None:
    folder.mkdir()
    random = np.random.default_rng(0)
    shape = random.uniform(0.15, 0.85, (LANDMARKS, 2)) * SIDE
    rows = ["case,landmark,x,y"]
    for case in range(count):
        coarse = Image.fromarray(random.integers(0, 256, (24, 24), np.uint8))
        coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC).save(folder / f"{case}.jpg")
        points = shape + random.normal(0, 4, shape.shape)
        rows += [f"{case},point {number},{x:.1f},{y:.1f}" for number, (x, y) in enumerate(points, 1)]
    (folder / "landmarks.csv").write_text("\n".join(rows))


def run_check(folder: Path, sheet: Path) -> tuple[float, float]:
    """The process's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "LandmarkCRFLib.cli", "check", folder, "-o", sheet]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the check failed")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100, 1000, 3000], help="the numbers of cases")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as scratch:
            generate(Path(scratch, "cases"), count)
            seconds, memory = run_check(Path(scratch, "cases"), Path(scratch, "sheet.png"))
        print(f"{count} cases: {seconds:.1f} s, {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
