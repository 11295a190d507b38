"""The picture of an activation."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers


def plot_activation(
    f: Callable[[Numbers], Numbers], name: str, algebra: Algebra, limit: float, axes: Any
) -> Any:
    if algebra.dim < 2:
        raise ValueError(f"a portrait needs two components, and {algebra.name} numbers have one")
    line = np.linspace(-limit, limit, 401)
    points = np.zeros((len(line), len(line), algebra.dim))
    points[..., 0], points[..., 1] = line, line[:, None]
    values = gate.parts(f(gate.wrap(algebra, points)))
    value = values[..., 0] + 1j * values[..., 1]
    if axes is None:
        axes = plt.subplots(1, 3, figsize=(11.5, 3.3), layout="constrained")[1]
    phase_axes, modulus_axes, curve_axes = axes

    extent, size = (-limit, limit, -limit, limit), np.abs(value)
    # Zero has no phase. The cap on the modulus keeps a pole from washing out the rest.
    phase = np.ma.masked_where(size == 0, np.angle(value))
    colours = plt.get_cmap("twilight_shifted").with_extremes(bad="0.6")
    style: dict[str, Any] = {"origin": "lower", "extent": extent, "interpolation": "nearest"}
    image = phase_axes.imshow(phase, cmap=colours, vmin=-np.pi, vmax=np.pi, **style)
    bar = phase_axes.figure.colorbar(image, ax=phase_axes, ticks=[-np.pi, 0, np.pi])
    bar.set_ticklabels(["−π", "0", "π"])
    cap = min(np.percentile(size, 98), 4 * limit) or 1
    image = modulus_axes.imshow(size, vmin=0, vmax=cap, **style)
    modulus_axes.figure.colorbar(image, ax=modulus_axes, extend="max")
    curve_axes.plot(line, value[len(line) // 2].real)
    curve_axes.grid(alpha=0.3)

    phase_axes.set(title=f"{algebra.name} {name}: phase", xlabel="x", ylabel="y")
    modulus_axes.set(title="modulus", xlabel="x", ylabel="y")
    curve_axes.set(title="real part on the real axis", xlabel="x")
    return axes
