import io

import numpy as np
import pytest
from support import assert_close, numbers

import hyperkernels as hk

SQUARE = (-2, 2, -2, 2)
DISC = hk.Network([hk.Dense([[1 + 0j], [0]], [0, 1])], "modulus", ["out", "in"])


def nearest(codes, classes=None):
    return hk.Network([hk.Dense([[1 + 0j]])], hk.Nearest(codes), classes)


def test_a_discs_area_and_outline():
    r = hk.sweep(DISC, SQUARE, 500)
    assert r.areas() == pytest.approx({"in": np.pi, "out": 16 - np.pi}, rel=0.01)
    (curve,) = r.curves()
    assert curve.classes == ("out", "in") and np.array_equal(curve.points[0], curve.points[-1])
    assert abs(np.linalg.norm(curve.points, axis=1) - 1).max() < 0.008 / 100
    assert np.linalg.norm(np.diff(curve.points, axis=0), axis=1).sum() == pytest.approx(
        2 * np.pi, rel=1e-3
    )


def test_components():
    r = hk.sweep(lambda p: np.hypot(abs(p[:, 0]) - 1, p[:, 1]) < 0.5 + 0.1 * p[:, 0], SQUARE, 300)
    assert r.components() == {False: 1, True: 2}
    assert r.component_areas(True) == pytest.approx(np.pi * np.array([0.36, 0.16]), rel=0.03)


@pytest.mark.parametrize("slope", [2.4, -2.4])
def test_a_wedge_keeps_its_tip_and_xor_stays_in_pieces(slope):
    wedges = hk.sweep(hk.Neuron(hk.hyperbolic(1, slope)), (-1, 1, -1, 1))
    assert list(wedges.components().values()) == [1, 1, 1, 1]
    assert wedges.component_areas(1) == pytest.approx([wedges.areas()[1]])
    xor = hk.Neuron([1j], readout=hk.Quadrant(classes=[0, 1, 1, 0]))
    assert hk.sweep(xor, (-1, 1, -1, 1)).components() == {0: 2, 1: 2}


def test_classes_0_and_2_touch_without_a_sliver_of_1():
    (curve,) = hk.sweep(nearest([-1 - 0.3j, 100, 1 + 0.3j]), SQUARE, 64).curves()
    assert curve.classes == (0, 2) and abs(curve.points @ [1, 0.3]).max() < 1e-3


def test_curves_meet_at_junctions():
    curves = hk.sweep(
        nearest(np.exp(2j * np.pi * np.arange(3) / 3)), (-2, 2.1, -2, 2.2), 200
    ).curves()
    assert sorted(curve.classes for curve in curves) == [(0, 1), (0, 2), (1, 2)]
    ends = {tuple(min(curve.points[[0, -1]], key=np.linalg.norm)) for curve in curves}
    assert len(ends) == 1 and np.linalg.norm(ends.pop()) < 0.02


def test_curves_of_noise_take_each_edge_once(rng):
    noise = rng.integers(3, size=(30, 30))
    r = hk.sweep(lambda p: noise[*np.round(p).astype(int).T], (0, 29, 0, 29), 30)
    edges = np.count_nonzero(np.diff(noise, axis=0)) + np.count_nonzero(np.diff(noise, axis=1))
    points = np.unique(np.concatenate([curve.points for curve in r.curves()]), axis=0)
    assert np.count_nonzero((points % 1 == 0).any(axis=1)) == edges
    assert all(abs(np.diff(curve.points, axis=0)).max(initial=0) <= 1 for curve in r.curves())


def test_agreement_compares_labels_not_numbers():
    a, b = (
        hk.sweep(nearest(*case), SQUARE, 100) for case in [([-1, 1], [*"xy"]), ([2, 0], [*"yx"])]
    )
    assert a.agreement(b) == 0.75
    with pytest.raises(ValueError, match="grids differ"):
        a.agreement(hk.sweep(DISC, SQUARE, 99))


@pytest.mark.parametrize("readout, outputs", [("real", 4), ("modulus", 3), ("quadrant", 1)])
def test_normals_are_gradients_and_fields_follow_them(rng, readout, outputs):
    net = hk.Network.mlp(
        "hyperbolic", [3, 8, outputs], "split_tanh", readout=readout, dtype=float, seed=0
    )
    plane = hk.Plane(*numbers(rng, "hyperbolic", (3, 3)), (-1, 1, 0, 7))
    points = plane.points((4, 5))
    ranks = np.argsort(-net.scores(points), axis=-1)

    def margins(x):
        scores = np.take_along_axis(net.scores(x), ranks, axis=-1)
        return (
            net(x).parts[..., 0, :] if readout == "quadrant" else scores[..., :1] - scores[..., 1:3]
        )

    slopes = [
        (margins(points + 1e-6 * d) - margins(points - 1e-6 * d)) / 2e-6 for d in (plane.u, plane.v)
    ]
    np.testing.assert_allclose(
        hk.boundary_normals(net, points, plane), np.stack(slopes, -1), atol=1e-7
    )
    assert hk.boundary_normals(net, points[0, 0]).shape == (2, 6)
    for kind, wanted in [
        ("output", net(points).parts),
        ("margin", np.diff(np.sort(net.scores(points)))[..., -1]),
        ("probability", net.predict_proba(points)),
        ("angle", hk.boundary_angle(net, points, plane)),
    ]:
        assert_close(hk.field(net, plane, (4, 5), kind).values, wanted, factor=1e4)


def test_two_classes_have_one_normal_and_no_angle():
    assert_close(hk.boundary_normals(DISC, [[3 + 4j]]), np.array([[[0.6, 0.8]]]))
    with pytest.raises(ValueError, match="no angle"):
        hk.boundary_angle(DISC, [[1j]])
    with pytest.raises(ValueError, match="at="):
        hk.boundary_angle(DISC)


def picture(ax):
    ax.figure.savefig(io.BytesIO())
    return np.array(ax.images[-1].get_array()), [
        text.get_text() for text in ax.get_legend().get_texts()
    ]


def test_any_labels_give_the_same_picture(ax):
    images = []
    for classes in ([99, 100], [-1, 1], ["b", "g"], ["_hidden", r"$\frac$"]):
        assert hk.sweep(nearest([-1, 1], classes), SQUARE, 20).plot(ax) is ax
        image, names = picture(ax)
        assert names == [str(label) for label in classes]
        images.append(image)
    assert (np.array(images) == images[0]).all()


def test_sixteen_colours_are_shared_and_stable(ax):
    codes = (np.arange(4)[:, None] + 1j * np.arange(4)).ravel()
    hk.sweep(nearest(codes), (0, 3, 0, 3), 4).plot(ax, samples=codes, labels=np.arange(16))
    colours = picture(ax)[0].swapaxes(0, 1).reshape(16, 4)
    assert len(np.unique(colours, axis=0)) == 16
    assert np.allclose(255 * (0.65 + 0.35 * ax.collections[0].get_facecolors()), colours, atol=0.51)
    hk.sweep(nearest(codes), (2.9, 3, 2.9, 3), 4).plot(ax)
    assert (picture(ax)[0] == colours[15]).all()


def test_undefined_pixels_are_hatched(ax):
    r = hk.sweep(
        hk.Network([hk.Dense(np.complex64([[1]]), 0, "erf_lrelu")]), (-20, 20, -20, 20), 50
    )
    image, names = picture(r.plot(ax))
    assert np.array_equal(image[..., 3] == 0, r.undefined) and names[-1] == "undefined"
    assert ax.patches[0].get_hatch()


def test_samples_fade_with_their_distance(ax):
    r = hk.sweep(
        hk.Network([hk.Dense([[1, 1, 1]])]), hk.Plane.of_input([0, 0, 0], (0, 1), SQUARE), 9
    )
    r.plot(ax, samples=[[0, 0, 5], [1, 1, 1], [1, 0, 0]])
    far, near, on = ax.collections[0].get_facecolors()[:, 3]
    assert 0.25 < far < 0.35 < near < on == 1


@pytest.mark.parametrize("classes", [None, [0, 1, 1, 0]])
def test_the_angle_is_written_at_the_crossing(ax, classes):
    neuron = hk.Neuron(hk.hyperbolic(1, 2.4), 0.5, readout=hk.Quadrant(classes=classes))
    hk.sweep(neuron, SQUARE, 200).plot(ax, curves=True, normals=True, angle=True)
    assert [text.get_text() for text in ax.texts] == ["", "", "44.8°"]
    assert_close(np.array(ax.texts[-1].xy), neuron.crossing().parts[0], np.float32)


@pytest.mark.parametrize("kind", ["output", "margin", "probability", "angle"])
def test_fields_draw(ax, kind):
    field = hk.field(hk.Neuron(hk.hyperbolic(1, 0.3), 0, "sigmoid"), SQUARE, (6, 7), kind)
    assert field.plot(ax) is ax and ax.images[0].get_array().shape == (6, 7)
