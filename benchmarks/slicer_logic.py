"""What the Slicer logic adds to the library's time: `python -m benchmarks.slicer_logic MODEL IMAGE [SEGMENTER]`.

Runs on slicer-core's MRML classes with the real worker, which takes its packages from this environment.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.scene.logic import LandmarkCRFLogic
from LandmarkCRFLib.scene.packages import Packages
from LandmarkCRFLib.scene.segmentation_logic import LandmarkCRFSegmentationLogic
from LandmarkCRFLib.scene.worker import Worker
from Testing.scene.rig import mrml, nodes


def milliseconds(work: Callable[[int], object], repeats: int = 9) -> float:
    """The median, after one run to warm up."""
    times = []
    for repeat in range(repeats + 1):
        start = time.perf_counter()
        work(repeat)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


def compare(logic: LandmarkCRFLogic, model_path: Path, image_path: Path, segmenter_path: Path | None) -> None:
    model, image, volume = lcrf.load_model(model_path), sitk.ReadImage(image_path), nodes.load(image_path)
    result, points = model.predict(image), logic.localize(volume, model_path)
    name, position = next((name, position) for name, position in result.positions.items() if position)

    def localize(_repeat: int) -> None:
        volume.GetImageData().Modified()  # or the worker would answer from memory
        logic.localize(volume, model_path, previous=points)

    def pin(repeat: int) -> list[float]:
        return [position[0] + repeat, *position[1:]]

    rows = {
        "localize": (lambda _repeat: model.predict(image).confidence, localize),
        "re-solve": (
            lambda repeat: result.resolve({name: pin(repeat)}).confidence,
            lambda repeat: logic.resolve(points, {name: nodes.ras(pin(repeat))}),
        ),
    }
    if segmenter_path:
        segmenter, segmenting = lcrf.load_segmenter(segmenter_path), LandmarkCRFSegmentationLogic(logic.worker)

        def both(_repeat: int) -> None:
            volume.GetImageData().Modified()
            segmenting.localizeAndSegment(volume, model_path, segmenter_path)

        rows["localize and segment"] = (lambda _repeat: segmenter.segment(image, model.predict(image).positions), both)
    print(f"{image_path.name}: {' x '.join(map(str, image.GetSize()))}, {len(model.names)} landmarks")
    for title, (library, through_logic) in rows.items():
        alone, whole = milliseconds(library), milliseconds(through_logic)
        print(f"{title}: library {alone:.0f} ms, logic {whole:.0f} ms, added {whole - alone:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("segmenter", type=Path, nargs="?")
    arguments = parser.parse_args()
    os.environ.setdefault("NUMBA_CACHE_DIR", "")  # the worker shares this process's compiled code
    _application = mrml.start_scene()
    with tempfile.TemporaryDirectory() as home:
        packages = Packages(Path(home))
        packages.adopt(packages.create(), "cpu")
        logic = LandmarkCRFLogic(Worker(packages))
        try:
            compare(logic, arguments.model, arguments.image, arguments.segmenter)
        finally:
            logic.worker.stop()


if __name__ == "__main__":
    main()
