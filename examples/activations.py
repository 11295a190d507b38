"""Nitta & Buchholz's and Lee & Park's activations, each learning three spirals."""

import matplotlib.pyplot as plt
import numpy as np

import hyperkernels as hk

rng = np.random.default_rng(0)
labels, radius = rng.integers(3, size=2000), rng.uniform(0.1, 1.9, 2000)
turn = 2.5 * radius + 2 * np.pi / 3 * labels + 0.2 * rng.standard_normal(2000)
points = hk.parts(radius * np.exp(1j * turn))

contenders = [("hyperbolic", "split_sigmoid"), ("hyperbolic", "sigmoid"), ("complex", "sigmoid")]
contenders += [("complex", name) for name in ("CLReLU", "cLReLU", "aLReLU", "cSELU", "HLReLU")]
figure, axes = plt.subplots(2, 4, figsize=(13, 7), layout="constrained")
for ax, (algebra, name) in zip(axes.flat, contenders, strict=True):
    x = hk.array(points, algebra)
    net = hk.Network.mlp(algebra, [1, 24, 24, 3], name, seed=0)
    net.fit(x[:1500], labels[:1500], seed=0)
    accuracy = np.mean(net.classify(x[1500:]) == labels[1500:])
    regions = hk.sweep(net, (-2, 2, -2, 2))
    regions.plot(ax, samples=x[1500:], labels=labels[1500:], legend=ax is axes[0, -1])
    ax.set_title(f"{algebra} {name}\n{accuracy:.1%} held out")
    print(f"{algebra} {name}: {accuracy:.1%} held out")
figure.savefig("activations.png", dpi=100)
