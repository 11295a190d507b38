import numpy as np
import pytest
from support import assert_close, numbers

import hyperkernels as hk


def test_polar_form_in_all_four_sectors():
    z = hk.hyperbolic([5, 3, -5, -3], [3, 5, 3, -5])
    modulus, angle, sector = hk.polar(z)
    assert modulus.tolist() == [4] * 4
    np.testing.assert_allclose(angle, np.log(2) * np.array([1, 1, -1, 1]))
    assert sector.parts.tolist() == [[1, 0], [0, 1], [-1, 0], [0, -1]]
    assert_close(hk.from_polar(modulus, angle, sector), z.parts)


def test_polar_form_round_trips_near_the_diagonals(rng):
    x = rng.standard_normal(200)
    z = hk.hyperbolic(x, x * (1 + rng.standard_normal(200) * 10 ** rng.uniform(-12, 1, 200)))
    np.testing.assert_allclose(hk.from_polar(*hk.polar(z)).parts, z.parts, rtol=1e-12)


def test_zero_divisors_have_no_polar_form():
    z = hk.hyperbolic([2, 2, 0, 2], [2, -2, 0, 1])
    assert hk.is_zero_divisor(z).tolist() == [True, True, False, False]
    assert np.isnan(hk.polar(z).angle).tolist() == [True, True, True, False]
    assert hk.quadratic_form(hk.hyperbolic(1, 2)) == -3


def test_rotation_keeps_the_quadratic_form(rng):
    z, angle = numbers(rng, "hyperbolic", (50,)), rng.uniform(-3, 3, 50)
    turned = hk.rotate(z, angle)
    assert_close(turned, (z * hk.hyperbolic(np.cosh(angle), np.sinh(angle))).parts)
    np.testing.assert_allclose(hk.quadratic_form(turned), hk.quadratic_form(z), atol=1e-11)


def test_matrix_form_and_idempotent_basis_carry_products(rng):
    a, b = numbers(rng, "hyperbolic", (9,)), numbers(rng, "hyperbolic", (9,))
    assert hk.to_matrix(hk.hyperbolic(1, 2)).tolist() == [[1, 2], [2, 1]]
    assert_close(hk.from_matrix(hk.to_matrix(a) @ hk.to_matrix(b)), (a * b).parts)
    products = np.multiply(hk.to_idempotent(a), hk.to_idempotent(b))
    assert_close(hk.from_idempotent(*products), (a * b).parts)
    with pytest.raises(ValueError, match="not that of any hyperbolic"):
        hk.from_matrix([[1, 2], [3, 4]])
