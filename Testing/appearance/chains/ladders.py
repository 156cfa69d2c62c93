"""Ladders: a bent row of boxes of which some are annotated at their corners, above one disc that anchors the count."""

import numpy as np
import SimpleITK as sitk

CORNERS = np.array([(-15, -7), (15, -7), (-15, 7), (15, 7)], float)
BOXES, ANNOTATED, STEP = 8, 5, 24.0


def ladder(seed):
    """An image, and the corners of its lowest boxes and the disc, in an order that tells nothing."""
    random, grid = np.random.default_rng(seed), np.stack(np.meshgrid(np.arange(150), np.arange(270)), -1)
    angles = random.uniform(-0.1, 0.1) + random.uniform(-0.05, 0.05) * np.arange(BOXES + 1)
    steps = STEP * random.uniform(0.95, 1.05, (BOXES + 1, 1)) * np.column_stack([np.sin(angles), -np.cos(angles)])
    centres = np.array([75, 270]) + random.uniform(-6, 6, 2) + steps.cumsum(0)
    values, points = 90.0 * (np.linalg.norm(grid - centres[0], axis=-1) < 8), {"disc": centres[0]}
    for box, (centre, angle) in enumerate(zip(centres[1:], angles[1:], strict=True)):
        axes = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
        values += 140 * (0.5 + CORNERS[-1] - np.abs((grid - centre) @ axes.T)).clip(0, 1).prod(-1)
        if box < ANNOTATED:
            points |= {name(box, corner): centre + offset @ axes for corner, offset in enumerate(CORNERS)}
    image = sitk.GetImageFromArray((40 + values + random.normal(0, 8, values.shape)).astype(np.float32))
    order = np.random.default_rng(0).permutation(list(points)).tolist()
    return image, {key: tuple(points[key].tolist()) for key in order}


def name(box, corner):
    return f"{'abcd'[corner]}{box}"


def write_ladders(folder, count):
    rows = ["case,landmark,x,y"]
    for seed in range(count):
        image, points = ladder(seed)
        sitk.WriteImage(image, str(folder / f"ladder{seed}.nrrd"))
        rows += [f"ladder{seed},{key},{x},{y}" for key, (x, y) in points.items()]
    (folder / "landmarks.csv").write_text("\n".join(rows))
    (folder / "cases.csv").write_text("case,image\n" + "".join(f"ladder{k},ladder{k}.nrrd\n" for k in range(count)))
    return folder
