"""Fast neural networks on hyperbolic, complex and other hypercomplex numbers."""

from hyperkernels._kernels import build_info
from hyperkernels.activations.activation import Activation, activation, activations, partitioned
from hyperkernels.activations.pieces import Piece
from hyperkernels.algebras.algebra import Algebra, algebra
from hyperkernels.algebras.functions import (
    conjugate,
    exp,
    inverse,
    is_zero_divisor,
    modulus,
    norm,
    quadratic_form,
)
from hyperkernels.algebras.gate import MixedAlgebrasError, array, parts
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.algebras.hyperbolic import (
    from_idempotent,
    from_matrix,
    from_polar,
    hyperbolic,
    polar,
    rotate,
    to_idempotent,
    to_matrix,
)
from hyperkernels.algebras.numpy_api import concatenate, stack
from hyperkernels.algebras.products import matmul, multiply, multiply_add
from hyperkernels.boundaries.curves import Curve
from hyperkernels.boundaries.distances import Distances, boundary_distance
from hyperkernels.boundaries.fields import Field, field
from hyperkernels.boundaries.geometry import boundary_angle, boundary_normals
from hyperkernels.boundaries.planes import Plane
from hyperkernels.boundaries.regions import Regions
from hyperkernels.boundaries.searches import find_class
from hyperkernels.boundaries.sweeps import ManyRegions, sweep, sweep_many
from hyperkernels.networks.files.archive import ModelFileError
from hyperkernels.networks.files.loading import load
from hyperkernels.networks.layers.batch_norm import BatchNorm
from hyperkernels.networks.layers.concat import Concat
from hyperkernels.networks.layers.conv import Conv
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.layers.dropout import Dropout
from hyperkernels.networks.layers.flatten import Flatten
from hyperkernels.networks.layers.pooling import AvgPool, MaxPool
from hyperkernels.networks.layers.product import Product
from hyperkernels.networks.layers.sum import Sum
from hyperkernels.networks.linear import linear
from hyperkernels.networks.network import Network
from hyperkernels.networks.neuron import Neuron
from hyperkernels.networks.readouts import Nearest, Quadrant
from hyperkernels.networks.signals import delay_line
from hyperkernels.networks.training.history import History
from hyperkernels.networks.training.run import DivergenceError
from hyperkernels.networks.training.verdict import NoProgressWarning

__all__ = [
    "Activation",
    "Algebra",
    "AvgPool",
    "BatchNorm",
    "Concat",
    "Conv",
    "Curve",
    "Dense",
    "Distances",
    "DivergenceError",
    "Dropout",
    "Field",
    "Flatten",
    "History",
    "HyperArray",
    "ManyRegions",
    "MaxPool",
    "MixedAlgebrasError",
    "ModelFileError",
    "Nearest",
    "Network",
    "Neuron",
    "NoProgressWarning",
    "Piece",
    "Plane",
    "Product",
    "Quadrant",
    "Regions",
    "Sum",
    "activation",
    "activations",
    "algebra",
    "array",
    "boundary_angle",
    "boundary_distance",
    "boundary_normals",
    "build_info",
    "concatenate",
    "conjugate",
    "delay_line",
    "exp",
    "field",
    "find_class",
    "from_idempotent",
    "from_matrix",
    "from_polar",
    "hyperbolic",
    "inverse",
    "is_zero_divisor",
    "linear",
    "load",
    "matmul",
    "modulus",
    "multiply",
    "multiply_add",
    "norm",
    "partitioned",
    "parts",
    "polar",
    "quadratic_form",
    "rotate",
    "stack",
    "sweep",
    "sweep_many",
    "to_idempotent",
    "to_matrix",
]
