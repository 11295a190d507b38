"""Crops from polarimetric radar, learnt from 1% of the labels, here and in PyTorch.

Usage: python examples/radar.py FOLDER, where FOLDER holds NASA/JPL's AIRSAR image of Flevoland
(as in github.com/mqalkhatib/CV-ASDF2Net): T3/*.bin and Flevoland_gt.mat.

Nearly every test patch overlaps a training patch. The accuracy therefore compares models, and says
little about new fields.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import loadmat

import hyperkernels as hk

BATCH, RATE = 32, 0.01


class Design(NamedTuple):
    side: int  # of a patch
    pooled: bool  # between the two convolutions


CANDIDATES = [Design(11, False), Design(11, True), Design(15, True)]


def read_image(folder, shape):
    """Three log powers and three complex coherences."""

    def plane(name):
        return np.fromfile(folder / "T3" / f"T{name}.bin", "<f4").reshape(shape)

    powers = {k: np.maximum(plane(k + k), 1e-6) for k in "123"}
    coherences = [
        (plane(f"{i}{j}_real") + 1j * plane(f"{i}{j}_imag")) / np.sqrt(powers[i] * powers[j])
        for i, j in ("12", "13", "23")
    ]
    return np.stack([*map(np.log, powers.values()), *coherences])


def patches_of(image, side):
    """A view of each pixel's patch, as (rows, columns, channels, side, side)."""
    padded = np.pad(image, [(0, 0), *[(side // 2, side // 2)] * 2], "reflect")
    return np.moveaxis(sliding_window_view(padded, (side, side), axis=(1, 2)), 0, 2)


def network(design, classes, seed):
    layers = [hk.Conv(16, kernel=3), hk.BatchNorm("split_relu")]
    layers += [hk.AvgPool(3, stride=2)] * design.pooled
    layers += [hk.Conv(32, kernel=3), hk.BatchNorm("split_relu"), hk.AvgPool(), hk.Dense(classes)]
    return hk.Network(layers, algebra="complex", inputs=(6, design.side, design.side), seed=seed)


def train_here(net, x, y, seed):
    net.fit(x, y, learning_rate=RATE, batch_size=BATCH, epochs=arguments.epochs, seed=seed)
    return net.predict


def whitened(z, norm):
    """PyTorch has no complex batch norm. This one always takes the statistics of the batch."""
    parts = torch.view_as_real(z - z.mean((0, 2, 3), keepdim=True))
    re, im = parts.unbind(-1)
    a, b, d = (v.mean((0, 2, 3)) for v in (re * re + 1e-5, re * im, im * im + 1e-5))
    s = (a * d - b * b).sqrt()
    root = torch.stack([d + s, -b, -b, a + s], 1) / (s * (a + d + 2 * s).sqrt())[:, None]
    m = (norm[0] @ root.view(-1, 2, 2))[..., None, None]
    z = torch.complex(m[:, 0, 0] * re + m[:, 0, 1] * im, m[:, 1, 0] * re + m[:, 1, 1] * im)
    return z + norm[1][:, None, None]


def train_in_torch(net, x, y, seed):
    held = [layer for layer in net.layers if not isinstance(layer, hk.AvgPool)]
    layers = [[torch.tensor(a, requires_grad=True) for a in (k.weight, k.bias)] for k in held]
    centre, spread = (f(x, axis=(0, 2, 3), keepdims=True) for f in (np.mean, np.std))

    def block(z, conv, norm, pooled):
        z = whitened(torch.nn.functional.conv2d(z, *conv, padding="same"), norm)
        parts = [z.real.relu(), z.imag.relu()]
        return torch.complex(
            *(torch.nn.functional.avg_pool2d(p, 3, 2) if pooled else p for p in parts)
        )

    def model(patches):
        z = torch.from_numpy((patches - centre) / spread)
        z = block(z, *layers[:2], pooled=isinstance(net.layers[2], hk.AvgPool))
        z = block(z, *layers[2:4], pooled=False)
        return torch.nn.functional.linear(z.mean((2, 3)), *layers[-1]).real

    classes, numbers = np.unique(y, return_inverse=True)
    adam = torch.optim.Adam([p for layer in layers for p in layer], RATE)
    steps = arguments.epochs * -(-len(x) // BATCH)
    cosine, rng = (
        torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps),
        np.random.default_rng(seed),
    )
    for _ in range(arguments.epochs):
        for batch in np.split(rng.permutation(len(x)), range(BATCH, len(x), BATCH)):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(
                model(x[batch]), torch.tensor(numbers[batch])
            ).backward()
            adam.step()
            cosine.step()
    return torch.no_grad()(lambda patches: classes[model(patches).argmax(1).numpy()])


def split(seed):
    """The (rows, columns) of a random 1% of the labelled pixels, and of the others."""
    pixels = np.random.default_rng(seed).permutation(np.argwhere(truth))
    return [tuple(part.T) for part in np.split(pixels, [round(len(pixels) / 100)])]


def trained(trainer, design, pixels, seed):
    x, y = patches[design.side][pixels], truth[pixels]
    return trainer(network(design, len(np.unique(y)), seed), x, y, seed)


def accuracy_on(pixels, predict, design):
    batches = np.array_split(np.stack(pixels), -(-len(pixels[0]) // 1024), axis=1)
    found = [predict(patches[design.side][rows, columns]) for rows, columns in batches]
    return np.mean(np.concatenate(found) == truth[pixels])


def validation_accuracy(design):
    """On a quarter of the first seed's 1%, after training on the rest of it."""
    pixels = np.stack(split(0)[0])
    held_out, kept = map(tuple, np.split(pixels, [pixels.shape[1] // 4], axis=1))
    accuracy = accuracy_on(held_out, trained(train_here, design, kept, 0), design)
    print(f"{design}: {accuracy:.2%} on the validation split")
    return accuracy


def tested(name, trainer, design, seed):
    (train, test), start = split(seed), time.perf_counter()
    predict = trained(trainer, design, train, seed)
    seconds = time.perf_counter() - start
    accuracy = accuracy_on(test, predict, design)
    print(f"{name}, seed {seed}: {accuracy:.2%} after {seconds:.1f} s of training")
    return accuracy, predict


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--epochs", type=int, default=50)
parser.add_argument("--side", type=int, choices=[11, 15], help="of a patch; by default, the better")
parser.add_argument("--skip-torch", action="store_true")
arguments = parser.parse_args()
truth = loadmat(arguments.folder / "Flevoland_gt.mat")["gt"]
image = read_image(arguments.folder, truth.shape)
candidates = [design for design in CANDIDATES if arguments.side in (None, design.side)]
patches = {design.side: patches_of(image, design.side) for design in candidates}

chosen = max(candidates, key=validation_accuracy)
accuracies, models = zip(
    *(tested("hyperkernels", train_here, chosen, k) for k in range(5)), strict=True
)
print(f"mean of five seeds: {np.mean(accuracies):.2%} (test patches overlap training ones)")
if not arguments.skip_torch:
    import torch

    tested("PyTorch", train_in_torch, chosen, 0)

figure, axes = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")
maps = {
    "truth": np.ma.masked_equal(truth, 0),
    f"ours: {accuracies[0]:.2%}": models[0](patches[chosen.side]),
}
for ax, (title, classes) in zip(axes, maps.items(), strict=True):
    ax.imshow(classes, cmap="tab20", vmin=0.5, vmax=20.5, interpolation="nearest")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("radar.png", dpi=100)
