import time
from functools import cache
from pathlib import Path

import numpy as np
import proof_peers
import pytest
from models import digits_network, name
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import hyperkernels as hk

IMAGES, LABELS = load_digits(return_X_y=True)
IMAGES = IMAGES / 16
SAMPLES = IMAGES[:64]
MOST_BOXES = 1_500_000  # where the baseline gives up
norms = pytest.mark.parametrize("norm", [2, np.inf])


@cache
def classifier(hidden):
    return MLPClassifier(hidden, random_state=0).fit(IMAGES, LABELS)


@norms
@pytest.mark.parametrize("hidden", [(64, 32), (100, 100), (50, 50, 50)], ids=name)
def test_real_relu_networks(compare, hidden, norm):
    model = classifier(hidden)
    layers = [(w.T, b) for w, b in zip(model.coefs_, model.intercepts_, strict=True)]

    def theirs():
        uppers = [proof_peers.deepfool_distance(layers, x, norm) for x in SAMPLES]
        pairs = zip(SAMPLES, uppers, strict=True)
        return [proof_peers.crown_radius(layers, x, norm, upper) for x, upper in pairs], uppers

    def ours():
        return hk.boundary_distance(model, SAMPLES, norm=norm)

    d, (lower, upper) = ours(), theirs()
    case = (
        f"{name(hidden)}, L{norm}: lower {np.median(d.lower / lower):.3f}, "
        f"upper {np.median(d.upper / upper):.3f} ({max(d.upper / upper):.5f})"
    )
    compare("distances", case, ours, {"CROWN and DeepFool": theirs})


@norms
@pytest.mark.parametrize("f", ["split_relu", "exp_lrelu", "modrelu", "convolutional"])
def test_complex_networks(note, f, norm):
    if f == "convolutional":
        net, x = digits_network("complex", 2, hk.AvgPool, "split_relu")
    else:
        net, x = hk.Network.mlp("complex", [32, 32, 32, 10], f, seed=0), IMAGES.view(complex)
        net.fit(x, LABELS, seed=0)
    start = time.perf_counter()
    d = hk.boundary_distance(net, x[:64], norm=norm)
    note(
        "brackets on complex networks",
        f"{f}, L{norm}: upper / lower {np.median(d.upper / d.lower):.2f}, "
        f"{(time.perf_counter() - start) / 64 * 1e3:.1f} ms a sample",
    )


def acas_cases(folder):
    data = np.load(Path(folder, "networks.npz"))
    for (k, case), occurs in np.ndenumerate(data["occurs"]):
        layers = [(data[f"weight{i}"][k], data[f"bias{i}"][k]) for i in range(7)]
        layers[-1] = tuple(a * a.dtype.type(data["signs"][case]) for a in layers[-1])
        yield f"{data['names'][k]}, property {case + 2}", layers, data["boxes"][case], occurs


def relu_network(layers):
    return hk.Network([*(hk.Dense(w, b, "relu") for w, b in layers[:-1]), hk.Dense(*layers[-1])])


def test_acas_xu(note, request):
    if request.config.getoption("--acas") is None:
        pytest.skip("needs --acas")
    ours, theirs = {}, {}
    for case, layers, box, occurs in acas_cases(request.config.getoption("--acas")):
        start = time.perf_counter()
        # Past the default 60 s, so that a slow machine gives the hardest case's time, not an error.
        assert (hk.find_class(relu_network(layers), 0, *box, seconds=600) is not None) == occurs
        ours[case], start = time.perf_counter() - start, time.perf_counter()
        if proof_peers.class_occurs(layers, 0, *box, MOST_BOXES) == occurs:
            theirs[case] = time.perf_counter() - start
        time.sleep(0.15)  # its threads stop spinning
    slowest, total = max(ours, key=ours.get), sum(map(ours.get, theirs))
    note("ACAS Xu", f"{len(ours)} right answers; the slowest is {slowest}: {ours[slowest]:.1f} s")
    note(
        "ACAS Xu",
        f"the {len(theirs)} that the baseline settles: {total:.2f} s against "
        f"{sum(theirs.values()):.1f} s, {sum(theirs.values()) / total:.1f} times as fast",
    )
