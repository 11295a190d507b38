"""The figures and tables of Nitta & Buchholz's paper, redrawn."""

import matplotlib.pyplot as plt
import numpy as np

import hyperkernels as hk

SQUARE, XOR = (-2, 2, -2, 2), [0, 1, 1, 0]
corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
figure, axes = plt.subplots(2, 4, figsize=(17, 7.6), layout="constrained")

for title, algebra, weight, labels, ax in [
    ("XOR, complex weight i", "complex", [0, 1], [1, 0, 0, 1], axes[1, 0]),
    ("XOR, hyperbolic weight -u", "hyperbolic", [0, -1], XOR, axes[1, 1]),
    ("Four classes, weight 1 + 2.4u", "hyperbolic", [1, 2.4], ["0", "1", "u", "1 + u"], axes[1, 2]),
]:
    x = hk.array(corners, algebra)
    neuron = hk.Neuron(hk.array(weight, algebra), readout=hk.Quadrant(classes=labels))
    print(f"\n{title}\n  input     output  class")
    for row in zip(corners, hk.parts(neuron(x))[:, 0].astype(int), neuron.classify(x), strict=True):
        print("  {!s:9} {!s:7} {}".format(*row))
    marks = {"curves": True, "normals": True, "angle": True}
    hk.sweep(neuron, SQUARE).plot(ax, samples=x, labels=neuron.classify(x), **marks)
    ax.set_title(title)

for z in hk.hyperbolic([1, 0, -1, 0], [0, 1, 0, -1]):
    orbit = hk.rotate(z, np.linspace(-1.4, 1.4, 100))
    axes[0, 0].plot(*orbit.parts.T)
axes[0, 0].plot([[-2, -2], [2, 2]], [[-2, 2], [2, -2]], "k:")
axes[0, 0].set(title="Rotations of 1, u, -1, -u; zero divisors", aspect="equal")

unit = hk.Neuron(hk.hyperbolic(1, 0), activation="sigmoid")
for component, ax in enumerate(axes[0, 1:3]):
    hk.field(unit, (-6, 6, -6, 6), 300, "output").plot(ax, component=component)
    ax.set_title(f"Hyperbolic sigmoid, {('real', 'unipotent')[component]} part")

curved = hk.Neuron(hk.hyperbolic(1, 0.3), 0, "sigmoid", hk.Quadrant(levels=(0.6, 0.2)))
hk.sweep(curved, (-4, 4, -4, 4)).plot(axes[1, 3], normals=True, angle=True)
for curve in curved.level_curves(span=8):
    axes[1, 3].plot(*curve.T, "k--")
axes[1, 3].set_title("Sigmoid at levels 0.6, 0.2; closed forms dashed")

ratios = np.linspace(-4, 4, 161)
angles = [np.degrees(hk.boundary_angle(hk.Neuron(hk.hyperbolic(1, w)))) for w in ratios]
axes[0, 3].plot(ratios, angles)
axes[0, 3].set(title="Angle between normals, weight 1 + wu", xlabel="w", yticks=range(0, 181, 45))
figure.savefig("hyperbolic_neurons.png", dpi=85)
