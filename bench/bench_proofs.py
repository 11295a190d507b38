import io
import tracemalloc

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import peers
import pytest
from models import SQUARE, digits_network, layers_of, name, network, normal, qam, spirals, trained

import hyperkernels as hk

TRAINED = [
    ("complex", spirals, (32, 32)),
    ("complex", qam, (48, 48, 48)),
    ("hyperbolic", spirals, (32, 32, 32)),
    ("hyperbolic", qam, (64, 64)),
]
# Half with Lee & Park's activations, and half with split ones.
MIXED = [
    ("complex", spirals, (32, 32), "exp_lrelu"),
    ("complex", qam, (48, 48, 48), "cos_selu"),
    ("complex", qam, (48, 40, 44), "cos_lrelu"),
    ("complex", spirals, (48, 40, 44), "split_relu"),
    ("hyperbolic", qam, (64, 64), "split_relu"),
    ("complex", qam, (32, 32), "split_tanh"),
]
CONVOLUTIONAL = [
    ("complex", 2, hk.AvgPool, "split_relu"),
    ("complex", 3, hk.AvgPool, "cardioid"),
    ("complex", 4, hk.AvgPool, "split_relu"),
    ("real", 3, hk.AvgPool, "relu"),
    ("complex", 2, hk.MaxPool, "split_relu"),
    ("real", 3, hk.MaxPool, "relu"),
]
models = pytest.mark.parametrize("model", TRAINED, ids=lambda m: f"{m[0]}-{m[1].__name__}")


def title(model):
    return f"{model[0]} {model[1].__name__} {name(model[2])}"


def against_dense(compare, group, case, net, n, plane=SQUARE, rounds=3):
    dense = {"our dense sweep": lambda: hk.sweep(net, plane, n, method="dense")}
    case = f"{case}, {hk.sweep(net, plane, n).proved:.1%} proved"
    compare(group, case, lambda: hk.sweep(net, plane, n), dense, rounds)


@pytest.mark.parametrize("model", MIXED, ids=title)
@pytest.mark.parametrize("n", [512, 1024, 4096])
def test_against_dense(compare, model, n):
    case, rounds = f"{model[3]} {title(model)}", 3 if n <= 1024 else 2
    against_dense(compare, f"proved sweep, {n}²", case, trained(*model), n, rounds=rounds)


@models
def test_against_peers(compare, model):
    net = trained(*model)
    theirs = peers.sweep(model[0], layers_of(net), 4096)
    del theirs["plain torch"]  # never the fastest in the dense races, and minutes at this size
    compare(
        "proved sweep and peers, 4096²",
        title(model),
        lambda: hk.sweep(net, SQUARE, 4096),
        theirs,
        1,
    )


def test_digits(compare):
    from sklearn.datasets import load_digits
    from sklearn.neural_network import MLPClassifier

    x, y = load_digits(return_X_y=True)
    net = hk.Network.from_sklearn(MLPClassifier((64, 32), random_state=0).fit(x, y))
    plane = hk.Plane.through(x[3], x[5], x[8])
    against_dense(compare, "proved sweep, digits demo", "real 64-64-32-10, 2048²", net, 2048, plane)


@pytest.mark.parametrize("model", CONVOLUTIONAL, ids=lambda m: f"{m[0]}-{m[1]}-{m[3]}")
def test_convolutions(compare, model):
    net, images = digits_network(*model)
    group = f"proved sweep with {model[2].__name__}, 1024²"
    plane = hk.Plane.through(*images[[3, 5, 8]])
    against_dense(compare, group, f"{model[0]}, {model[1]} × {model[3]}", net, 1024, plane, 1)


@pytest.mark.parametrize(
    "case", ["16²", "64²", "128²", "neuron 64²", "neuron 1024²", "chaos 1024²"]
)
def test_where_proofs_do_not_pay(compare, case):
    net = trained(*TRAINED[0])
    if case.startswith("neuron"):
        net = hk.Neuron(hk.hyperbolic(1, 2.4))
    elif case.startswith("chaos"):
        layers = peers.random_layers((1, 16, 16, 16, 4), np.random.default_rng(0))
        net = network("hyperbolic", [(60 * w, b) for w, b in layers])
        for layer in net.layers[:-1]:
            layer.activation = "split_tanh"
    against_dense(compare, "where proofs do not pay", case, net, int(case.split()[-1][:-1]))


def test_many_neurons(compare):
    weights, biases = normal(2, 10000, 2)
    x, y = np.meshgrid(*[np.linspace(-2, 2, 64, dtype=np.float32)] * 2)

    def quadrants(w, b, x, y):
        (v, u), (c, d) = w.T[..., None, None], b.T[..., None, None]
        return (v * x + u * y + c >= 0).astype(jnp.uint8) + 2 * (u * x + v * y + d >= 0).astype(
            jnp.uint8
        )

    def ours():
        w, b = hk.array(weights, "hyperbolic"), hk.array(biases, "hyperbolic")
        return hk.sweep_many(w, SQUARE, 64, bias=b)

    theirs = peers.jitted(quadrants, weights, biases, x, y)
    assert np.mean(ours().labels == theirs()) > 0.9999
    compare("sweep_many", "10,000 neurons, 64²", ours, {"tuned jax": theirs})


@pytest.mark.parametrize("job", ["areas", "components", "curves", "plot"])
def test_analysis(compare, job):
    net = trained(*TRAINED[3])
    r = hk.sweep(net, SQUARE, 4096)

    def ours():
        result = getattr(r, job)()
        if job == "plot":
            result.figure.savefig(io.BytesIO(), dpi=150)
            plt.close()

    ours()
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1] / r.labels.size
    tracemalloc.stop()
    dense = {"our dense sweep": lambda: hk.sweep(net, SQUARE, 4096, method="dense")}
    compare("analysis at 4096²", f"{job}, {peak:.1f} bytes a pixel", ours, dense, 1)
