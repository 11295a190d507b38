"""Optimisers whose every step sees all the data: L-BFGS and Levenberg–Marquardt."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.networks.training.objective import Objective, Samples

MOST_LM_PARAMETERS = 3000  # reals: SciPy factors this many quickly enough to answer Ctrl-C
# The damping, as a share of the curvature's largest diagonal entry.
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-16, 0.1, 1e6
_DAMPING_STEP = 3
_RESIDUALS_PER_PARAMETER, _LEAST_SAMPLES = 4, 64  # in the first estimate of the curvature
_GOOD_GAIN = 0.9  # after a step that leaves more of the loss, the estimate takes twice the samples
_MEMORY = 30  # of L-BFGS, in steps

# It gets the loss at the weights that a step has reached, and says whether to go on.
AfterStep: TypeAlias = Callable[[float], bool]


class Landscape:
    """The objective as a function of one float64 vector, plus ½ decay |weights|².

    Attributes:
        reached: The weights after the last whole step. The kernels may hold a trial's.
    """

    def __init__(self, objective: Objective, samples: Samples, decay: float) -> None:
        self.objective, self.samples = objective, samples
        self.reached = _flat(objective.read("CURRENT"))
        self.shapes = [shape for _, _, shape in objective.entries]
        self.sizes = [math.prod(shape) for shape in self.shapes]
        self.decay = np.repeat([decay * decays for decays in objective.decays], self.sizes)

    def move_to(self, weights: Array) -> None:
        with np.errstate(over="ignore"):  # such a trial has no finite loss, and is dropped
            pieces = np.split(
                weights.astype(self.objective.graph.dtype), np.cumsum(self.sizes[:-1])
            )
        self.objective.write("CURRENT", [*map(np.reshape, pieces, self.shapes)])

    def penalty(self, weights: Array) -> float:
        return float(0.5 * (self.decay * weights) @ weights)

    def height(self, weights: Array, differentiating: bool = False) -> float:
        self.move_to(weights)
        loss = self.objective.standard_loss(self.samples, differentiating, by_batch=True)
        return loss + self.penalty(weights)

    def height_and_slope(self, weights: Array) -> tuple[float, Array]:
        height = self.height(weights, differentiating=True)
        return height, _flat(self.objective.read("GRADIENT")) + self.decay * weights

    def accept(self, weights: Array, height: float, after_step: AfterStep) -> bool:
        self.reached = weights.copy()
        self.move_to(weights)
        return after_step(height - self.penalty(weights))


def _flat(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float64)


def descend(optimizer: str, landscape: Landscape, steps: int, after_step: AfterStep) -> None:
    """However it ends, the objective is left with the weights of the last whole step."""
    import scipy.optimize  # noqa: F401 (it loads slowly, and its BLAS must be there to be limited)
    from threadpoolctl import threadpool_limits

    try:
        # BLAS's threads would spin beside ours, and their number would change the result.
        with threadpool_limits(1, "blas"):
            if optimizer == "lbfgs":
                _lbfgs(landscape, steps, after_step)
            else:
                _levenberg_marquardt(landscape, after_step)
    finally:
        landscape.move_to(landscape.reached)


def _lbfgs(landscape: Landscape, steps: int, after_step: AfterStep) -> None:
    from scipy.optimize import minimize

    start = landscape.height(landscape.reached)
    ceiling = start + 100 * (abs(start) + 1)

    def height_and_slope(weights: Array) -> tuple[float, Array]:
        height, slope = landscape.height_and_slope(weights)
        if not (height < ceiling and np.isfinite(slope).all()):
            return ceiling, np.zeros_like(slope)  # the line search can step back from this
        return height, slope

    def note(intermediate_result: Any) -> None:
        if not landscape.accept(intermediate_result.x, intermediate_result.fun, after_step):
            raise StopIteration

    options = {"maxiter": steps, "maxfun": 100 * steps, "maxcor": _MEMORY, "ftol": 0, "gtol": 0}
    minimize(
        height_and_slope,
        landscape.reached,
        jac=True,
        method="L-BFGS-B",
        callback=note,
        options=options,
    )


def _levenberg_marquardt(landscape: Landscape, after_step: AfterStep) -> None:
    """The loss and its slope are always those of all the samples. The curvature is the costly part,
    and a random share of them gives it well enough for as long as each step gains much.
    """
    objective, samples = landscape.objective, landscape.samples.kernel
    residuals = math.prod(objective.graph.output.shape) * objective.graph.output.dim
    count = max(_LEAST_SAMPLES, _RESIDUALS_PER_PARAMETER * len(landscape.reached) // residuals)
    damping, shuffle = _FIRST_DAMPING, 0
    while True:
        height, slope = landscape.height_and_slope(landscape.reached)
        shuffle = shuffle + 1 if count < samples.count else 0
        gauss_newton = objective.kernels.GaussNewton(objective.parameters, samples, count)
        curvature = 2 * gauss_newton.evaluate(shuffle) + np.diag(landscape.decay)
        del gauss_newton  # the next one needs as much memory
        trial, trial_damping = math.inf, max(damping / _DAMPING_STEP, _LEAST_DAMPING)
        while not trial < height and trial_damping < _MOST_DAMPING:
            step = _damped_step(curvature, slope, trial_damping)
            trial = math.inf if step is None else landscape.height(landscape.reached - step)
            trial_damping *= _DAMPING_STEP
        if trial < height:
            damping = trial_damping / _DAMPING_STEP
            if not landscape.accept(landscape.reached - step, trial, after_step):
                return
        elif count >= samples.count:
            return
        if not trial < _GOOD_GAIN * height:
            count = min(2 * count, samples.count)


def _damped_step(curvature: Array, slope: Array, damping: float) -> Any:
    """None if rounding has left the damped curvature indefinite."""
    from scipy.linalg import LinAlgError, cho_factor, cho_solve

    damped = curvature.copy()
    damped[np.diag_indices_from(damped)] += damping * curvature.diagonal().max()
    try:
        factor = cho_factor(damped.T, overwrite_a=True, check_finite=False)
    except LinAlgError:
        return None
    return cho_solve(factor, slope, check_finite=False)
