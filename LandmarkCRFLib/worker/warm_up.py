"""The worker's task that ends an install: a first run, which compiles what predicting needs."""

from ..model.model_file import load_model
from ..progress import Progress
from ..ready import READY_MODELS
from ..segmentation.segmenter_file import load_segmenter


def run(torch: bool, progress: Progress) -> bool:
    """Localize and correct each ready model's example, and with `torch` segment it, to fill the kernel cache.

    Returns whether `torch` is set and can compute on a GPU.
    """
    for number, ready in enumerate(READY_MODELS.values()):
        progress("Compiling", number / len(READY_MODELS))
        model = load_model(ready.model)
        found, first = model.predict(ready.example), model.names[0]
        progress("Compiling", (number + 0.8) / len(READY_MODELS))
        result = found.resolve({first: found.positions[first]})
        _ = result.alternatives(), result.heatmap(first)
        if torch:
            load_segmenter(ready.segmenter).segment(ready.example, result.positions)
    if not torch:
        return False
    from ..networks.device import best_device

    return best_device().is_gpu
