"""Every public function, fed odd arguments, gives a result or an ordinary error."""

import inspect

import numpy as np
import pytest

import hyperkernels as hk

NET = hk.Network.mlp("complex", [2, 3, 2], "modrelu", seed=0)
F, Q = hk.activation("cos_selu"), hk.array(np.ones((2, 2, 4)), "quaternion")
FUNCTIONS = [f for f in map(vars(hk).get, hk.__all__) if inspect.isfunction(f) and f is not hk.load]
FUNCTIONS += [hk.Algebra, hk.Dense, hk.Neuron, hk.Nearest, hk.Quadrant, hk.Plane, hk.Plane.through]
FUNCTIONS += [hk.Plane.of_input, F, F.jacobian, F.backward, F.wirtinger, NET, NET.classify]
FUNCTIONS += [NET.predict_proba, NET.backward, NET.gradients, Q.__add__, Q.__truediv__, Q.__pow__]


def odd_value(rng):
    if rng.random() < 0.3:
        others = [
            None,
            "tanh",
            "dual",
            0,
            3,
            -1.5,
            1j,
            [],
            [[]],
            [1, [2]],
            (-1, 1, -1, 1),
            NET,
            NET,
            Q,
        ]
        return others[rng.integers(len(others))]
    shape = tuple(rng.choice([0, 1, 2, 2, 2, 2, 4, 9], rng.integers(4)))
    values = rng.choice(
        [0, 1, -2.5, 1e30, 1e-40, np.nan, np.inf], shape, p=[0.2, 0.3, 0.3] + [0.05] * 4
    )
    values = np.asarray(values).astype(
        rng.choice(["f4", "f8", "c8", "c16", "f2", ">f4", "i1", "?"])
    )
    if rng.random() < 0.2 and shape:
        return hk.hyperbolic(values.real, 1)[::-1]
    return [values, values.T, np.broadcast_to(values, (2, *shape))][rng.integers(3)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function", FUNCTIONS, ids=lambda f: getattr(f, "__qualname__", type(f).__name__)
)
def test_odd_arguments(function):
    rng, parameters = np.random.default_rng(0), inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "shape"]
    required = sum(p.default is p.empty for p in positional)
    for _ in range(300):
        arguments = [odd_value(rng) for _ in range(rng.integers(required, len(positional) + 1))]
        watched = [a for p, a in zip(positional, arguments, strict=False) if p.name != "out"]
        before = [a.tobytes() for a in watched if isinstance(a, np.ndarray)]
        try:
            function(*arguments)
        except (TypeError, ValueError) as error:
            assert str(error)
        assert before == [a.tobytes() for a in watched if isinstance(a, np.ndarray)]
