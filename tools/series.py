"""Fit the polynomials of the vector maths: python tools/series.py > .../base/series.pxi"""

import textwrap

from mpmath import mp

mp.dps = 60


def chebyshev(function, low, high):
    return lambda terms: mp.chebyfit(function, [low, high], terms)


def weideman_scale(terms):
    return mp.sqrt(terms / mp.sqrt(2))


def weideman(terms):
    """Fourier coefficients of exp(-t²)(L² + t²) at t = L tan(θ/2) (Weideman, 1994)."""
    scale, points = weideman_scale(terms), 8 * terms
    angles = [mp.pi * k / points for k in range(1 - points, points)]
    heights = [mp.exp(-(t**2)) * (scale**2 + t**2) for t in (scale * mp.tan(a / 2) for a in angles)]
    return [
        mp.fdot(heights, [mp.cos(n * a) for a in angles]) / (2 * points)
        for n in range(terms, 0, -1)
    ]


def exp_tail(r):
    return (mp.expm1(r) - r) / r**2 if abs(r) > 1e-20 else 0.5


OCTANT = (mp.pi / 4) ** 2 * 1.01
FADDEEVA_TERMS = (16, 40)
REAL_SERIES = {
    "exp_series": ("(exp(t) - 1 - t) / t² for |t| <= log(2) / 2",
                   chebyshev(exp_tail, -0.347, 0.347), (5, 11)),
    "double_sine_series": ("sin(2a) / a at t = a², for |a| <= π / 4",
                           chebyshev(lambda t: 2 * mp.sinc(2 * mp.sqrt(t)), 0, OCTANT), (5, 9)),
    "squared_sine_series": ("(sin(a) / a)² at t = a², for |a| <= π / 4",
                            chebyshev(lambda t: mp.sinc(mp.sqrt(t)) ** 2, 0, OCTANT), (5, 8)),
}  # fmt: skip


def show(header, meaning, evaluate, fit, counts):
    print(f'\n\ncdef inline {header} noexcept nogil:\n    """{meaning}."""')
    for terms, indent, digits in zip(counts, (8, 4), (9, 17), strict=True):
        margin = " " * indent
        numbers = ", ".join(f"{float(c):.{digits}g}" for c in fit(terms))
        body = textwrap.indent(textwrap.fill(numbers, 95 - indent), margin + "    ")
        print("    if SINGLE:\n" * (indent == 8), end="")
        print(f"{margin}return {evaluate}(t, {terms}, [\n{body}\n{margin}])")


print("# Polynomial coefficients, highest power first. tools/series.py fits them.")
for name, (meaning, fit, counts) in REAL_SERIES.items():
    show(f"Lanes {name}(Lanes t)", meaning, "horner", fit, counts)
show("Complex faddeeva_series(Complex t)", "Weideman's polynomial, for |t| <= 1",
     "complex_horner", weideman, FADDEEVA_TERMS)  # fmt: skip
single, double = (float(weideman_scale(terms)) for terms in FADDEEVA_TERMS)
print("\n\ncdef inline real faddeeva_scale() noexcept nogil:")
print(f"    return {single} if SINGLE else {double}")
