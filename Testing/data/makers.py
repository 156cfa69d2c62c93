"""Small files of each kind, written without the library's help."""

import json

import numpy as np
import PIL.Image
import pydicom
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

CT, RADIOGRAPH, SCREENSHOT = (f"1.2.840.10008.5.1.4.1.1.{kind}" for kind in ("2", "1.1", "7"))
TILT = Rotation.from_euler("xyz", (12, -20, 31), degrees=True).as_matrix()


def noise(*shape, seed=0, dtype="u1"):
    return np.random.default_rng(seed).integers(0, 250, shape).astype(dtype)


def volume(size=(6, 7, 8), spacing=(0.5, 1.25, 3), origin=(10, -20, 30), direction=TILT, seed=0):
    image = sitk.GetImageFromArray(noise(*size[::-1], seed=seed, dtype="i2"))
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(np.ravel(direction).tolist())
    return image


def picture(path, seed=0, size=(40, 30), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(noise(*size[::-1], seed=seed)).save(path, **options)
    return path


def markups(path, points, **fields):
    """`points` maps a label to a position, or to the status of a point without one."""
    controls = [
        {"label": label, "position": "", "positionStatus": value}
        if isinstance(value, str)
        else {"label": label, "position": [*map(float, value), 0][:3]}
        for label, value in (points.items() if isinstance(points, dict) else points)
    ]
    path.write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": controls, **fields}]}), "utf-8")
    return path


def dicom(path, rows, kind=CT, photometric="MONOCHROME2", **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    file = pydicom.Dataset()
    file.SOPClassUID, file.SeriesInstanceUID = kind, "1.2.3"
    file.set_pixel_data(rows.astype("u2"), photometric, 12)
    file.update(tags)
    file.save_as(path, enforce_file_format=True)
    return path


def dicom_series(folder, image, series="1.2.3", drift=(0, 0, 0)):
    """Files without an extension, whose names and instance numbers are in no useful order."""
    layers, paths = sitk.GetArrayFromImage(image), []
    for index, number in enumerate(np.random.default_rng(1).permutation(len(layers))):
        position = image.TransformIndexToPhysicalPoint((0, 0, index)) + index * np.array(drift)
        tags = {
            "ImagePositionPatient": position.round(6).tolist(),
            "ImageOrientationPatient": np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel().round(8).tolist(),
            "PixelSpacing": list(image.GetSpacing()[1::-1]),
        }
        path = folder / f"{series}.{number}"
        paths.append(dicom(path, layers[index], SeriesInstanceUID=series, InstanceNumber=int(number), **tags))
    return paths


def voxels_in_frame(scan):
    """Every voxel as a row of frame coordinates and value, in an order that does not depend on the storage."""
    indices = np.indices(scan.geometry.size).reshape(scan.geometry.dimension, -1).T
    rows = np.column_stack([scan.geometry.from_index(indices), scan.pixels[0][tuple(indices.T)]])
    return rows[np.argsort(rows[:, :-1] @ np.array([1, np.pi, np.e**2])[: scan.geometry.dimension])]


def assert_same_scan(scan, expected, tolerance=1e-4):
    np.testing.assert_allclose(voxels_in_frame(scan), voxels_in_frame(expected), atol=tolerance)


def states(dataset, case=0):
    """A case's landmarks in user coordinates, with "absent" and "unknown" for the others."""
    geometry = dataset.geometry(dataset.cases[case])
    annotation = dataset.annotation(dataset.cases[case], geometry)
    positions = geometry.to_user(annotation.points).round(4).tolist()
    return {
        name: tuple(position) if placed else "absent" if known else "unknown"
        for name, position, placed, known in zip(
            dataset.names, positions, annotation.placed, annotation.known, strict=True
        )
    }
