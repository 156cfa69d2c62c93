import signal
from contextlib import contextmanager

import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.masks import Masks
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.geometry.masks import Mask
from LandmarkCRFLib.io.content import write_content
from LandmarkCRFLib.io.files import atomic_write
from LandmarkCRFLib.io.images.reader import open_image
from Testing.data.makers import noise, volume

VOLUME = volume((30, 30, 30))
CONTENTS = {
    "a.nrrd": VOLUME,
    "layers.nrrd": sitk.Compose([VOLUME, -VOLUME]),
    "colour.nrrd": sitk.GetImageFromArray(noise(40, 50, 3), isVector=True),
    "a.nii.gz": VOLUME,
    "a.seg.nrrd": Masks(open_image(VOLUME).grid.geometry(""), {"a": Mask((0, 0, 0), noise(30, 30, 30) > 99)}),
    "a.png": sitk.GetImageFromArray(noise(99, 99)),
    "a.tif": sitk.GetImageFromArray(noise(99, 99, dtype="f4")),
    "stack.tif": sitk.GetImageFromArray(noise(3, 50, 50)),
    "a.csv": "text\n" * 3000,
}


@contextmanager
def room_for(length):
    """Make writes fail beyond `length` bytes of a file, as on a disk that fills up."""
    import resource

    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (length, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def write(path):
    with atomic_write(path) as temporary:
        write_content(CONTENTS[path.name], temporary)


@pytest.mark.platforms("linux", "darwin")
@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
@pytest.mark.parametrize("name", CONTENTS)
def test_only_a_whole_file_replaces_another(tmp_path, name):
    path = tmp_path / name
    write(path)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), len(whole) // 20), *range(len(whole) - 300, len(whole), 7), len(whole) - 1]:
        with pytest.raises(InputError, match=f"{name}: cannot be written"), room_for(length):
            write(path)
        assert list(tmp_path.iterdir()) == [path]
        assert path.read_bytes() == whole
