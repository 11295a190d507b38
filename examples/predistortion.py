"""A small model of a measured power amplifier, and a predistorter trained through it.

Usage: python examples/predistortion.py FOLDER, with the signals that amplifier.py takes.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import hyperkernels as hk


def read(name):
    """As one sample with one channel."""
    lines = (folder / f"{name}.csv").read_text(encoding="utf-8-sig").splitlines()
    parts = np.loadtxt(lines, np.float32, delimiter=",", skiprows=1, quotechar='"')
    return hk.array(parts, "complex")[None, None]


def taps(channels, before, ahead, activation=None, bias=False):
    return hk.Conv(channels, bias, activation, kernel=before + 1 + ahead, padding=(before, ahead))


def model(linear, units, bent):
    """A linear filter beside a bank of short bent ones. Each reads (before, ahead) samples."""
    both = hk.Sum([taps(1, *linear, bias=True)], [taps(units, *bent, "modrelu"), taps(1, 0, 0)])
    return hk.Network([both], algebra="complex", inputs=x.shape[1:], seed=0)


def nmse(signal, wanted):
    return 10 * np.log10(np.sum(abs(signal - wanted) ** 2) / np.sum(abs(wanted) ** 2))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
(x, y), (val_x, val_y), (test_x, test_y) = (
    (read(f"{part}_input"), read(f"{part}_output")) for part in ("train", "val", "test")
)

amplifier = model((33, 6), 16, (8, 2))
amplifier.fit(x, y, optimizer="lm", epochs=60, weight_decay=1e-5, validation=(val_x, val_y))
error = nmse(amplifier(test_x), test_y)
print(f"amplifier: {amplifier.parameter_count} real parameters, test NMSE {error:.2f} dB")

amplifier.trainable = False
gain = np.vdot(x, y) / np.vdot(x, x)
predistorter = model((20, 10), 12, (3, 3))
chain = hk.Network([predistorter, amplifier])
chain.fit(x, gain * x, optimizer="lm", epochs=60, validation=(val_x, gain * val_x))

figure, ax = plt.subplots(layout="constrained")
spectrum = {"NFFT": 512, "Fs": 800}
for name, net in (("without predistortion", amplifier), ("with predistortion", chain)):
    label = f"{name}: NMSE {nmse(net(test_x), gain * test_x):.1f} dB"
    ax.psd(net(test_x).ravel(), label=label, **spectrum)
    print(label)
ax.psd(gain * test_x.ravel(), label="wanted", color="0.2", linewidth=0.6, **spectrum)
ax.set(ylim=(-90, -10), xlabel="frequency (MHz)", ylabel="power density at the model's output (dB)")
figure.legend(loc="outside upper center")
figure.savefig("predistortion.png", dpi=100)

beyond = np.mean(abs(predistorter(test_x)) > abs(x).max())
print(
    f"{beyond:.1%} of the predistorted samples lie past the measured range, where the model guesses"
)
