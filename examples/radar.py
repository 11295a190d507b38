"""Crops from polarimetric radar, learnt from 1% of the labels, here and in PyTorch.

Usage: python examples/radar.py FOLDER, where FOLDER holds NASA/JPL's AIRSAR image of Flevoland
(as in github.com/mqalkhatib/CV-ASDF2Net): T3/*.bin and Flevoland_gt.mat.

Nearly every test patch overlaps a training patch. The accuracy therefore compares models, and says
little about new fields.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import loadmat

import hyperkernels as hk

SIDE, BATCH, RATE = 11, 32, 0.01
CANDIDATES = [(8, 16), (16, 32), (16, 16, 32)]  # each convolution's channels


def read_patches(folder, shape):
    """A view of each pixel's patch: three log powers and three complex coherences."""

    def plane(name):
        return np.fromfile(folder / "T3" / f"T{name}.bin", "<f4").reshape(shape)

    powers = {k: np.maximum(plane(k + k), 1e-6) for k in "123"}
    coherences = [
        (plane(f"{i}{j}_real") + 1j * plane(f"{i}{j}_imag")) / np.sqrt(powers[i] * powers[j])
        for i, j in ("12", "13", "23")
    ]
    image = np.stack([*map(np.log, powers.values()), *coherences])
    image = np.pad(image, [(0, 0), *[(SIDE // 2, SIDE // 2)] * 2], "reflect")
    return np.moveaxis(sliding_window_view(image, (SIDE, SIDE), axis=(1, 2)), 0, 2)


def turned_and_mirrored(x, y):
    turns = [np.rot90(x, k, axes=(2, 3)) for k in range(4)]
    return np.concatenate(turns + [turn[..., ::-1] for turn in turns]), np.tile(y, 8)


def network(widths, classes, seed):
    layers = []
    for channels in widths:
        layers += [hk.Conv(channels, kernel=3, padding="valid"), hk.BatchNorm("split_relu")]
    layers += [hk.AvgPool(), hk.Dense(classes)]
    return hk.Network(layers, algebra="complex", inputs=(6, SIDE, SIDE), seed=seed)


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

    def model(patches):
        z = torch.from_numpy((patches - centre) / spread)
        for conv, norm in zip(layers[:-1:2], layers[1::2], strict=True):
            z = whitened(torch.nn.functional.conv2d(z, *conv), norm)
            z = torch.view_as_complex(torch.view_as_real(z).relu())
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


def trained(trainer, widths, pixels, seed):
    x, y = turned_and_mirrored(patches[pixels], truth[pixels])
    return trainer(network(widths, len(np.unique(y)), seed), x, y, seed)


def labelled(predict, pixels):
    batches = np.array_split(np.stack(pixels), -(-len(pixels[0]) // 4096), axis=1)
    return np.concatenate([predict(patches[rows, columns]) for rows, columns in batches])


def validation_accuracy(widths):
    """On a quarter of the first seed's 1%, after training on the rest of it."""
    pixels = np.stack(split(0)[0])
    held_out, kept = map(tuple, np.split(pixels, [pixels.shape[1] // 4], axis=1))
    accuracy = np.mean(labelled(trained(train_here, widths, kept, 0), held_out) == truth[held_out])
    print(f"channels {widths}: {accuracy:.2%} on the validation split")
    return accuracy


def tested(name, trainer, widths, seed):
    (train, test), start = split(seed), time.perf_counter()
    predict = trained(trainer, widths, train, seed)
    seconds = time.perf_counter() - start
    accuracy = np.mean(labelled(predict, test) == truth[test])
    print(f"{name}, seed {seed}: {accuracy:.2%} after {seconds:.1f} s of training")
    return accuracy, predict


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--epochs", type=int, default=10, help="each of eight turns of every patch")
parser.add_argument("--skip-torch", action="store_true")
arguments = parser.parse_args()
truth = loadmat(arguments.folder / "Flevoland_gt.mat")["gt"]
patches = read_patches(arguments.folder, truth.shape)

chosen = max(CANDIDATES, key=validation_accuracy)
accuracies, models = zip(
    *(tested("hyperkernels", train_here, chosen, k) for k in range(5)), strict=True
)
print(f"mean of five seeds: {np.mean(accuracies):.2%} (test patches overlap training ones)")
if not arguments.skip_torch:
    import torch

    tested("PyTorch", train_in_torch, chosen, 0)

figure, axes = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")
maps = {"truth": np.ma.masked_equal(truth, 0), f"ours: {accuracies[0]:.2%}": models[0](patches)}
for ax, (title, classes) in zip(axes, maps.items(), strict=True):
    ax.imshow(classes, cmap="tab20", vmin=0.5, vmax=20.5, interpolation="nearest")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("radar.png", dpi=100)
