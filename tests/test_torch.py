import json

import numpy as np
import pytest
import torch
from support import assert_close, numbers, run_python
from torch import nn

import hyperkernels as hk
import hyperkernels.torch as hkt
from hyperkernels.torch import operators

ALGEBRAS = [
    "real",
    "complex",
    "hyperbolic",
    "dual",
    "octonion",
    hk.Algebra(np.arange(8).reshape(2, 2, 2)),
]


def tensor(z):
    return torch.tensor(z.parts if isinstance(z, hk.HyperArray) else z, requires_grad=True)


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=str)
def test_values_and_gradcheck(rng, algebra):
    x, w, b = (numbers(rng, algebra, shape) for shape in [(2, 3, 4), (5, 4), (5,)])
    shifts = tensor(-rng.random(5))

    def layer(x, w, b, shifts):
        return hkt.activation(hkt.linear(x, w, b, algebra), "modrelu", algebra, b=shifts)

    dense = hk.Dense(w, b, "modrelu")
    dense.activation_bias = shifts.detach()
    inputs = (*map(tensor, (x, w, b)), shifts)
    assert_close(layer(*inputs).detach().numpy(), tensor(dense(x)).detach().numpy())
    assert torch.autograd.gradcheck(layer, inputs, fast_mode=True)
    for name in hk.activations(algebra):
        assert torch.autograd.gradcheck(
            hkt.Activation(name, algebra), tensor(x[0] * 0.5), fast_mode=True
        )


def test_opcheck():
    z, w, b = (torch.randn(shape, requires_grad=True) for shape in [(3, 4, 2), (5, 4, 2), (4,)])
    for operator, arguments in [
        (operators.activation, (z.transpose(0, 1), None, json.dumps({"name": "tanh"}), "complex")),
        (operators.activation, (z, b, json.dumps({"name": "modrelu"}), "dual")),
        (operators.linear, (z, w, None, "hyperbolic")),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_strided_and_lazily_conjugated_tensors():
    z, f = torch.randn(6, 6, dtype=torch.cfloat), hkt.Activation("cos_selu")
    for view in (z.T, z[::2], z.conj(), z.mH, z[:0], z[0, 0], z.conj().imag):
        clean = view.resolve_conj().resolve_neg().contiguous()
        assert torch.equal(f(view), f(clean))
    assert torch.allclose(hkt.linear(z.conj(), z.mH), z.conj() @ z.conj(), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_compiled_after_a_complex_convolution():
    shift = nn.Parameter(torch.full((3, 1, 1), -0.1))
    layers = [
        nn.Conv2d(2, 3, 3, dtype=torch.cfloat),
        hkt.Activation("modrelu", b=shift),
        hkt.Linear(4, 2),
    ]
    model, x = nn.Sequential(*layers), torch.randn(2, 2, 6, 6, dtype=torch.cfloat)

    def loss(x):
        return hkt.activation(model(x), "exp_lrelu", alpha=0.2).abs().sum()

    results = [
        torch.autograd.grad(f(x), model.parameters())
        for f in (loss, torch.compile(loss, fullgraph=True))
    ]
    torch.testing.assert_close(*results)


def test_clear_errors():
    with pytest.raises(ValueError, match="CPU, got a tensor on meta"):
        hkt.activation(torch.ones(2, device="meta"), "tanh")
    with pytest.raises(ValueError, match="4 components"):
        hkt.activation(torch.ones(2, 3), "tanh", "quaternion")
    x = torch.ones(2, requires_grad=True)
    (slope,) = torch.autograd.grad(hkt.activation(x, "tanh", "real").sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        slope.sum().backward()


@pytest.mark.parametrize(
    "algebra, modules",
    [
        (
            "real",
            lambda: [
                nn.Linear(2, 5),
                nn.GELU(),
                nn.Dropout(),
                nn.Sequential(nn.Linear(5, 4), nn.ELU(), nn.Tanh()),
            ],
        ),
        (
            "complex",
            lambda: [
                nn.Linear(1, 5, dtype=torch.cfloat),
                nn.Sigmoid(),
                hkt.Linear(5, 4, bias=False),
                hkt.Activation("modrelu", b=nn.Parameter(-torch.rand(4) / 9)),
            ],
        ),
        (
            "hyperbolic",
            lambda: [
                hkt.Linear(1, 5, "hyperbolic"),
                nn.LeakyReLU(0.3),
                hkt.Linear(5, 4, "hyperbolic"),
                hkt.Activation("tanh", "hyperbolic"),
            ],
        ),
    ],
)
def test_from_torch_and_sweeps(rng, algebra, modules):
    torch.manual_seed(0)
    model = nn.Sequential(*modules()).eval()
    net = hk.Network.from_torch(model)
    x = numbers(rng, algebra, (9, net.layers[0].inputs), np.float32)
    assert_close(net(x), model(tensor(x)).detach().numpy(), np.float32)
    proved = hk.sweep(model, (-1, 1, -1, 1), 512)
    model.append(nn.Threshold(-9, 0) if algebra != "complex" else nn.Unflatten(1, (-1,)))
    with pytest.raises(TypeError, match="Threshold|Unflatten"):
        hk.Network.from_torch(model)
    assert (
        proved.proved > 0.8 and hk.sweep(model.train(), proved.plane, 512).agreement(proved) > 0.999
    )
    assert model.training


def test_two_ddp_processes_end_with_the_weights_of_one(tmp_path):
    script = tmp_path / "ddp.py"
    script.write_text(f"""
import torch, torch.distributed as dist, hyperkernels.torch as hkt

def train(rank=None):
    torch.manual_seed(0)
    layers = [hkt.Conv1d(3, 4, 2), hkt.BatchNorm(4).eval(), hkt.Activation("cos_selu")]
    model = torch.nn.Sequential(*layers, hkt.MaxPool(2), hkt.AvgPool(), hkt.Linear(4, 1))
    x, wrapped = torch.randn(16, 3, 5, dtype=torch.cfloat), model
    if rank is not None:
        dist.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
        x, wrapped = x[rank::2], torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(5):
        optimizer.zero_grad()
        wrapped(x).abs().square().mean().backward()
        optimizer.step()
    torch.save(model.state_dict(), f"{tmp_path}/{{rank}}.pt")
    if rank is not None:
        dist.barrier()
        dist.destroy_process_group()

if __name__ == "__main__":
    train()
    torch.multiprocessing.spawn(train, nprocs=2)
""")
    run_python(
        f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')",
        GLOO_SOCKET_IFNAME="lo",
    )
    for rank in (0, 1):
        torch.testing.assert_close(
            torch.load(tmp_path / f"{rank}.pt"), torch.load(tmp_path / "None.pt")
        )


@pytest.mark.filterwarnings("ignore:Casting complex", "ignore:Complex modules")
def test_changing_the_dtype_loses_nothing():
    shifts = nn.Parameter(-torch.rand(3) / 9)
    model = nn.Sequential(hkt.Linear(2, 3), hkt.Activation("modrelu", b=shifts))
    x = torch.randn(5, 2, dtype=torch.cfloat)
    before = model(x)
    for convert in (model.to, model.type):
        with pytest.raises(TypeError, match="imaginary parts"):
            convert(torch.float64)
    assert torch.equal(model(x), before)
    torch.testing.assert_close(model.to(torch.complex128)(x).cfloat(), before)
    assert (model[0].weight.dtype, model[1].b.dtype) == (torch.complex128, torch.float64)
    assert hkt.Linear(2, 3, "dual").to(torch.float64).weight.dtype == torch.float64


def test_modrelus_b_goes_along_the_axis_that_was_meant():
    z, b = torch.randn(2, 3, 3, 3, dtype=torch.cfloat), -torch.rand(3)
    for numbers_, shifts in [
        (z, b.view(3, 1, 1)),
        (z, b.view(1, 1, 1, 3)),
        (z[:, :2], b),
        (z[0, 0], b),
    ]:
        wanted = (numbers_.abs() + shifts).relu() * numbers_.sgn()
        torch.testing.assert_close(hkt.activation(numbers_, "modrelu", b=shifts), wanted)
    for images in (z, z[..., :2], z[:, :, 0]):
        with pytest.raises(ValueError, match=r"shape \(3, 1(, 1)?\) for one per channel"):
            hkt.activation(images, "modrelu", b=b)
    for shifts, message in [(b[:2], "must broadcast"), (b * 1j, "must be real")]:
        with pytest.raises(ValueError, match=message):
            hkt.activation(z[0, 0], "modrelu", b=shifts)


def replaced_forward():
    layer = nn.Linear(2, 3)
    layer.forward = lambda x: -nn.functional.linear(x, layer.weight, layer.bias)
    return [layer]


@pytest.mark.parametrize(
    "algebra, modules, converts",
    [
        ("quaternion", lambda: [hkt.Linear(2, 4, "quaternion"), nn.Linear(4, 4)], False),
        ("dual", lambda: [hkt.Linear(2, 4, "dual"), hkt.Linear(4, 3, "hyperbolic")], False),
        ("real", lambda: [nn.Linear(2, 4), nn.Softplus(), hkt.Linear(4, 3)], False),
        ("real", lambda: [nn.Linear(2, 4), nn.ReLU(), nn.Sigmoid(), hkt.Linear(4, 3)], True),
        ("real", replaced_forward, False),
        (
            "complex",
            lambda: [hkt.Linear(2, 3), hkt.Activation("modrelu", b=-torch.rand(1, 3))],
            True,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Complex modules")
def test_from_torch_is_equal_or_refuses_and_the_sweep_is_right(rng, algebra, modules, converts):
    torch.manual_seed(1)
    model = nn.Sequential(*modules()).double()
    for layer in model:
        if isinstance(layer, hkt.Linear) and layer.weight.is_complex():
            layer.to(torch.complex128)
    plane = hk.Plane(*numbers(rng, algebra, (3, 2)), (-3, 3, -3, 3))
    points = plane.points(30).reshape(900, 2)
    outputs = model(tensor(points)).detach().numpy()
    if converts:
        assert_close(hk.Network.from_torch(model)(points), outputs)
    else:
        with pytest.raises(TypeError, match="cannot convert"):
            hk.Network.from_torch(model)
    wanted = outputs.real.reshape(900, outputs.shape[1], -1)[..., 0].argmax(axis=1)
    assert np.array_equal(hk.sweep(model, plane, 30).labels.ravel(), wanted)


def test_a_layers_trained_modrelu_is_a_module_too():
    layer = hk.Dense(np.eye(2) + 0j, 0, "modrelu")
    layer.activation_bias = [-1, -3]
    z = torch.full((1, 2), 2j, requires_grad=True)
    out = hkt.Activation(layer.activation)(z)
    out.imag.sum().backward()
    assert out.tolist() == z.grad.tolist() == [[1j, 0]]


def test_a_converted_sigmoid_output_is_parted_at_a_half():
    model = torch.nn.Sequential(torch.nn.Linear(2, 1, bias=False), torch.nn.Sigmoid())
    model[0].weight.data = torch.tensor([[1.0, 0]])
    assert hk.sweep(model, (-1, 1, -1, 1), (1, 4)).labels.tolist() == [[0, 0, 1, 1]]
