"""Optimisers whose every step sees all the data: L-BFGS and Levenberg–Marquardt."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.networks.training.objective import Objective, Samples

MOST_LM_PARAMETERS = 3000  # reals: SciPy factors this many quickly enough to answer Ctrl-C
# The damping, as a share of the curvature's largest diagonal entry.
_FIRST_DAMPING, _MOST_DAMPING = 1e-3, 1e6
_DAMPING_STEP = 3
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
        height = landscape.height(weights, differentiating=True)
        slope = _flat(landscape.objective.read("GRADIENT"))
        if not (height < ceiling and np.isfinite(slope).all()):
            return ceiling, np.zeros_like(slope)  # the line search can step back from this
        return height, slope + landscape.decay * weights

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
    """A trial costs little beside the curvature, so each step searches for its best damping."""
    objective = landscape.objective
    gauss_newton = objective.kernels.GaussNewton(objective.parameters, landscape.samples.kernel)
    height, damping = landscape.height(landscape.reached), _FIRST_DAMPING
    while True:
        sums, best = gauss_newton.evaluate(), None
        curvature = sums[:-1, :-1] + np.diag(landscape.decay / 2)
        slope = sums[-1, :-1] + landscape.decay / 2 * landscape.reached
        trial_damping = max(damping / _DAMPING_STEP, np.finfo(np.float64).eps)
        while trial_damping < _MOST_DAMPING:
            step = _damped_step(curvature, slope, trial_damping)
            trial = math.inf if step is None else landscape.height(landscape.reached - step)
            if trial < height:
                best, height, damping = landscape.reached - step, trial, trial_damping
            elif best is not None:
                break
            trial_damping *= _DAMPING_STEP
        if best is None or not landscape.accept(best, height, after_step):
            return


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
