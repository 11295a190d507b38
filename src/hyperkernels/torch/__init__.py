"""PyTorch modules and functions on the kernels, for CPU tensors.

Real and complex tensors are native. Other algebras carry their components on the last axis.
"""

from hyperkernels._checks import needing_extra

with needing_extra("torch"):
    from hyperkernels.torch.activations import Activation, activation
    from hyperkernels.torch.batch_norm import BatchNorm
    from hyperkernels.torch.convolutions import Conv1d, Conv2d
    from hyperkernels.torch.dense import Linear, linear
    from hyperkernels.torch.plain import Concat, Dropout, Normalize, Product, Sum
    from hyperkernels.torch.pools import AvgPool, MaxPool

__all__ = [
    "Activation",
    "AvgPool",
    "BatchNorm",
    "Concat",
    "Conv1d",
    "Conv2d",
    "Dropout",
    "Linear",
    "MaxPool",
    "Normalize",
    "Product",
    "Sum",
    "activation",
    "linear",
]
