import numpy as np
import pytest
from support import ALGEBRAS, assert_close, numbers

import hyperkernels as hk


def check_by_differences(rng, net, x, y, **options):
    """Along one random direction for each parameter array."""
    gradients = net.gradients(x, y, **options)[1]
    for layer, gradient in zip(net.layers, gradients, strict=True):
        for name in ("weight", "bias", "activation_bias")[
            : 2 + (layer.activation_bias is not None)
        ]:
            parts = hk.parts(getattr(layer, name))
            direction, losses = rng.standard_normal(parts.shape), []
            for step in (1e-7, -2e-7, 1e-7):
                parts += step * direction
                losses.append(net.gradients(x, y, **options)[0])
            slope = (hk.parts(getattr(gradient, name)) * direction).sum()
            assert slope == pytest.approx((losses[0] - losses[1]) / 2e-7, rel=1e-5, abs=1e-7), name


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_every_activation(simd, rng, algebra):
    x, y = numbers(rng, algebra, (11, 3)), rng.integers(3, size=11)
    for f in hk.activations(algebra):
        net = hk.Network.mlp(algebra, [3, 9, 5, 3], f, dtype=float, seed=1)
        check_by_differences(rng, net, x, y)


@pytest.mark.parametrize("algebra", [*ALGEBRAS, hk.Algebra.clifford(1, 1, 1)], ids=str)
def test_every_readout_and_targets(simd, rng, algebra):
    x, dim = numbers(rng, algebra, (150, 5)), hk.algebra(algebra).dim
    pooled = hk.Quadrant(classes=np.arange(2**dim) % 3 % 2)
    for readout, outputs in [
        ("real", 1),
        ("modulus", 3),
        ("quadrant", 1),
        (pooled, 1),
        (hk.Nearest(numbers(rng, algebra, (4, 2))), 2),
    ]:
        net = hk.Network.mlp(
            algebra, [5, 70, outputs], "split_tanh", readout=readout, dtype=float, seed=0
        )
        y, weights = rng.choice(net.classes, 150), rng.random(150)
        check_by_differences(rng, net, x, y, sample_weight=weights)
        logs = np.log(net.predict_proba(x)[np.arange(150), y])
        assert net.gradients(x, y, sample_weight=weights)[0] == pytest.approx(
            -np.average(logs, weights=weights)
        )
    targets = numbers(rng, algebra, (150, 2))
    check_by_differences(rng, net, x, targets)
    assert net.gradients(x, targets)[0] == pytest.approx(np.mean(hk.norm(net(x) - targets) ** 2))


@pytest.mark.parametrize("count", [37, 3001])
def test_against_autograd(simd, dtype, rng, count):
    torch = pytest.importorskip("torch")
    net = hk.Network.mlp("complex", [6, 21, 4], "cardioid", normalize=True, dtype=dtype, seed=0)
    x, y = numbers(rng, "complex", (count, 6)), rng.integers(4, size=count)
    (w0, b0), (w1, b1) = held = [
        [
            torch.tensor(a, dtype=torch.complex128, requires_grad=True)
            for a in (layer.weight, layer.bias)
        ]
        for layer in net.layers
    ]
    inputs = torch.tensor(x, requires_grad=True)
    z = inputs @ w0.T + b0
    z = z / (z.abs().square().mean(1, keepdim=True) + 1e-6).sqrt()
    out = (1 + z.real / z.abs()) / 2 * z @ w1.T + b1
    out.retain_grad()
    wanted = torch.nn.functional.cross_entropy(out.real, torch.tensor(y))
    wanted.backward()
    loss, gradients = net.gradients(x, y)
    assert loss == pytest.approx(wanted.item(), rel=1e-5)
    for gradient, (weight, bias) in zip(gradients, held, strict=True):
        assert_close(gradient.weight, weight.grad.numpy(), dtype, 100)
        assert_close(gradient.bias, bias.grad.numpy(), dtype, 100)
    assert_close(net.backward(x, out.grad.numpy()), inputs.grad.numpy(), dtype)


@pytest.mark.parametrize(
    "algebra, wanted", [("complex", [11, 2]), ("hyperbolic", [11, 10]), ("dual", [11, 6])]
)
def test_a_weights_gradient(algebra, wanted):
    net = hk.Network([hk.Dense(hk.array([[[0, 0]]], algebra))])
    gradient = net.gradients(hk.array([[[3, 4]]], algebra), hk.array([[[-0.5, -1]]], algebra))[1][0]
    assert hk.parts(gradient.weight).ravel().tolist() == wanted


def test_zero_samples_and_huge_scores_stay_finite():
    for f in hk.activations("complex"):
        net = hk.Network.mlp("complex", [2, 4, 3], f, readout="modulus", seed=0)
        net.layers[0].bias = 0
        assert all(np.isfinite(g.weight).all() for g in net.gradients(np.zeros((1, 2)), [1])[1])
    assert hk.Network([hk.Dense(np.float32([[1e4], [0]]))]).gradients([[1]], [1])[0] == 1e4
