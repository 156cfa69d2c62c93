"""The answers of a model, a segmenter or a training set as plain data, and their comparison with stored ones.

`make_fixtures.py` runs this with a release's library, and the tests with today's. So it uses only documented names.
"""

import csv
import json
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main

VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))
ORIGIN = "/fixtures"  # stands for the version's folder wherever a stored file holds an absolute path

# The largest difference of a value under one of these keys. Any other value must be equal.
# Between AVX-512 and AVX2 the answers differ by less than 1e-5.
TOLERANCES = {
    "positions": 1e-4,  # mm or pixels
    "confidence": 1e-4,  # of the log odds, since most chances are near 1
    "heatmap": 1e-4,  # relative, for values above 1
    "measures": 1e-4,  # relative, for values above 1
    "scores": 1e-4,  # relative, for values above 1
    "voxels": 0.0,  # the share of a mask's voxels
}


def float32():
    """A context in which networks compute in float32, also on a processor that has bfloat16."""
    return mock.patch("torch.autocast", lambda *arguments, **options: nullcontext())


def stored(version, name):
    """The content of the version's `answers/<name>.json`."""
    return json.loads((version / "answers" / f"{name}.json").read_text(encoding="utf-8"))


def model_answers(model, version, question):
    """What the model finds in the question's `images`: unaided, with each of its pins, and when conservative."""
    images, options = [version / image for image in question["images"]], {"spacing_mm": question["spacing_mm"]}
    result = model.predict(images, **options)
    pinned = result.resolve(question["pin"])
    absent = result.resolve(question["absent_pin"])
    return {
        "predicted": _result(result),
        "alternatives": [_result(other) for other in result.alternatives()],
        "pinned": _result(pinned),
        "pinned_alternatives": [_result(other) for other in pinned.alternatives()],
        "absent_pin": _result(absent),
        "stray_pin": _result(result.resolve(question["stray_pin"])),
        "both_pins": _result(pinned.resolve(question["absent_pin"])),
        "conservative": [_result(result.resolve({}, conservative=level)) for level in (0.2, 0.5, 0.8)],
        "predicted_conservative": _result(model.predict(images, conservative=0.5, **options)),
        "heatmap": _heatmap(result.heatmap(model.names[1])),
    }


def model_facts(model):
    """What a model says of itself."""
    expected = {"success": model.expected.success, "mean_error": model.expected.mean_error}
    return {"names": list(model.names), "channels": list(model.channels), "unit": model.unit, "expected": expected}


def segmenter_answers(segmenter, version, question):
    """The masks at the question's `positions`, and after its `moved` landmark alone is segmented again."""
    images, positions = [version / image for image in question["images"]], question["positions"]
    masks = segmenter.segment(images, positions)
    again = segmenter.segment(images, positions | question["moved"], only=list(question["moved"]), keep=masks)
    sizes = segmenter.measure(masks, positions)
    return {
        "voxels": {name: runs_of(sitk.GetArrayFromImage(masks.image(name))) for name in sizes},
        "measures": {name: [size.volume, size.mean_height, size.unit] for name, size in sizes.items()},
        "moved": {"voxels": {name: runs_of(sitk.GetArrayFromImage(again.image(name))) for name in sizes}},
    }


def training_set_answers(version, question):
    """The errors of the question's `model` and `segmenter` on its `folder`. They depend on every point and mask."""
    folder = version / question["folder"]
    report = lcrf.evaluate(lcrf.load_model(version / question["model"]), lcrf.read_dataset(folder), radius=5)
    figures = ("success", "mean_error", "localized", "true_negatives", "false_positives", "false_negatives")
    scores = {name: [getattr(own, figure) for figure in figures] for name, own in report.landmarks.items()}
    if question["segmenter"]:
        with tempfile.TemporaryDirectory() as output:
            assert main(["evaluate", str(version / question["segmenter"]), str(folder), "-o", output]) == 0
            for row in rows_of(Path(output, "overlaps.csv")):
                scores[f"{row['case']} {row['segment']}"] = float(row["dice"])
    return {"cases": report.overall.cases, "unit": report.unit, "scores": scores}


def rows_of(table):
    """The rows of a CSV file, as dictionaries."""
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def runs_of(mask):
    """A binary array as text: the flat indices at which its value changes."""
    return " ".join(map(str, np.flatnonzero(np.diff(mask.ravel() > 0, prepend=False, append=False))))


def differences(found, expected, tolerances=TOLERANCES):
    """One line for each value of `expected` that `found` does not match within the tolerance of its key."""
    return [
        f"{' > '.join(map(str, path))}: {one!r:.80} in place of {other!r:.80}"
        for path, one, other in leaves(found, expected)
        if one != other and not distance(path, one, other) <= tolerances.get(kind_of(path), -1)
    ]


def leaves(found, expected, path=()):
    """Yields (path, found value, expected value). Outside a tolerance's key, `found` may have further keys."""
    if isinstance(found, dict) and isinstance(expected, dict):
        if not expected.keys() <= found.keys() or (kind_of(path) and expected.keys() != found.keys()):
            yield path, list(found), list(expected)
        else:
            for key, value in expected.items():
                yield from leaves(found[key], value, (*path, key))
    elif isinstance(found, list | tuple) and isinstance(expected, list) and len(found) == len(expected):
        for index, value in enumerate(expected):
            yield from leaves(found[index], value, (*path, index))
    else:
        yield path, found, expected


def kind_of(path):
    """The key of `TOLERANCES` that applies at this path, or None."""
    return next((key for key in path if key in TOLERANCES), None)


def distance(path, found, expected):
    """How far two values are apart, in the measure that `TOLERANCES` names. Infinite if they are of different kinds."""
    kind = kind_of(path)
    if kind == "voxels" and isinstance(found, str) and isinstance(expected, str):
        one, other = _voxels(found), _voxels(expected)
        return len(one ^ other) / len(other)
    if not (isinstance(found, float) and isinstance(expected, float)):
        return np.inf
    if kind == "confidence":
        chances = np.clip([found, expected], 1e-12, 1 - 1e-12)
        return float(np.ptp(np.log(chances / (1 - chances))))
    return abs(found - expected) / (1 if kind == "positions" else max(1, abs(expected)))


def _voxels(runs):
    bounds = list(map(int, runs.split()))
    return {index for start, stop in zip(bounds[::2], bounds[1::2], strict=True) for index in range(start, stop)}


def _result(result):
    positions = {
        name: position and [round(value, 6) for value in position] for name, position in result.positions.items()
    }
    return {"positions": positions, "confidence": dict(result.confidence), "proven": result.proven}


def _heatmap(image):
    values = sitk.GetArrayFromImage(image).T.astype(float)
    centre = np.tensordot(np.indices(values.shape), values, values.ndim) / values.sum()
    return {
        "size": list(image.GetSize()),
        "origin": list(image.GetOrigin()),
        "spacing": list(image.GetSpacing()),
        "direction": list(image.GetDirection()),
        "largest": float(values.max()),
        "sum": float(values.sum()),
        "sum_of_squares": float(np.square(values).sum()),
        "centre_index": centre.tolist(),
        "nonzero_centre_index": np.argwhere(values).mean(0).tolist(),
    }
