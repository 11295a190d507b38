"""Draws docs/images/gallery.png: every activation on the complex or hyperbolic plane."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import hsv_to_rgb

import hyperkernels as hk

line = np.linspace(-4, 4, 200)
points = np.stack(np.meshgrid(line, line), axis=-1)
panels = [("complex", name) for name in hk.activations("complex")]
panels += [
    ("hyperbolic", name)
    for name, row in hk.activations().items()
    if "hyperbolic" in row["algebras"]
]

figure, axes = plt.subplots(-(-len(panels) // 6), 6, figsize=(10, 10.8), layout="constrained")
for ax in axes.flat:
    ax.axis("off")
for ax, (algebra, name) in zip(axes.flat, panels, strict=False):
    value = hk.parts(hk.activation(name)(hk.array(points, algebra))) @ [1, 1j]
    hue, brightness = np.angle(value) / (2 * np.pi) % 1, 1 - 1 / (1 + 2 * abs(value))
    ax.imshow(hsv_to_rgb(np.dstack([hue, np.full_like(hue, 0.75), brightness])), origin="lower")
    ax.set_title(name if algebra == "complex" else f"{algebra} {name}", fontsize=10)
figure.savefig(Path(__file__).parents[1] / "docs/images/gallery.png", dpi=80)
