"""A model of a measured power amplifier, trained here and by the same recipe in PyTorch.

Usage: python examples/amplifier.py FOLDER, where FOLDER holds the DPA_200MHz signals of the
OpenDPD project (github.com/lab-emi/OpenDPD): train_input.csv, train_output.csv and so on.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import hyperkernels as hk

TAPS, UNITS, BATCH, STEPS, RATE = 20, 32, 256, 30_000, 0.01


def read(path):
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return hk.array(
        np.loadtxt(lines, np.float32, delimiter=",", skiprows=1, quotechar='"'), "complex"
    )


def train_here(net, x, y, epochs):
    net.fit(x, y, learning_rate=RATE, batch_size=BATCH, epochs=epochs, seed=0)
    return net


def train_in_torch(net, x, y, epochs):
    layers = [[torch.tensor(a, requires_grad=True) for a in (k.weight, k.bias)] for k in net.layers]
    b = torch.tensor(net.layers[0].activation_bias, requires_grad=True)

    def model(taps):
        z = torch.nn.functional.linear(taps, *layers[0])
        return torch.nn.functional.linear(torch.relu(z.abs() + b) * torch.sgn(z), *layers[1])

    x, y = torch.from_numpy(x.copy()), torch.from_numpy(y)[:, None]
    adam = torch.optim.Adam([*layers[0], *layers[1], b], RATE)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, epochs * -(-len(x) // BATCH))
    torch.manual_seed(0)
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(BATCH):
            adam.zero_grad()
            (model(x[batch]) - y[batch]).abs().square().mean().backward()
            adam.step()
            cosine.step()
    return lambda taps: model(torch.from_numpy(taps.copy())).detach().numpy()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--skip-torch", action="store_true")
arguments = parser.parse_args()
trainers = {"hyperkernels": train_here}
if not arguments.skip_torch:
    import torch

    trainers["PyTorch"] = train_in_torch

signals = []
for side in ("input", "output"):
    train, test = (read(arguments.folder / f"{part}_{side}.csv") for part in ("train", "test"))
    rms = np.sqrt(np.mean(abs(train) ** 2))
    signals.append((train / rms, test / rms))
(x, test_x), (y, test_y) = signals

figure, ax = plt.subplots(layout="constrained")
spectrum = {"NFFT": 256, "Fs": 800}
ax.psd(test_y, label="measured output", **spectrum)
for name, trainer in trainers.items():
    net = hk.Network.mlp("complex", [TAPS, UNITS, 1], "modrelu", seed=0)
    start = time.perf_counter()
    model = trainer(net, hk.delay_line(x, TAPS), y, round(STEPS * BATCH / len(x)))
    seconds = time.perf_counter() - start
    error = model(hk.delay_line(test_x, TAPS))[:, 0] - test_y
    nmse = 10 * np.log10(np.sum(abs(error) ** 2) / np.sum(abs(test_y) ** 2))
    print(f"{name}: test NMSE {nmse:.2f} dB after {seconds:.2f} s")
    ax.psd(error, label=f"error, {name}: {nmse:.2f} dB", **spectrum)
ax.set(xlabel="frequency (MHz)", ylabel="power density (dB)")
figure.legend(loc="outside upper center", ncols=2)
figure.savefig("amplifier.png", dpi=100)
