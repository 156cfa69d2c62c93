"""A trained network at work: from an image to heatmaps, by sliding windows where it needs them, and to hypotheses."""

import itertools
import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from torch import nn

from ...io.archive import Archive
from ...networks.device import Device, Runner
from ...networks.weights import arrays_of, read_network
from ..protocol import Hypotheses
from ..view import View, whole_view
from ..working_image import WorkingImage
from .architectures import build
from .design import Design, window_of
from .heatmaps import Heatmaps

_MOST_PATCHES_AT_ONCE = 4
_STRIDE = 1 / 3  # of a window (thesis 8.2.1)


class NetworkDetector:
    sources = ("unary",)

    def __init__(self, network: nn.Module, design: Design) -> None:
        self.design, self._runner = design, Runner(network)

    @classmethod
    def read(cls, archive: Archive, group: str, design: Design) -> "NetworkDetector":
        return cls(read_network(archive, group, partial(build, design)), design)

    def propose(self, image: WorkingImage) -> Hypotheses:
        return self.search(image, whole_view(image, self.design.spacing), self.design.spacing)

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        view = whole_view(image, self.design.spacing)
        heatmaps = self.heatmaps(image, view, self.design.spacing)
        return heatmaps.chances(landmark)[(slice(1, -1),) * len(view.shape)], view

    def arrays(self) -> dict[str, np.ndarray]:
        return self._runner.run(lambda network, _: arrays_of(network))

    def search(self, image: WorkingImage, view: View, spacing: float) -> Hypotheses:
        return self.heatmaps(image, view, spacing).hypotheses(self.design.hypotheses)

    def heatmaps(self, image: WorkingImage, view: View, spacing: float) -> Heatmaps:
        """For what `view`, which was made for that `spacing`, shows of the image."""
        ratio, lengths = self.design.spacing / spacing, np.array(view.shape)
        shape = np.ceil(lengths / ratio - 1e-3).astype(int).clip(1) + 2
        cells = View.around(view.to_frame((lengths - 1) / 2), tuple(shape.tolist()), view.steps * ratio)
        cells = replace(cells, crop=view.crop, tone=view.tone)
        return Heatmaps(self._runner.run(partial(self._slide, image, cells)), cells)

    def _slide(self, image: WorkingImage, cells: View, network: nn.Module, device: Device) -> np.ndarray:
        """The mean over overlapping windows, in which a window counts less near its border."""
        design, shape = self.design, np.array(cells.shape)
        window = np.maximum(shape, design.patch)
        # The pose machine's later stages have learned to read exactly one patch.
        if design.architecture == "cpm" or window.prod() > _MOST_PATCHES_AT_ONCE * math.prod(design.patch):
            window = np.array(design.patch)

        def logits_from(start: np.ndarray) -> np.ndarray:
            planes = design.input_for(image, window_of(cells, start, tuple(window.tolist())))
            return network(device.images(planes[None]))[-1][0].cpu().numpy()

        taper = reduce(np.multiply.outer, [np.hanning(length + 2)[1:-1] + 0.01 for length in window]).astype("f4")
        sums, weights = np.zeros((design.count, *shape), np.float32), np.zeros(shape, np.float32)
        for corner in itertools.product(*map(window_starts, shape, window)):
            start = np.array(corner)
            low, high = np.maximum(start, 0), np.minimum(start + window, shape)
            there, here = tuple(map(slice, low, high)), tuple(map(slice, low - start, high - start))
            sums[:, *there] += logits_from(start)[:, *here] * taper[here]
            weights[there] += taper[here]
        sums /= weights
        return np.nan_to_num(sums, copy=False, nan=-1e4, posinf=-1e4, neginf=-1e4)


def window_starts(length: int, window: int) -> list[int]:
    """Evenly spread from end to end. A window that holds the whole axis is centred on it."""
    if length <= window:
        return [(length - window) // 2]
    return np.linspace(0, length - window, math.ceil((length - window) / (_STRIDE * window)) + 1).astype(int).tolist()
