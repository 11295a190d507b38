"""Derivatives and mapping by `torch.func`, against the same layers in PyTorch's own operations."""

import numpy as np
import pytest
import torch
from support import table
from torch import func, nn
from torch.autograd import forward_ad
from torch.testing import assert_close

import hyperkernels as hk
import hyperkernels.torch as hkt

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def layer_pair(algebra):
    """Ours, the reference, and arguments for both. All numbers have their components last."""
    products = torch.tensor(table(algebra))
    dim = len(products)

    def ours(x, w, bias, b):
        if algebra == "complex":
            x, w, bias = (torch.complex(*t.unbind(-1)) for t in (x, w, bias))
        elif algebra == "real":
            x, w, bias = (t[..., 0] for t in (x, w, bias))
        z = hkt.activation(hkt.linear(x, w, bias, algebra), "modrelu", algebra, b=b)
        return torch.view_as_real(z) if z.is_complex() else z.reshape(2, 4, dim)

    def reference(x, w, bias, b):
        z = torch.einsum("oki,nkj,ijc->noc", w, x, products) + bias
        length = z.norm(dim=-1, keepdim=True)
        return (length + b[:, None]).relu() * z / length

    shapes = [(2, 3, dim), (4, 3, dim), (4, dim), (4,)]
    return ours, reference, tuple(torch.randn(shape, dtype=torch.float64) for shape in shapes)


@pytest.mark.parametrize("algebra", ["real", "complex", "dual", "quaternion"])
def test_transforms(algebra):
    ours, reference, given = layer_pair(algebra)
    tangents, every = tuple(map(torch.randn_like, given)), (0, 1, 2, 3)
    assert_close(func.jvp(ours, given, tangents), func.jvp(reference, given, tangents))
    jacobians = func.jacrev(reference, every)(*given)
    assert_close(func.jacrev(ours, every)(*given), jacobians)
    assert_close(func.jacfwd(ours, every)(*given), jacobians)
    for k in every:
        assert_close(func.jacfwd(ours, k)(*given), jacobians[k])
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(given[k], tangents[k])
            tangent = forward_ad.unpack_dual(ours(*given[:k], dual, *given[k + 1 :])).tangent
        assert_close(tangent, torch.tensordot(jacobians[k], tangents[k], tangents[k].ndim))
        stacked = (*given[:k], torch.stack([given[k], tangents[k]], 1), *given[k + 1 :])
        axes = tuple(1 if j == k else None for j in every)
        for wrap in (lambda f: f, lambda f: func.grad(lambda *a: f(*a).square().sum(), every)):
            assert_close(*(func.vmap(wrap(f), axes)(*stacked) for f in (ours, reference)))


@pytest.mark.parametrize("algebra", ["complex", "hyperbolic", "quaternion"])
def test_every_activations_tangent(algebra):
    shape = (3,) if algebra == "complex" else (3, hk.algebra(algebra).dim)
    dtype = torch.complex128 if algebra == "complex" else torch.float64
    z, direction = torch.randn(2, *shape, dtype=dtype) / 2
    for name in hk.activations(algebra):
        f = hkt.Activation(name, algebra)
        difference = (f(z + 1e-6 * direction) - f(z - 1e-6 * direction)) / 2e-6
        assert_close(func.jvp(f, (z,), (direction,))[1], difference, atol=1e-6, rtol=1e-6)


def test_captured_graphs_keep_their_tangents():
    model = nn.Sequential(hkt.Linear(2, 3, "dual"), hkt.Activation("tanh", "dual"))
    x, direction = torch.randn(2, 5, 2, 2)
    wanted = torch.tensordot(torch.autograd.functional.jacobian(model, x), direction, 3)

    def tangent(f):
        return func.jvp(f, (x,), (direction,))[1]

    assert_close(tangent(torch.export.export(model, (x,)).module()), wanted)
    assert_close(tangent(torch.jit.trace(model, x)), wanted)
    assert_close(torch.compile(tangent, backend="aot_eager", fullgraph=True)(model), wanted)


@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_second_derivatives_are_refused_and_never_zero(outer, inner):
    for f in (hkt.Activation("tanh", "real"), lambda x: hkt.linear(x, x[None], None, "real")):
        with pytest.raises(NotImplementedError, match="second derivative"):
            outer(inner(f))(torch.ones(2))


@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
def test_outputs_may_change_in_place(algebra):
    x = hkt.Linear(3, 5, algebra).weight
    for module in (hkt.Linear(3, 3, algebra), hkt.Activation("tanh", algebra)):
        out, plain = module(x), module(x) + x
        out += x
        if algebra != "complex":
            out, plain = nn.ReLU(inplace=True)(out), plain.relu()
        wrt = [x, *module.parameters()]
        assert_close(*(torch.autograd.grad(y.abs().sum(), wrt) for y in (out, plain)))


@pytest.mark.parametrize(
    "kind, fullgraph", [(float, True), (int, True), (float, False), (np.float64, False)]
)
def test_compiled_code_follows_a_changing_parameter(kind, fullgraph):
    def leak(x, alpha):
        return hkt.activation(x, "lrelu", "real", alpha=alpha)

    compiled = torch.compile(leak, backend="aot_eager", fullgraph=fullgraph)
    assert [compiled(-torch.ones(1), kind(k)).item() for k in (2, 3, 4)] == [-2, -3, -4]


def test_compiled_code_follows_a_modules_function():
    module = hkt.Activation("relu", "real")
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    for alpha in (2, 3):
        module.function = hk.activation("lrelu", alpha=alpha)
        assert compiled(-torch.ones(1)).item() == -alpha


@pytest.mark.parametrize("alpha", [nn.Parameter(torch.tensor(0.5)), torch.tensor(0.5)])
def test_only_modrelus_b_may_be_a_tensor(alpha):
    def leak(x):
        return hkt.activation(x, "lrelu", "real", alpha=alpha)

    calls = (
        leak,
        torch.compile(leak, backend="eager"),
        lambda _: hkt.Activation("exp_lrelu", alpha=alpha),
    )
    for call in calls:
        with pytest.raises(TypeError, match="alpha must be a number, got a tensor"):
            call(torch.ones(1))
