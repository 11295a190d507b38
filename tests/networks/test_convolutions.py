"""Convolutions and pooling, against PyTorch's real operations and their defining properties."""

import tracemalloc

import numpy as np
import pytest
import torch
from designs import Reference, assert_like_pytorch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from support import assert_close, numbers
from threadpoolctl import threadpool_limits

import hyperkernels as hk
from hyperkernels import AvgPool, Conv, Dense, Flatten, MaxPool


def random_convolution(rng, algebra, channels, axes):
    """Half have the taps with which Winograd's transform is used."""
    groups = int(rng.choice([g for g in (1, 1, 2, 3, channels) if channels % g == 0]))
    outputs = groups * int(rng.integers(1, 12))
    kernel, stride, dilation = (tuple(rng.integers(1, top, axes)) for top in (5, 4, 3))
    if rng.random() < 0.5:
        taps = rng.choice([3, 5])
        kernel, stride, dilation = (rng.choice([1, 3, taps, taps]), taps)[-axes:], 1, 1
    paddings = ["same", "valid", tuple(rng.integers(0, 4, 2)), 1, "causal"][: 6 - axes]
    return Conv(
        numbers(rng, algebra, (outputs, channels // groups, *kernel)) * 0.2,
        numbers(rng, algebra, (outputs,)) if rng.random() < 0.7 else False,
        "split_tanh",
        stride=stride,
        padding=paddings[rng.integers(len(paddings))],
        dilation=dilation,
        groups=groups,
        fill=numbers(rng, algebra, (channels,)) if rng.random() < 0.5 else 0,
    )


@pytest.mark.parametrize("seed", range(80))
def test_random_convolutions_and_pools_equal_pytorchs(simd, seed):
    rng = np.random.default_rng(seed)
    algebra = ["real", "complex", "hyperbolic", "dual", "quaternion"][seed % 5]
    axes, channels = 1 + seed % 2, int(rng.choice([1, 2, 6, 9, 14]))
    shape = (channels, *rng.integers(13, 20, axes).tolist())
    pool = (AvgPool, MaxPool)[rng.integers(2)](*(tuple(rng.integers(1, 4, axes)) for _ in "ab"))
    layer = random_convolution(rng, algebra, channels, axes)
    x = numbers(rng, algebra, (int(rng.integers(2, 40)), *shape))
    for layers in ([layer], [layer, pool]):
        assert_like_pytorch(rng, hk.Network(layers, inputs=shape), x)


@pytest.mark.parametrize("taps", [3, 5])
@pytest.mark.parametrize("positions", [(37,), (14, 19)])
@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
@pytest.mark.filterwarnings("ignore::hyperkernels.NoProgressWarning")
def test_a_fits_larger_cells_step_down_pytorchs_gradient(
    simd, dtype, rng, algebra, positions, taps
):
    kernel = [taps] * len(positions)
    weights = [numbers(rng, algebra, (n, m, *kernel), dtype) * 0.05 for n, m in ((9, 7), (6, 9))]
    net = hk.Network([Conv(w, None, "split_tanh", fill=0.5) for w in weights])
    x, y = (numbers(rng, algebra, (19, n, *positions), dtype) for n in (7, 6))
    reference = Reference(net)
    loss = (reference(torch.tensor(hk.parts(x)).double()) - torch.tensor(hk.parts(y))).square()
    loss.sum(-1).mean().backward()
    history = net.fit(x, y, optimizer="sgd", learning_rate=1, epochs=1, standardize=False)
    assert history.loss[0] == pytest.approx(loss.sum(-1).mean().item(), rel=1e-5)
    for layer, held in zip(net.layers, reference.parameters.values(), strict=True):
        for name, tensor in held.items():
            assert_close(getattr(layer, name), (tensor - tensor.grad).detach().numpy(), dtype, 500)


@pytest.mark.parametrize("taps", [3, 5])
def test_a_nan_spoils_only_the_outputs_whose_windows_hold_it(simd, rng, taps):
    net = hk.Network([Conv(numbers(rng, "complex", (8, 8, taps)), padding="causal")])
    x = numbers(rng, "complex", (20, 8, 40))
    x[range(20), 0, range(20)] = np.nan
    since = np.arange(40) - np.arange(20)[:, None]
    assert np.array_equal(np.isnan(net(x)).any(1), (since >= 0) & (since < taps))


def test_max_pool_keeps_the_longest_whole_number_of_each_sample_and_channel(simd, dtype, rng):
    x = numbers(rng, "complex", (21, 5, 12), dtype) * np.finfo(dtype).max ** 0.9
    windows = x.reshape(21, 5, 4, 3)
    wanted = np.take_along_axis(windows, abs(windows).argmax(-1)[..., None], -1)[..., 0]
    net = hk.Network([MaxPool(3)], algebra="complex", inputs=(5, 12), dtype=dtype)
    assert np.array_equal(net(x), wanted)
    x[3, 2, 4] = np.nan
    assert np.argwhere(np.isnan(net(x))).tolist() == [[3, 2, 1]]


def small_network(inputs, *head, **options):
    layers = [Conv(8, kernel=3, activation="split_relu"), AvgPool(2), Conv(7, kernel=3), *head]
    return hk.Network(layers, algebra="complex", inputs=inputs, seed=0, **options)


@pytest.mark.parametrize("shape", [(2, 9001), (2, 203, 310), (2, 7, 1500)])
@pytest.mark.parametrize("head", [[], [AvgPool()]], ids=["positions", "mean"])
def test_a_large_input_gives_what_pytorch_gives_for_it_whole(rng, shape, head):
    net = small_network((2, *[8] * (len(shape) - 1)), *head, dtype=float)
    x = numbers(rng, "complex", (2, *shape))
    assert_close(net(x), Reference(net)(torch.tensor(hk.parts(x))).detach().numpy(), factor=2000)


def test_fit_reads_sliding_windows_in_place(rng):
    image = numbers(rng, "complex", (3, 150, 150), np.float32)
    patches = np.moveaxis(sliding_window_view(image, (8, 8), axis=(1, 2)), 0, 2)
    labels = (image[0, :143, :143].real > 0).astype(int)
    nets = [small_network((3, 8, 8), Flatten(), Dense(2)) for _ in "ab"]
    tracemalloc.start()
    nets[0].fit(patches, labels, epochs=1, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < patches.nbytes / 10
    nets[1].fit(patches.reshape(-1, 3, 8, 8), labels.ravel(), epochs=1, seed=0)
    assert np.array_equal(nets[0](patches[5]), nets[1](patches[5].copy()))


@pytest.mark.parametrize("batch_size", [5, 16, 100])
def test_training_is_the_same_on_any_number_of_threads(rng, batch_size):
    x, results = numbers(rng, "complex", (201, 2, 12, 12)), []
    for threads in (1, 2, 3):
        net = small_network(x.shape[1:], hk.BatchNorm("modrelu"), MaxPool(2), Flatten(), Dense(2))
        with threadpool_limits(threads, "openmp"):
            net.fit(x, x[:, 0, 0, 0].real > 0, epochs=2, batch_size=batch_size, seed=0)
            results.append(net(x))
    assert all(np.array_equal(results[0], other) for other in results)


@pytest.mark.parametrize("scale, offset", [(1, 0), (1e-6, 0), (1e5, 1e7)])
def test_digits_are_learnt_in_any_units(scale, offset):
    x, y = load_digits(return_X_y=True)
    x = x.reshape(-1, 1, 8, 8) * scale + offset
    net = small_network((1, 8, 8), "split_relu", Flatten(), Dense(10))
    net.fit(x[::2], y[::2], seed=0)
    assert np.mean(net.predict(x[1::2]) == y[1::2]) > 0.95


def too_long_a_tape():
    net = hk.Network([Conv(4096, kernel=1), AvgPool(), Dense(2)], inputs=(1, 2048, 2048))
    net.fit(np.broadcast_to(np.float32(1), (64, 1, 2048, 2048)), np.arange(64) % 2)


@pytest.mark.parametrize(
    "make, message",
    [
        (
            lambda: hk.Network([Conv(2, kernel=9, padding="valid")], inputs=(1, 5)),
            r"window of \(9,\).*\(1, 5\): pad it",
        ),
        (lambda: hk.Network([MaxPool(4)], inputs=(1, 3, 9)), r"\(1, 3, 9\): use a smaller"),
        (
            lambda: hk.Network([Conv(4, kernel=3, groups=2)], inputs=(3, 5)),
            r"groups=2.*\(3, 5\): choose a divisor",
        ),
        (lambda: Conv(5, kernel=3, groups=2), "groups=2 does not divide 5"),
        (lambda: hk.Network([Conv(2, kernel=3), Dense(2)], inputs=(1, 5)), r"\(2, 5\).*Flatten"),
        (lambda: hk.Network([Conv(2, kernel=3)], inputs=5), r"\(5,\).*inputs="),
        (lambda: small_network((3, 8, 8))(np.ones((9, 8, 8, 3))), r"\(8, 8, 3\).*moveaxis"),
        (lambda: small_network((3, 8, 8), Flatten(), Dense(2))(np.ones((9, 8, 8, 3))), "moveaxis"),
        (lambda: Conv(2), "kernel=3"),
        (too_long_a_tape, "memory"),
    ],
)
def test_bad_shapes_are_named_with_the_remedy(make, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        make()
