"""Learn to find anatomical landmarks from a few annotated images.

Names load on first use, because Slicer imports this package without having numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "read_dataset": "data.dataset",
    "train": "training.pipeline",
    "load_model": "model.model_file",
    "make_plan": "planning.rules",
    "register_potential": "crf.potentials.registry",
    "Model": "model.model",
    "Card": "model.card",
    "READY_MODELS": "ready",
    "Result": "model.result",
    "train_segmenter": "segmentation.training",
    "load_segmenter": "segmentation.segmenter_file",
    "evaluate": "evaluation.scoring",
    "evaluate_segmenter": "evaluation.segment_scoring",
    "cross_validate": "evaluation.crossval",
    "crossval_study": "evaluation.crossval",
    "evaluation_study": "evaluation.study",
    "predict_batch": "batches.predict",
    "segment_batch": "batches.segment",
    "read_review": "batches.review",
    "executor_for": "executors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
