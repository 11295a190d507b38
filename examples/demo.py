"""The decision regions of a complex network, of a hyperbolic neuron and of a digit classifier."""

import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import hyperkernels as hk

rng = np.random.default_rng(0)
arm, radius = rng.integers(3, size=900), rng.uniform(0.1, 1.9, 900)
z = radius * np.exp(1j * (2.5 * radius + 2 * np.pi / 3 * arm + 0.15 * rng.standard_normal(900)))
spirals = hk.Network.mlp("complex", [1, 32, 32, 3], "exp_lrelu", seed=0)
spirals.fit(z, arm, seed=0)

pixels, digits = load_digits(return_X_y=True)
mlp = MLPClassifier((64, 32), random_state=0).fit(pixels, digits)
net = hk.Network.from_sklearn(mlp)
plane = hk.Plane.through(pixels[3], pixels[5], pixels[8])

for method in ("dense", "auto"):
    start = time.perf_counter()
    regions = hk.sweep(net, plane, 2048, method=method)
    seconds = time.perf_counter() - start
    print(f"2048 × 2048, {method}: {seconds * 1e3:.0f} ms, {regions.proved:.1%} of pixels proved")
print("instruction set: {simd}, {threads} threads".format(**hk.build_info()))

rows, columns = np.random.default_rng(0).integers(2048, size=(2, 100_000))
theirs = mlp.predict(plane.at(regions.x[columns], regions.y[rows]))
agreement = np.mean(regions.classes[regions.labels[rows, columns]] == theirs)
print(f"agreement with scikit-learn's predict on 100,000 random pixels: {agreement:.3%}")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
hk.sweep(spirals, (-2, 2, -2, 2), 2048).plot(left, samples=z, labels=arm, curves=True)
left.set(title="A complex network on three spirals", xlabel="Re z", ylabel="Im z")
regions.plot(right, samples=pixels[:300], labels=digits[:300], curves=True)
right.set_title("MLPClassifier, through a 3, a 5 and an 8")

neuron = hk.Neuron(hk.hyperbolic(1, 2.4), classes=["0", "1", "u", "1 + u"])
corners = hk.hyperbolic([1, -1, -1, 1], [1, 1, -1, -1])
hk.sweep(neuron, (-2, 2, -2, 2)).plot(
    middle, samples=corners, labels=neuron.classify(corners), curves=True, normals=True, angle=True
)
middle.set_title("A hyperbolic neuron with weight 1 + 2.4u")
figure.savefig("demo.png", dpi=110)
print("saved demo.png")
