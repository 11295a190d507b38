"""The modules with positions, against PyTorch's real operations; and conversions both ways."""

import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from designs import DESIGNS, Reference, build
from support import numbers
from threadpoolctl import threadpool_limits
from torch import func, nn
from torch.testing import assert_close

import hyperkernels as hk
import hyperkernels.torch as hkt
from hyperkernels.torch import operators

pytestmark = pytest.mark.filterwarnings("ignore")
ALGEBRAS = ["real", "complex", "hyperbolic", "dual", "quaternion"]
LAYERS = {
    "signal": (lambda: hk.Conv(4, kernel=3, padding="causal", dilation=2, fill=0.5), (2, 7)),
    "image": (lambda: hk.Conv(4, False, kernel=(2, 3), stride=2, groups=2), (2, 4, 5)),
    "winograd": (lambda: hk.Conv(6, kernel=3), (6, 4, 4)),
    "units": (hk.BatchNorm, (3,)),
    "channels": (hk.BatchNorm, (2, 3, 2)),
    "positions": (hk.BatchNorm, (2, 23, 25)),
    "mean": (lambda: hk.AvgPool(2, 1), (2, 3, 4)),
    "all": (hk.AvgPool, (2, 5)),
    "longest": (lambda: hk.MaxPool(2), (2, 5)),
}


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def tensor(parts, algebra):
    if algebra == "complex":
        return torch.complex(*parts.unbind(-1))
    return parts[..., 0] if algebra == "real" else parts


def parts(z, algebra):
    return torch.view_as_real(z) if z.is_complex() else z[..., None] if algebra == "real" else z


def lone(name, algebra, rng):
    make, shape = LAYERS[name]
    net = hk.Network([make()], algebra=algebra, inputs=shape, dtype=float, seed=0)
    for layer in net.layers:
        if isinstance(layer, hk.BatchNorm):
            layer.weight, root = rng.standard_normal((2, *layer.weight.shape))
            layer.running_covariance = root @ root.swapaxes(1, 2)
            layer.bias, layer.running_mean = numbers(rng, algebra, (2, shape[0]))
    return net, torch.randn(19, *shape, net.algebra.dim, dtype=torch.float64)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("algebra", ALGEBRAS)
@pytest.mark.parametrize("training", [False, True])
def test_values_and_gradients(simd, rng, name, algebra, training):
    net, x = lone(name, algebra, rng)
    module, reference = net.to_torch().train(training), Reference(net, training)
    found, wanted = parts(module(tensor(x.requires_grad_(), algebra)), algebra), reference(x)
    assert_close(found, wanted)
    held = [p for own in reference.parameters.values() for p in own.values()]
    seed = torch.randn_like(found)
    ours = torch.autograd.grad(found, [x, *module.parameters()], seed)
    for a, b in zip(ours, torch.autograd.grad(wanted, [x, *held], seed), strict=True):
        assert_close((torch.view_as_real(a) if a.is_complex() else a).ravel(), b.ravel())


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
@pytest.mark.parametrize("training", [False, True])
def test_gradcheck_and_transforms(rng, name, algebra, training):
    net, x = lone(name, algebra, rng)
    module, x = net.to_torch().train(training), tensor(x[:6], algebra)
    names, given = [k for k, _ in module.named_parameters()], (x, *module.parameters())

    def f(x, *held):
        state = {k: b.clone() for k, b in module.named_buffers()}
        return func.functional_call(module, state | dict(zip(names, held, strict=True)), x)

    inputs = [each.detach().requires_grad_() for each in given]
    assert torch.autograd.gradcheck(f, inputs, fast_mode=True, check_forward_ad=True)
    if not (
        training and name in ("units", "channels", "positions")
    ):  # vmap cannot move running statistics
        slope = func.grad(lambda x, held: f(x[None], *held).abs().square().sum(), (0, 1))
        each = func.vmap(slope, (0, None))(x, given[1:])
        assert_close((each[0][2], tuple(g[2] for g in each[1])), slope(x[2], given[1:]))


def test_opcheck():
    x = torch.randn(3, 2, 5, 2, requires_grad=True)
    conv, norm = hkt.Conv1d(2, 4, 3, algebra="dual"), hkt.BatchNorm(2, "dual")
    statistics = operators.moments(x.detach(), norm._layers[1], 2)
    for operator, arguments in [
        (operators.layer, (x, conv.weight, conv.bias, None, None, conv._layer, 2)),
        (operators.layer, (x, norm.weight, norm.bias, *statistics, norm._layers[1], 2)),
        (operators.layer, (x, None, None, None, None, hkt.MaxPool(2, None, "dual")._layer, 2)),
        (operators.moments, (x.detach(), norm._layers[1], 2)),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("mode", ["zeros", "reflect", "circular"])
@pytest.mark.parametrize("settings", [(3,), ((2, 3), 2, (1, 2), 1, 2, False), (2, 1, "same", 3)])
def test_a_convolution_takes_pytorchs_arguments_and_state(mode, settings):
    theirs = nn.Conv2d(2, 4, *settings, padding_mode=mode, dtype=torch.cfloat)
    ours = hkt.Conv2d(2, 4, *settings, padding_mode=mode)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(3, 2, 6, 7, dtype=torch.cfloat)
    for given in (x, x[0], x.conj(), x.mT):
        assert_close(ours(given), theirs(given))
    assert ours(x[:0]).sum().backward(torch.tensor(1j)) is None and not ours.weight.grad.any()


def test_real_statistics_move_as_pytorchs_do():
    ours, theirs = hkt.BatchNorm(3, "real"), nn.BatchNorm1d(3)
    for x in 5 + 3 * torch.randn(4, 9, 3, 2):
        assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)
    assert_close(ours.running_mean, theirs.running_mean)
    assert_close(ours.running_covariance.ravel(), theirs.running_var)


def test_dropout_takes_whole_numbers():
    y = hkt.Dropout(0.25, "quaternion")(torch.ones(4000, 4))
    assert (y == y[:, :1]).all() and abs(y.mean() - 1) < 0.05 and y.max() == pytest.approx(4 / 3)


def whole_model():
    layers = [hkt.Conv2d(1, 3, 3), hkt.BatchNorm(3), hkt.Activation("cardioid"), hkt.MaxPool(2)]
    return nn.Sequential(*layers, hkt.Dropout(0), hkt.AvgPool(), hkt.Linear(3, 2))


def test_compiled_exported_saved_and_widened():
    model, other, file = whole_model(), whole_model(), io.BytesIO()
    torch.save(model.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    compiled = torch.compile(other, fullgraph=True, backend="aot_eager")
    for count in (5, 7):
        x = torch.randn(count, 1, 6, 6, dtype=torch.cfloat)
        found = [torch.autograd.grad(m(x).abs().sum(), m.parameters()) for m in (model, compiled)]
        assert_close(*found)
    assert_close(model.state_dict(), other.state_dict())
    assert_close(torch.export.export(model.eval(), (x,)).module()(x), model(x))
    assert other.eval().to(torch.cdouble)[1].weight.dtype == torch.float64
    assert_close(other(x), model(x).cdouble(), atol=1e-5, rtol=1e-5)


def test_threads_change_no_bit():
    model, x = whole_model(), torch.randn(150, 1, 20, 20, dtype=torch.cfloat)
    both = torch.autograd.grad(model(x).real.sum(), model.parameters())
    with threadpool_limits(1, "openmp"):
        alone = torch.autograd.grad(model(x).real.sum(), model.parameters())
    assert all(map(torch.equal, both[:4], alone[:4]))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_each_layer_goes_there_and_back(rng, design, algebra):
    net = build(design, algebra, "float64")
    x = numbers(rng, algebra, (40, *net.inputs))
    net.fit(x * 30 + 7, np.arange(40) % 3, epochs=2)  # so that it has units, fills and statistics
    module = net.to_torch()
    found = parts(module(tensor(torch.tensor(hk.parts(x)), algebra)), algebra)
    assert_close(found, torch.tensor(hk.parts(net(x))))
    back = hk.Network.from_torch(module, inputs=net.inputs)
    np.testing.assert_array_equal(hk.parts(back(x)), hk.parts(net(x)))
    assert back.parameter_count == net.parameter_count


class Forward(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.norm, self.last = function, nn.BatchNorm2d(2), nn.Linear(2, 3)
        self.first, self.second = nn.Conv2d(2, 2, 3, padding=1), nn.Conv2d(2, 2, 1, bias=False)
        self.wide = nn.Linear(16, 3)
        self.norm(3 * torch.randn(9, 2, 4, 4) + 1)

    def forward(self, x):
        return self.function(self, x)


def residual(m, x):
    y = m.second(F.relu(m.norm(m.first(x)), inplace=True))
    y += x
    return m.last(torch.flatten(F.adaptive_avg_pool2d(y.relu_(), 1), 1))


def inception(m, x):
    y = m.first(x)
    y = F.max_pool2d(torch.cat([y.tanh(), y * m.second(y.tanh()).sigmoid()], 1), 2)
    return m.wide(F.dropout(y.view(y.size(0), -1), 0.5, m.training))


def crossing(m, x):
    a = m.first(x)
    b = m.second(a) - x
    return m.last((F.elu(b + a) * 0.5 + m.norm(b)).mean((2, 3)))


def asking(m, x):
    return m.last((1 - m.first(x) ** 2 if isinstance(x, torch.Tensor) else m.first(x)).mean((2, 3)))


def hiding(m, x):
    try:
        return m.first(x).sin()
    except Exception:
        return m.first(x)


def stale_view(m, x):
    y = m.first(x)
    flat = y.flatten(1)
    y.relu_()
    return flat


@pytest.mark.parametrize("function", [residual, inception, crossing, asking])
@pytest.mark.parametrize("traced", [False, True])
def test_an_ordinary_network_is_converted_and_proved(function, traced):
    model, x = Forward(function).double(), torch.randn(5, 2, 4, 4, dtype=torch.float64)
    model = torch.fx.symbolic_trace(model.eval()) if traced else model
    net = hk.Network.from_torch(model)
    assert model.training != traced
    assert_close(torch.tensor(net(x.numpy())), model.eval()(x))
    plane = hk.Plane.through(*x[:3].numpy())
    proved = hk.sweep(model, plane, 200)
    called = hk.sweep(lambda z: model(torch.tensor(z)).detach().numpy(), plane, 200)
    assert proved.proved > 0.5 and proved.agreement(called) == 1


@pytest.mark.parametrize(
    "function, named",
    [
        (lambda m, x: F.log_softmax(residual(m, x), 1), "Forward: .*log_softmax"),
        (lambda m, x: F.max_pool2d(x, 3, padding=1), "padding"),
        (lambda m, x: m.last(m.first(x)), "Linear.*axes"),
        (lambda m, x: x if x.mean() > 0 else -x, "mean"),
        (lambda m, x: F.dropout(m.first(x)), "evaluation mode too"),
        (lambda m, x: m.first(x).view(-1, 16), "mixes samples"),
        (lambda m, x: m.first(x) * torch.ones(2, 1, 1), "tensor"),
        (lambda m, x: m.first(x) / x.shape[0], "real number"),
        (hiding, "sin"),
        (lambda m, x: m.first(x)[:, 0], "getitem"),
        (stale_view, "in place"),
    ],
)
def test_what_has_no_equal_is_refused_by_name(function, named):
    with pytest.raises(TypeError, match=named):
        hk.Network.from_torch(Forward(function), inputs=(2, 4, 4))
