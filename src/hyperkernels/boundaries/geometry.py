"""Normals of decision boundaries, and the angles between them."""

import math
from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._kernels import FLOAT64
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.callables import converted, plane_of
from hyperkernels.boundaries.pipelines import UnknownStepError
from hyperkernels.networks.conversion import UnknownModuleError
from hyperkernels.networks.levels import Levels, angle_between
from hyperkernels.networks.network import Network
from hyperkernels.networks.program import Program
from hyperkernels.networks.readouts import is_split


def require_network(model: Any, purpose: str) -> Network:
    try:
        return converted(model)
    except (UnknownModuleError, UnknownStepError) as error:
        raise TypeError(
            f"{purpose} needs an hk.Network or a model that converts to one, got {model!r:.80}: "
            f"{error}"
        ) from None


def for_normals(net: Network, whole: Program, directions_only: bool) -> Program:
    """The program whose evidence is differentiated, in float64."""
    program, rule, _ = net.classifier(whole)
    f = whole.graph.last_activation
    # A split activation only scales its net input's normals, and a step scales them to nothing.
    keeps_directions = is_split(f, program.algebra) and (directions_only or f.name == "split_step")
    if rule.kind == "QUADRANT":
        program = whole.read_out(rule._replace(on_net_input=keeps_directions))
    return program.in_precision(FLOAT64)


def normals_at(program: Program, samples: Array) -> Array:
    """(samples, normals, real inputs)."""
    rule, count = program.rule, program.count(samples)
    assert rule is not None
    if rule.kind in ("SIGN", "QUADRANT"):
        seeds = np.broadcast_to(np.eye(rule.planes)[:, None], (rule.planes, count, rule.planes))
    else:
        if rule.planes < 2:
            raise ValueError("a model with one class has no boundary")
        ranks = np.argsort(-program.run("SCORES", samples)[..., 0], axis=1, kind="stable")[:, :3]
        seeds = np.zeros((ranks.shape[1] - 1, count, rule.planes))
        for seed, rival in zip(seeds, ranks.T[1:], strict=True):
            seed[np.arange(count), ranks[:, 0]], seed[np.arange(count), rival] = 1, -1
    normals = np.stack([program.pull_back(samples, seed[..., None]) for seed in seeds], axis=1)
    return normals.reshape(count, len(seeds), math.prod(normals.shape[2:]))


def angle_of(normals: Array) -> Any:
    if normals.shape[-2] < 2:
        raise ValueError("two classes have one boundary and one normal, so there is no angle")
    if normals.shape[-2] == 2:
        return angle_between(normals[..., 0, :], normals[..., 1, :])
    return angle_between(normals[..., :, None, :], normals[..., None, :, :])


def _normals(model: Any, at: Numbers, plane: Any, directions_only: bool) -> Array:
    net = require_network(model, "a boundary's normal")
    if at is None:
        normals = Levels.of(net).slopes() @ net.layers[0].real_matrix().astype(float)
    else:
        program = for_normals(net, net.program_for(at), directions_only)
        samples, shape = program.samples(at)
        normals = normals_at(program, samples)
        normals = normals.reshape(*shape, *normals.shape[1:])
    if plane is None:
        return np.asarray(normals)
    return np.asarray(normals @ plane_of(model, net, plane).vectors[1:].reshape(2, -1).T)


def boundary_normals(model: Any, at: Numbers = None, plane: Any = None) -> Array:
    """The boundaries' normals, as a real (..., normals, inputs × dim) array.

    Under a quadrant readout they are the gradients of the output's components (for a step, of its
    net input). Otherwise they are those of the leader's margins over its two nearest rivals.

    Args:
        model: A network.
        at: One input or many. A neuron needs none: its normals are then those at the crossing.
        plane: Give the normals in this plane's two coordinates.
    """
    return _normals(model, at, plane, False)


def boundary_angle(model: Any, at: Numbers = None, plane: Any = None) -> Any:
    """The angle between the two normals, from 0 to π; NaN where one vanishes.

    The arguments are those of `boundary_normals`. For more than two normals, the result holds
    the angle of each pair on its last two axes.
    """
    return angle_of(_normals(model, at, plane, True))
