"""Local frames: the turn and size of a chain at one of its members."""

import numpy as np


def local_frames(steps: np.ndarray, usual: np.ndarray, size_power: float = 0.0) -> np.ndarray:
    """The least rotations (n, axis, axis) that turn the `usual` step towards `steps` (n, axis).

    Each is scaled by the ratio of the two lengths, to the power `size_power`.
    """
    lengths, usual_lengths = (np.linalg.norm(each, axis=-1, keepdims=True) + 1e-9 for each in (steps, usual))
    to, start = np.broadcast_arrays(steps / lengths, usual / usual_lengths)
    skew = to[:, :, None] * start[:, None] - start[:, :, None] * to[:, None]
    cosines = np.maximum((to * start).sum(1), -0.999)[:, None, None]
    sizes = np.clip(lengths / usual_lengths, 1 / 3, 3)[..., None] ** size_power
    return np.asarray((np.eye(steps.shape[1]) + skew + skew @ skew / (1 + cosines)) * sizes)
