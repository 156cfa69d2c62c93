"""The candidate classifier, which the settings call the *judge*: one MLP for all landmarks.

It classifies each candidate position by landmark, and regresses the offset to that landmark. Trees learn each landmark
alone and from two bytes at a time; the MLP reads hundreds at once, and shares what it learns among look-alikes.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ...kernels import kernel
from ...parallel import parallel_map
from ..boosting.ensemble import fold_range
from ..features.buffer import FeatureBuffer, check_offsets
from ..protocol import ModelShape
from .detector import TreeDetector
from .mlp import Layer, activations, load_layers, stored_layers

_BLOCK = 72  # candidates at a time; fixed, so that the number of threads cannot change a sum

_Probability = Annotated[float, Meta(gt=0, lt=1)]


class ClassifierConfig(Schema, frozen=True):
    """The classifier's depth, and the limits on its outputs."""

    FORMAT = "candidate-classifier"

    layers: Annotated[int, Meta(ge=1)]
    max_shift: Annotated[float, Meta(ge=0)] = 2.5  # grid steps along an axis
    any_landmark_range: tuple[_Probability, _Probability] = (1e-6, 0.95)  # of the summed probabilities


@dataclass(frozen=True)
class CandidateClassifier:
    """One MLP for each fold. Where a method takes a `fold`, None means the mean of the folds that saw a landmark."""

    folds: list[list[Layer]]
    offsets: np.ndarray  # int32 (input, 4): the feature offset of each input
    seen: np.ndarray  # (fold, landmark): whether that fold's training cases showed the landmark
    config: ClassifierConfig

    def has_seen(self, fold: int | None) -> np.ndarray:
        """Marks the landmarks that were seen in training. The outputs for the others mean nothing."""
        return np.asarray(self.seen[slice(*fold_range(fold, len(self.folds)))].any(0))

    def classify(
        self, buffer: FeatureBuffer, addresses: np.ndarray, fold: int | None, landmarks: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits (address, landmark), and the shifts (address, landmark, axis) to the landmarks in grid steps.

        If `landmarks` names one for each address, there are two columns: column 0 is that landmark's, and column 1 is
        the logit of any landmark, without a shift.
        """
        offsets, folds = self.offsets @ buffer.strides, slice(*fold_range(fold, len(self.folds)))
        weights = (self.seen[folds] / self.seen[folds].sum(0).clip(1)).astype(np.float32)
        seen, shape = self.has_seen(fold), (1 + buffer.dimension, weights.shape[1])
        outputs = np.zeros((len(addresses), shape[0], shape[1] if landmarks is None else 2), np.float32)

        def classify_block(start: int) -> None:
            block = slice(start, start + _BLOCK)
            inputs = np.empty((len(addresses[block]), len(offsets)), np.float32)
            read_features(buffer.data, addresses[block], offsets, inputs)
            by_fold = [activations(layers, inputs)[-1].reshape(-1, *shape) for layers in self.folds[folds]]
            mean = (weights[:, None, None] * by_fold).sum(0)
            if landmarks is None:
                outputs[block] = mean
                return
            outputs[block, :, :1] = np.take_along_axis(mean, landmarks[block, None, None], 2)
            chances = (seen / (1 + np.exp(-mean[:, 0].clip(-30)))).sum(1).clip(*self.config.any_landmark_range)
            outputs[block, 0, 1] = np.log(chances / (1 - chances))

        parallel_map(classify_block, range(0, len(addresses), _BLOCK))
        shifts, limit = outputs[:, 1:], self.config.max_shift
        return outputs[:, 0], shifts.clip(-limit, limit, out=shifts).transpose(0, 2, 1)

    def save(self) -> Component:
        """The stored form, with each layer stacked over the folds."""
        return Component.of(self.config, {"offsets": self.offsets, "seen": self.seen} | stored_layers(self.folds))

    @classmethod
    def load(cls, stored: Component, shape: ModelShape, detector: TreeDetector) -> "CandidateClassifier":
        """The inverse of `save`. Raises ValueError unless it fits `shape` and the feature maps of `detector`."""
        config, offsets, folds = stored.config(ClassifierConfig), stored.array("offsets", "i", None, 4), detector.folds
        check_offsets(offsets, detector.planes.count(shape.channels), detector.config.reach)
        layers = load_layers(stored, config.layers, folds, len(offsets), (1 + shape.dimension) * shape.landmarks)
        return cls(layers, offsets, stored.array("seen", "b", folds, shape.landmarks), config)


@kernel
def read_features(data: np.ndarray, addresses: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Write the byte of `data` at each address plus each flat offset to `out` (address, offset)."""
    for row in range(len(addresses)):
        for k in range(len(offsets)):
            out[row, k] = data[np.uint64(addresses[row] + offsets[k])]
