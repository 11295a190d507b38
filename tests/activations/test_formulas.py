import json
import pickle

import numpy as np
import pytest
import torch
from formulas import ANYWHERE, COMPLEX, in_torch, sigmoid
from support import ALGEBRAS, assert_close, numbers

import hyperkernels as hk
import hyperkernels.sklearn
import hyperkernels.torch

CASES = [(algebra, name) for algebra in ALGEBRAS for name in ANYWHERE]
CASES += [("complex", name) for name in COMPLEX]
CASES += [(hk.Algebra.clifford(*pqr), "inverse") for pqr in [(2, 1), (1, 3), (2, 0, 1)]]
FORMULAS = ANYWHERE | COMPLEX


@pytest.mark.parametrize("algebra, name", CASES, ids=str)
def test_values_and_derivatives_are_pytorchs(simd, dtype, rng, algebra, name):
    f, (z, g) = hk.activation(FORMULAS[name]), numbers(rng, algebra, (2, 301), dtype)
    if name == "shared":  # far from any zero divisor
        z = z / 8 + 2
    given = torch.tensor(hk.parts(z), dtype=torch.float64, requires_grad=True)
    wanted = in_torch(FORMULAS[name], algebra, given)
    rows = [torch.autograd.grad(p.sum(), given, retain_graph=True)[0] for p in wanted.unbind(-1)]
    jacobian = torch.stack(rows, -2).numpy()
    assert_close(f(z), wanted.detach().numpy(), dtype, 100)
    assert_close(f.jacobian(z), jacobian, dtype, 200)
    assert_close(f.backward(z, g), np.einsum("nij,ni->nj", jacobian, hk.parts(g)), dtype, 200)
    assert np.array_equal(hk.parts(f(z[::-3])), hk.parts(f(z))[::-3])


@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "dual", "quaternion"])
def test_exp_and_tanh_are_the_algebras_own(simd, dtype, rng, algebra):
    z = numbers(rng, algebra, (200,), dtype)
    given = torch.tensor(hk.parts(z), dtype=torch.float64)
    jacobian = torch.func.jacrev(lambda p: in_torch(lambda z: np.exp(z), algebra, p).sum(0))(given)
    assert_close(hk.activation(np.exp)(z), hk.parts(np.exp(z)), dtype)
    assert_close(hk.activation(np.exp).jacobian(z), jacobian.swapaxes(0, 1).numpy(), dtype)
    assert np.array_equal(hk.activation(np.tanh)(z), hk.activation("tanh")(z))


@pytest.mark.parametrize("name", ["gate", "order", "clipped", "shared", "parts", "itself"])
def test_a_networks_gradients_are_pytorchs(simd, rng, name):
    weights = [numbers(rng, "complex", shape) / 3 for shape in [(5, 3), (5, 5), (2, 5)]]
    layers = [hk.Dense(weight, 0.3, FORMULAS[name]) for weight in weights[:2]]
    net = hk.Network([*layers, FORMULAS[name], hk.Dense(weights[2], False)])
    x, y = numbers(rng, "complex", (70, 3)), numbers(rng, "complex", (70, 2))
    tensors = [torch.tensor(weight, requires_grad=True) for weight in weights]

    def f(z):
        return torch.view_as_complex(in_torch(FORMULAS[name], "complex", torch.view_as_real(z)))

    out = f(f(f(torch.tensor(x) @ tensors[0].T + 0.3) @ tensors[1].T + 0.3)) @ tensors[2].T
    (out - torch.tensor(y)).abs().square().mean().backward()
    assert_close(net(x), out.detach().numpy(), factor=500)
    for gradient, tensor in zip(net.gradients(x, y)[1], tensors, strict=True):
        assert_close(gradient.weight, tensor.grad.numpy(), factor=5000)


def test_zero_and_the_ends_of_the_range(simd, dtype):
    info, sign = np.finfo(dtype), hk.activation(lambda z: z / abs(z))
    z = hk.array(
        np.outer([0, 4 * info.smallest_subnormal, info.max / 8], [3, 4]).astype(dtype), "complex"
    )
    np.testing.assert_allclose(sign(z), [0, 0.6 + 0.8j, 0.6 + 0.8j], 4 * info.eps)
    np.testing.assert_allclose(hk.activation(lambda z: z.conj() / z)(z[1:]), -0.28 - 0.96j, 1e-6)
    for formula in (lambda z: z / abs(z), abs, lambda z: z / z, lambda z: np.sqrt(abs(z))):
        f = hk.activation(formula)
        assert f(z[0]) == 0 and not f.jacobian(z[0]).any()
    assert not np.isfinite(hk.activation(lambda z: 1 / z)(z[0]))
    assert hk.activation(lambda x: np.minimum(x, 1e30))(dtype(1e-9)) == dtype(1e-9)
    assert np.isnan(hk.activation(lambda x: np.maximum(0, x))(dtype("nan")))


def test_a_hand_written_cardioid_is_the_named_one(rng, ax):
    mine, named = hk.activation(ANYWHERE["cardioid"]), hk.activation("cardioid")
    z = numbers(rng, "complex", (50, 2))
    assert_close(np.array(mine.wirtinger(z)), np.array(named.wirtinger(z)))
    assert_close(hk.linear(z, z[:3], 1, mine), hk.linear(z, z[:3], 1, named))
    pictures = [f.plot()[1].images[0].get_array() for f in (mine, named)]
    np.testing.assert_allclose(*pictures, atol=1e-12)
    assert mine(z, out=z) is z


def test_formulas_nest_take_parameters_and_compare_by_their_steps():
    def swish(z, beta=1):
        return z * sigmoid(beta * abs(z))

    inner = hk.activation(swish, beta=2)
    assert inner == hk.activation(lambda z: z * sigmoid(2 * abs(z))) != hk.activation(swish)
    assert hk.activation(lambda z: inner(z - 1))(4 + 4j) == pytest.approx(swish(3 + 4j, 2))
    assert repr(inner) == "activation(lambda z: z * sigmoid(2 * abs(z)))"


@pytest.mark.parametrize("name", FORMULAS)
def test_it_is_saved_as_data(tmp_path, rng, name):
    net = hk.Network.mlp("complex", [2, 3, 2], FORMULAS[name], seed=0)
    net.save(tmp_path / "model")
    x = numbers(rng, "complex", (9, 2))
    for copy in (hk.load(tmp_path / "model"), pickle.loads(pickle.dumps(net))):
        assert copy.layers[0].activation == net.layers[0].activation
        assert np.array_equal(copy(x), net(x))


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [["__init__", [0], None]],
        [["add", [0, 1], None]],
        [["add", [0], None]],
        [["exp", [-1], None]],
        [["exp", [0], {"name": "tanh"}]],
        [["power", [0], 10**9]],
        [["constant", [], ["complex", [1]]]],
        [["activation", [0], {"name": "formula", "steps": [["exp", [0], None]]}]],
        [["exp", [0], None]] * 300,
    ],
    ids=lambda steps: str(steps)[:40],
)
def test_a_broken_formula_in_a_file_is_refused(tmp_path, steps):
    hk.Network.mlp("complex", [2, 3, 2], np.exp).save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    model = json.loads(str(arrays["model"]))
    model["layers"][0]["activation"]["steps"] = steps
    np.savez(tmp_path / "model.npz", **arrays | {"model": json.dumps(model)})
    with pytest.raises(hk.ModelFileError):
        hk.load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    "formula",
    [
        lambda z: z if z.real > 0 else 0,
        lambda z: z if z else 0,
        lambda z: z * (z == 0),
        lambda z: max(abs(z), 1),
        lambda z: np.where(z, z, 0),
        lambda z: np.sin(z),
        lambda z: np.angle(z),
        lambda z: np.clip(z, 0, 1),
        lambda z: z**1.5,
        lambda z: 2**z,
        lambda z: z[0],
        lambda z: z.mean(),
        lambda z: z * np.ones(3),
        lambda z: float(z),
        lambda z: None,
        lambda z: "z",
        torch.sigmoid,
    ],
)
def test_what_cannot_be_traced_lists_the_vocabulary(formula):
    with pytest.raises(TypeError, match=r"whole powers.*np\.maximum.*hk\.partitioned"):
        hk.activation(formula)


@pytest.mark.parametrize(
    "formula, algebra, message",
    [
        (np.log, "complex", "log of complex numbers"),
        (lambda z: np.maximum(z, 0), "complex", "no order"),
        (lambda z: z.imag, "quaternion", "no .imag"),
        (lambda z: 1j * z, "hyperbolic", "complex constant"),
        (lambda z: hk.activation("relu")(z), "complex", "relu of complex"),
        (lambda z: 1e60 * z, "real", "beyond the range of float32"),
        (lambda z: sum(z**k for k in range(10**9)), "real", "at most 256 steps"),
        (lambda z: z**5000, "real", "1024"),
    ],
)
def test_a_formula_without_a_meaning_is_refused(formula, algebra, message):
    with pytest.raises(ValueError, match=message):
        hk.Network.mlp(algebra, [1, 2, 2], formula)([1.0])


@pytest.mark.parametrize("name", ["gate", "rational", "cardioid", "clipped"])
def test_it_is_trained_and_swept_with_proofs(simd, rng, name):
    z = numbers(rng, "complex", (600, 1))
    y = (z[:, 0] ** 2).real > 0.3
    net = hk.Network.mlp("complex", [1, 16, 2], FORMULAS[name], seed=0)
    net.fit(z, y, seed=0)
    assert np.mean(net.predict(z) == y) > 0.95
    proved, dense = (hk.sweep(net, (-3, 3, -3, 3), 1024, method=m) for m in ("auto", "dense"))
    assert proved.proved > 0.8 and np.array_equal(proved.labels, dense.labels)


def test_the_adapters_take_it(rng):
    formula, z = ANYWHERE["gate"], torch.tensor(numbers(rng, "complex", (7, 3)), requires_grad=True)
    module = hk.torch.Activation(formula)
    wanted = z * z.abs().sigmoid()
    torch.testing.assert_close(hk.torch.activation(z, formula), wanted)
    torch.testing.assert_close(
        torch.compile(module, backend="aot_eager", fullgraph=True)(z), wanted
    )
    assert torch.autograd.gradcheck(module, z, check_forward_ad=True)
    net = hk.Network.from_torch(torch.nn.Sequential(hk.torch.Linear(3, 3), module))
    assert net.layers[0].activation == hk.activation(formula)

    x = rng.standard_normal((300, 2))
    model = hk.sklearn.HypercomplexClassifier((8,), activation=formula, random_state=0)
    assert model.fit(x, x[:, 0] > x[:, 1]).score(x, x[:, 0] > x[:, 1]) > 0.95
