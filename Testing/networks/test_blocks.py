import numpy as np
import pytest
import torch

from LandmarkCRFLib.components import Component
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.archive import open_component, write_component
from LandmarkCRFLib.networks.blocks import EncoderDecoder, convolution, enlarged, seeded
from LandmarkCRFLib.networks.device import cpu
from LandmarkCRFLib.networks.weights import arrays_of, load_network


def body():
    return EncoderDecoder(3, 2, (4, 8), (1, 2), (1, 2))


def reread(path, arrays):
    write_component(path, Component("test", 1, {}, arrays))
    with open_component(path, "test") as component:
        return load_network(component, body)


@pytest.mark.parametrize(
    ("size", "strides", "expected"),
    [((13, 6), (2, 2, 2), (7, 3)), ((1, 9, 16), (1, (1, 2, 2), 2), (1, 9, 16))],
)
def test_any_size_passes(size, strides, expected):
    network = EncoderDecoder(len(size), 2, (4, 8, 12), strides, (0, 1, 2)).eval()
    assert network(torch.zeros(1, 2, *size)).shape == (1, 4, *expected)


@pytest.mark.parametrize("length", [1, 2, 7, 50, 115, 333])
def test_enlarging_undoes_a_stride_of_two(length):
    fine = torch.arange(float(length))[None, None, None]
    assert torch.equal(enlarged(fine[..., ::2], fine), fine // 2 * 2)


@pytest.mark.parametrize(
    ("width", "size", "stride", "dilation"),
    [(32, (2, 10, 7), 1, 1), (32, (4, 1, 3), 2, 1), (16, (12, 1), 2, 1), (24, (38, 37), 1, 2), (32, (6, 9, 11), 1, 2)],
)
def test_mixed_precision_gives_the_gradient_of_full_precision(width, size, stride, dilation):
    with seeded(0):
        layer = cpu().place(convolution(len(size), width, width, 3, stride, dilation)[0])
    images = cpu().images(np.random.default_rng(0).normal(size=(2, width, *size)))
    with cpu().autocast():
        mixed = layer(images)
    ours, full = (torch.autograd.grad(each.square().sum(), layer.weight)[0] for each in (mixed, layer(images)))
    assert (ours - full).norm() < 0.02 * full.norm()


def test_seeding_repeats_and_leaves_the_callers_random_state():
    state, made = torch.get_rng_state(), []
    for _ in range(2):
        with seeded(5):
            made.append(arrays_of(body()))
    np.testing.assert_equal(*made)
    assert torch.equal(state, torch.get_rng_state())


def test_weights_survive_a_file_whatever_their_layout(tmp_path):
    network, images = body(), torch.randn(2, 2, 5, 6, 7)
    network(images)  # moves the running statistics
    expected = network.eval()(images)
    assert torch.equal(reread(tmp_path / "net", arrays_of(cpu().place(network)))(images), expected)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("up.0.weight", lambda a: a[1:]),
        ("up.0.weight", lambda a: a * np.nan),
        ("up.0.weight", lambda a: a.astype(float) * 1e300),
        ("up.0.weight", lambda a: a.astype(int)),
        ("up.0.weight", None),
        ("down.0.0.1.running_var", lambda a: -a),
        ("down.0.0.1.num_batches_tracked", lambda a: np.array([a, a])),
    ],
)
def test_damaged_weights_are_refused(tmp_path, name, change):
    arrays = arrays_of(body())
    array = arrays.pop(name)
    with pytest.raises(InputError, match="net: not a test file, or a damaged one"):
        reread(tmp_path / "net", arrays | ({name: change(array)} if change else {}))
