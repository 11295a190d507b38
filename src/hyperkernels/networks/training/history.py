"""The record of a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hyperkernels._checks import Array


@dataclass(frozen=True)
class History:
    """What `fit` returns.

    Attributes:
        loss: The mean training loss of each epoch.
        validation_loss: The validation loss after each epoch, or None.
        best_epoch: With validation, the index of the epoch whose weights were kept.
    """

    loss: Array
    validation_loss: Array | None = None
    best_epoch: int | None = None

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses on the given or new axes, and return the axes."""
        import matplotlib.pyplot as plt

        if ax is None:
            ax = plt.subplots(layout="constrained")[1]
        epochs = np.arange(1, len(self.loss) + 1)
        marker = "." if len(epochs) < 30 else None
        ax.plot(epochs, self.loss, marker=marker, label="training")
        if self.validation_loss is not None and self.best_epoch is not None:
            ax.plot(epochs, self.validation_loss, marker=marker, label="validation")
            ax.axvline(self.best_epoch + 1, color="0.5", linestyle=":", label="kept")
        ax.set(xlabel="epoch", ylabel="loss", yscale="log" if (self.loss > 0).any() else "linear")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend()
        return ax
