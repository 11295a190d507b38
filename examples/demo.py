"""A digit classifier's decision regions, beside a hyperbolic neuron's."""

import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import hyperkernels as hk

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

figure, (left, right) = plt.subplots(1, 2, figsize=(11.5, 4.6), layout="constrained")
regions.plot(left, samples=pixels[:300], labels=digits[:300], curves=True)
left.set_title("MLPClassifier on the plane through a 3, a 5 and an 8")

neuron = hk.Neuron(hk.hyperbolic(1, 2.4), classes=["0", "1", "u", "1 + u"])
corners = hk.hyperbolic([1, -1, -1, 1], [1, 1, -1, -1])
hk.sweep(neuron, (-2, 2, -2, 2)).plot(
    right, samples=corners, labels=neuron.classify(corners), curves=True, normals=True, angle=True
)
right.set_title("A hyperbolic neuron with weight 1 + 2.4u")
figure.savefig("demo.png", dpi=110)
print("saved demo.png")
