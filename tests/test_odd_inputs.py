"""Public functions and setters, given odd arguments, answer as for a clean copy, or refuse both.

Each trial starts from arguments that work. It spoils some, then holds the arrays in odd forms.
"""

import copy
import inspect
import operator

import numpy as np
import pandas as pd
import pytest

import hyperkernels as hk

pytestmark = pytest.mark.filterwarnings("ignore")

TRIALS = 60
REFUSED = "refused"

# Small whole numbers, which every type holds exactly.
R = np.array([[1.0, 2.0], [-3.0, 1.0]])
C = R + 1j * R.T
H, Q = hk.hyperbolic(R, R.T - 4), hk.array(np.arange(16.0).reshape(2, 2, 4) - 5, "quaternion")
EXTENT, LABELS = np.array([-1.0, 1, -2, 2]), np.array([5, 7])
F = hk.activation("cos_selu")
NET = hk.Network.mlp("complex", [2, 3, 2], "modrelu", seed=0)
NEURON, PLANE = hk.Neuron([1 + 2j], 1, "split_tanh"), hk.Plane(C[0], C[1], R[0], EXTENT)
JUNK = [None, "tanh", "dual", 0, 3, -1.5, 1j, True, [], [[]], [1, [2]], (-1, 1, -1, 1), NET, Q, F]

ON_ONE_NUMBER = [hk.conjugate, hk.exp, hk.inverse, hk.is_zero_divisor, hk.modulus, hk.norm]
ON_ONE_NUMBER += [hk.parts, hk.polar, hk.quadratic_form, hk.to_idempotent, hk.to_matrix]
CALLS = dict.fromkeys(ON_ONE_NUMBER, (H,)) | {
    hk.activation: ("tanh",),
    hk.activations: ("dual",),
    hk.algebra: ("dual",),
    hk.array: (R, "dual"),
    hk.boundary_angle: (NEURON,),
    hk.boundary_normals: (NEURON,),
    hk.boundary_distance: (NET, C),
    hk.find_class: (NEURON, 1, R[1, :1], R[0, :1]),
    hk.concatenate: (Q, 0),
    hk.delay_line: (C[0], 3),
    hk.field: (NEURON, EXTENT, 5),
    hk.from_idempotent: (R, R[0]),
    hk.from_matrix: (R + R.T, "hyperbolic"),
    hk.from_polar: (R, R[0], H),
    hk.hyperbolic: (R, R[0]),
    hk.linear: (C, C.T, C[0], "split_tanh", None),
    hk.matmul: (Q, R, None),
    hk.multiply: (C, C[0], None),
    hk.multiply_add: (Q, Q.T, R, None),
    hk.partitioned: ([hk.Piece.constant(0), hk.Piece.affine()], np.array([1.0]), "cos", 1, 2),
    hk.rotate: (H, R),
    hk.stack: (C, 1),
    hk.sweep: (NEURON, EXTENT, 5),
    hk.sweep_many: (C[:, :1], EXTENT, 5),
    hk.Algebra: (np.array([np.eye(2), R]), "mine"),
    hk.Dense: (C, C[0], "modrelu"),
    hk.HyperArray: (R, "dual"),
    hk.Nearest: (C,),
    hk.Network: (NET.layers, "modulus", LABELS),
    hk.Neuron: (C[0], 1j, "split_tanh"),
    hk.Plane: (C[0], C[1], R[0], EXTENT),
    hk.Plane.of_input: (C[0], 1, EXTENT),
    hk.Plane.of_columns: (R, 0, 1),
    hk.Plane.through: (C[0], C[1], R[0], 0.5),
    hk.Quadrant: (R[0], np.array([0, 1, 1, 0])),
    F.__call__: (C, None),
    F.backward: (C, C.T),
    F.jacobian: (Q,),
    F.wirtinger: (C,),
    NET.__call__: (C,),
    NET.backward: (C, C.T),
    NET.classify: (C,),
    NET.gradients: (C, C.T),
    NET.predict_proba: (C,),
    NET.scores: (R,),
    PLANE.at: (R, R[0]),
    PLANE.project: (C,),
    operator.add: (Q, R),
    operator.matmul: (Q, Q),
    operator.truediv: (Q, Q),
    Q.__pow__: (2,),
}


def spoiled(rng, value):
    """Usually the value itself; otherwise one of another size or kind, or plain junk."""
    chance = rng.random()
    if chance < 0.1:
        return copy.deepcopy(JUNK[rng.integers(len(JUNK))])
    if chance < 0.25:
        shape = tuple(rng.choice([0, 1, 2, 2, 2, 2, 4, 9], rng.integers(4)))
        values = np.array(rng.choice([0, 1, -2.5] * 5 + [1e30, 1e-40, np.nan, np.inf], shape))
        return [values, np.array(values * (1 + 1j)), hk.hyperbolic(values, 1)][rng.integers(3)]
    if chance < 0.35 and isinstance(value, np.ndarray | hk.HyperArray) and value.ndim:
        return np.repeat(value, rng.choice([0, 2, 300]), rng.integers(value.ndim))
    return value


def in_odd_memory(rng, array):
    unaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    forms = [
        unaligned,
        array.copy("F"),
        array.astype(array.dtype.newbyteorder()),
        np.stack([array, array], -1)[..., 0],
        np.broadcast_to(array.copy(), array.shape),
        np.flip(np.flip(array).copy()) if array.ndim else array.copy(),
    ]
    return forms[rng.integers(len(forms))]


def odd_and_clean(rng, value):
    """The same numbers twice: as someone may hold them, and as a plain array."""
    if isinstance(value, hk.HyperArray):
        parts = value.parts.astype(rng.choice(["f4", "f8"]), order="C")
        return hk.array(in_odd_memory(rng, parts), value.algebra), hk.array(parts, value.algebra)
    if not isinstance(value, np.ndarray):
        return copy.deepcopy(value), copy.deepcopy(value)
    clean = value.copy()
    pairs = [(in_odd_memory(rng, clean), clean)] * 3 + [(np.ma.array(clean.copy()), clean)]
    if clean.ndim and clean.size:
        pairs.append((clean.tolist(), clean.astype(np.array(clean.tolist()).dtype)))
    if clean.ndim in (1, 2) and clean.size:
        pairs.append(((pd.Series, pd.DataFrame)[clean.ndim - 1](clean.copy()), clean))
    if clean.dtype.kind == "c":
        pairs.append((np.rec.fromarrays([clean.real, clean.imag], names="real,imag"), clean))
    if clean.dtype.kind == "f":
        narrow = clean.astype(rng.choice(["f2", "f4", "i1"]))
        pairs.append((narrow, narrow.astype(np.float32)))
    return pairs[rng.integers(len(pairs))]


def contents(value):
    """A flat list of the arrays and names that a result consists of."""
    if isinstance(value, hk.HyperArray):
        return [value.algebra.name, value.parts.copy()]
    if isinstance(value, np.recarray):
        return [value.tobytes()]
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.DataFrame | float | complex):
        return [np.array(value)]
    if isinstance(value, dict):
        return contents(list(value.items()))
    if isinstance(value, list | tuple | hk.ManyRegions):
        return [item for part in value for item in contents(part)]
    attributes = {
        hk.Activation: "name parameters",
        hk.Algebra: "name table",
        hk.Dense: "weight bias activation activation_bias",
        hk.Field: "values",
        hk.Nearest: "codes",
        hk.Network: "layers readout classes",
        hk.Plane: "origin u v extent",
        hk.Quadrant: "levels classes",
        hk.Regions: "labels classes",
    }
    for kind, names in attributes.items():
        if isinstance(value, kind):
            return contents([getattr(value, name) for name in names.split()])
    return [repr(value)]


def assert_same(found, wanted, trial):
    assert (found == REFUSED, len(found)) == (wanted == REFUSED, len(wanted)), trial
    for a, b in zip(found, wanted, strict=True):
        if isinstance(b, np.ndarray) and b.dtype.kind in "fc":
            assert a.shape == b.shape, trial
            tolerance = 16 * np.finfo(b.dtype).eps  # NumPy's own loops round by the strides
            assert np.allclose(a, b, tolerance, 0, equal_nan=True), trial
        else:
            assert np.array_equal(a, b) or repr(a) == repr(b), trial  # labels may be NaN


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except (TypeError, ValueError) as error:
        assert str(error)
        return REFUSED
    return contents(result)


def test_every_public_function_is_tried():
    functions = {f for f in map(vars(hk).get, hk.__all__) if inspect.isfunction(f)}
    assert functions - set(CALLS) == {hk.load, hk.build_info}


@pytest.mark.parametrize("function", CALLS, ids=lambda f: f.__qualname__)
def test_odd_arguments(rng, function):
    accepted, names = 0, list(inspect.signature(function).parameters)
    for _ in range(TRIALS):
        given = list(CALLS[function])
        for place in rng.integers(len(given), size=2):
            given[place] = spoiled(rng, CALLS[function][place])
        odd, clean = map(list, zip(*(odd_and_clean(rng, value) for value in given), strict=True))
        for place, name in enumerate(names[: len(given)]):
            if name in ("out", "models"):  # here a list does not stand for an array
                odd[place] = copy.deepcopy(clean[place])
        inputs = [value for name, value in zip(names, odd, strict=False) if name != "out"]
        before, found = contents(inputs), outcome(function, *odd)
        assert_same(found, outcome(function, *clean), odd)
        assert_same(contents(inputs), before, odd)
        accepted += found != REFUSED
    assert accepted >= TRIALS / 4


def use_network(net):
    answers = [net(C), net.classify(C), net.predict_proba(C), hk.sweep(net, PLANE, 5)]
    net.fit(C, net.classes[[0, -1]], loss="cross_entropy", epochs=1, seed=0, progress=False)
    return answers, net(C)


def use_layer(layer):
    """Its answer is also that of a new layer with the attributes that it shows."""
    found = layer(C)
    fresh = hk.Dense(layer.weight, layer.bias, layer.activation, normalize=layer.normalize)
    if layer.activation_bias is not None:
        fresh.activation_bias = layer.activation_bias
    np.testing.assert_array_equal(hk.parts(found), hk.parts(fresh(C)))
    return found, use_network(hk.Network([layer]))


def use_numbers(z):
    assert z.parts.shape == (*z.shape, z.algebra.dim)
    return z * z, z @ z.T, abs(z), hk.activation("split_tanh")(z)


def use_algebra(algebra):
    assert algebra.table.shape == (algebra.dim,) * 3
    return algebra, use_numbers(hk.array(np.ones((2, 2, algebra.dim)), algebra))


def use_readout(readout):
    return use_network(hk.Network([hk.Dense(C[:1])], readout))


def use_plane(plane):
    return plane.points(3), plane.project(C), hk.sweep(NET, plane, 5)


# How to make each object, how to use it, and the attributes that may and may not be set.
OBJECTS = {
    "Dense": (
        lambda: hk.Dense(C[:1], 1, "modrelu"),
        use_layer,
        "weight bias activation activation_bias normalize trainable",
        "inputs outputs algebra",
    ),
    "Network": (NET.copy, use_network, "layers readout classes", "algebra dtype"),
    "Neuron": (lambda: hk.Neuron(C[0]), use_network, "layers readout classes", "weights bias"),
    "Nearest": (lambda: hk.Nearest(C[0]), use_readout, "codes", ""),
    "Quadrant": (lambda: hk.Quadrant(R[0], [0, 1, 1, 0]), use_readout, "levels classes", ""),
    "HyperArray": (Q.copy, use_numbers, "parts algebra", "shape dtype"),
    "Plane": (lambda: copy.deepcopy(PLANE), use_plane, "extent", "algebra vectors origin u v"),
    "Algebra": (lambda: hk.Algebra.clifford(1, 1), use_algebra, "", "name dim table scheme"),
    "Activation": (lambda: hk.activation("modrelu", b=-1), lambda f: f(C), "", "name parameters"),
}


def attributes(column):
    return [(kind, name) for kind, row in OBJECTS.items() for name in row[column].split()]


@pytest.mark.parametrize("kind, name", attributes(2))
def test_odd_values_for_setters(rng, kind, name):
    make, use = OBJECTS[kind][:2]
    untouched, accepted = outcome(use, make()), 0

    def set_and_use(value):
        target = make()
        if outcome(setattr, target, name, value) == REFUSED:
            assert_same(outcome(use, target), untouched, value)
            return REFUSED
        return outcome(use, target)

    for _ in range(TRIALS):
        odd, clean = odd_and_clean(rng, spoiled(rng, getattr(make(), name)))
        before, found = contents(odd), set_and_use(odd)
        assert_same(found, set_and_use(clean), odd)
        if name != "layers":  # a network trains the very layers that it was given
            assert_same(contents(odd), before, odd)
        accepted += found != REFUSED
    assert accepted >= TRIALS / 4


@pytest.mark.parametrize("kind, name", attributes(3))
def test_read_only_attributes(kind, name):
    target = OBJECTS[kind][0]()
    with pytest.raises(AttributeError):
        setattr(target, name, 3)


@pytest.mark.parametrize("kind, name", attributes(2) + attributes(3))
def test_reshaping_an_attribute_in_place_changes_nothing(kind, name):
    make, use = OBJECTS[kind][:2]
    target = make()
    value = getattr(target, name)
    if isinstance(value, np.ndarray | hk.HyperArray):
        array = value.parts if isinstance(value, hk.HyperArray) else value
        array.shape = (array.size, 1)
    found = outcome(use, target)
    if found != REFUSED:
        assert_same(found, outcome(use, make()), name)
