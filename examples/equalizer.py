"""A 16-QAM equaliser behind a channel with echoes and a saturating amplifier."""

import matplotlib.pyplot as plt
import numpy as np

import hyperkernels as hk

rng = np.random.default_rng(0)
levels = np.array([-3, -1, 1, 3]) / np.sqrt(10)
codes = (levels[:, None] + 1j * levels).ravel()
sent = rng.integers(16, size=60_000)
echoed = np.convolve(codes[sent], [1, 0.25 + 0.15j, -0.1j])[: len(sent)]
received = echoed * np.exp(0.25j * abs(echoed) ** 2) / (1 + 0.15 * abs(echoed) ** 2)
received += 0.02 * rng.standard_normal((len(sent), 2)) @ [1, 1j]

taps, train, test = hk.delay_line(received, 5), slice(40_000), slice(40_000, None)
net = hk.Network.mlp("complex", [5, 32, 32, 1], "modrelu", readout=hk.Nearest(codes), seed=0)
net.fit(taps[train], codes[sent[train]], epochs=30, seed=0)
weights = np.linalg.lstsq(taps[train], codes[sent[train]])[0]
linear = hk.Network([hk.Dense(weights[None])], hk.Nearest(codes))

figure, axes = plt.subplots(1, 2, figsize=(9, 4.7), layout="constrained", sharex=True, sharey=True)
for ax, name, model in zip(axes, ("linear", "network"), (linear, net), strict=True):
    errors = np.mean(model.classify(taps[test]) != sent[test])
    equalised = model(taps[test][:4000])[:, 0]
    ax.scatter(equalised.real, equalised.imag, 3, sent[test][:4000], cmap="tab20")
    ax.plot(codes.real, codes.imag, "k+")
    ax.set(title=f"{name}: {errors:.2%} symbol errors", aspect="equal", xlabel="I", ylabel="Q")
    print(ax.get_title())
figure.savefig("equalizer.png", dpi=100)
