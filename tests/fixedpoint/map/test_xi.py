import math
import sys
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fixedpoint as fp

# Computed with mpmath at 50 digits; each gain is the double as written.
REFERENCE = {
    1.0000000000000002: "2.5809568279517843535e-8",
    1.000000000001: "1.7321277960189952666e-6",
    1.000001: "0.0017320492486534756543",
    1.01: "0.17166177927933407847",
    1.5: "0.85855963664011036215",
    2.0: "0.95750402407726874068",
    5.0: "0.99990912171523255094",
    18.0: "0.9999999999999995361",
}


def brackets_the_root(a, x, ulps):
    """tanh(ax) − x, evaluated with 100 digits, changes sign within `ulps` of x."""
    with mpmath.workdps(100):
        margin = ulps * math.ulp(math.nextafter(x, 0))
        low, high = mpmath.mpf(x) - margin, mpmath.mpf(x) + margin
        return low > 0 and mpmath.tanh(a * low) > low and mpmath.tanh(a * high) < high


@pytest.mark.parametrize(("a", "expected"), REFERENCE.items())
def test_reference_values(a, expected):
    assert abs(fp.xi(a) - float(expected)) <= 2 * math.ulp(float(expected))
    assert mpmath.nstr(fp.xi(a, dps=30), 20) == expected


def test_within_two_ulp_in_every_regime():
    rng = np.random.default_rng(0)
    ticks = np.arange(1, 50) * 2.0**-52
    gains = np.concatenate(
        [1 + ticks, 2 - ticks, 2 + ticks, 1 + 2 ** rng.uniform(-52, 5, 1500), rng.uniform(1, 3, 1500)]
    )
    wrong = [a for a, x in zip(gains.tolist(), fp.xi(gains), strict=True) if not brackets_the_root(a, x, 2)]
    assert not wrong


@given(st.floats(1, 1e308, exclude_min=True))
def test_within_four_ulp_for_any_double(a):
    assert brackets_the_root(a, fp.xi(a), 4)


def test_limits_raise_no_floating_point_error():
    gains = [5e-324, 0.25, 0.5, 1, 20, 370, 1e308, math.inf]
    with np.errstate(all="raise"):
        assert fp.xi(gains).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
        assert fp.xi_derivative([5e-324, 1, 1e308, math.inf]).tolist() == [0, math.inf, 0, 0]
    assert fp.xi(gains, dps=15).astype(float).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("function", [fp.xi, fp.xi_derivative, lambda a: fp.gain_for(1 / np.asarray(a))])
def test_broadcasts_like_numpy(function):
    gains = np.linspace(1.1, 4, 60).reshape(6, 10)
    gains.setflags(write=False)
    assert isinstance(function(2), float)
    assert function([]).shape == (0,)
    one_by_one = [[function(a) for a in row] for row in gains.T[::2]]
    np.testing.assert_allclose(function(gains.T[::2]), one_by_one, rtol=1e-15)


@pytest.mark.parametrize("a", ["1.1", Fraction(11, 10), "7", "1." + "0" * 80 + "1"])
def test_any_precision_takes_exact_gains(a):
    x = fp.xi(a, dps=300)
    with mpmath.workdps(500):
        gain = mpmath.mpf(Fraction(a).numerator) / Fraction(a).denominator
        low, high = x * (1 - mpmath.mpf("1e-300")), x * (1 + mpmath.mpf("1e-300"))
        assert mpmath.atanh(low) / low < gain < mpmath.atanh(high) / high


def test_any_precision_keeps_an_mpf_and_the_global_precision():
    with mpmath.workdps(100):
        a = 1 + mpmath.mpf(2) ** -200
    assert float(fp.xi(a, dps=20)) == pytest.approx(math.sqrt(3) * 2**-100, rel=1e-15, abs=0)
    assert fp.xi(mpmath.inf, dps=20) == 1
    assert fp.xi([[2, 3]], dps=20).shape == (1, 2)
    assert mpmath.mp.dps == 15


@pytest.mark.parametrize("a", [1 + 2**-52, 1 + 1e-9, 1.01, 1.5, 1.999, 2, 3, 18, 40, 300])
def test_derivative_is_a_difference_quotient(a):
    h = Fraction(1, 10**40)
    above, below = fp.xi([Fraction(a) + h, Fraction(a) - h], dps=350)
    assert fp.xi_derivative(a) == pytest.approx(float((above - below) * 10**40 / 2), rel=1e-14, abs=0)


@given(st.floats(1e-3, 1, exclude_max=True))
def test_gain_for_inverts_xi(x):
    assert fp.xi(fp.gain_for(x)) == pytest.approx(x, rel=1e-15 / x**2)


def test_gain_for_tends_to_one():
    assert fp.gain_for([0, 5e-324, 1e-9]).tolist() == [1, 1, 1]
    assert fp.gain_for(1e-4) == pytest.approx(1 + 1e-8 / 3, rel=4e-16, abs=0)


@pytest.mark.parametrize("function", [fp.xi, fp.xi_derivative, fp.fixed_points, lambda a: fp.xi(a, dps=20)])
@pytest.mark.parametrize("a", [0, -1, math.nan, [2, -math.inf]])
def test_bad_gain(function, a):
    with pytest.raises(ValueError, match="a must be positive"):
        function(a)


@pytest.mark.parametrize("a", ["two", "-1", "1/0", mpmath.nan])
def test_bad_exact_gain(a):
    with pytest.raises(ValueError, match="a must be"):
        fp.xi(a, dps=20)


@pytest.mark.parametrize("dps", [0, 2.5, 10**9])
def test_bad_precision(dps):
    with pytest.raises(ValueError, match="dps must be an integer"):
        fp.xi(2, dps=dps)


@pytest.mark.parametrize("x", [-0.1, 1, math.nan])
def test_bad_fixed_point(x):
    with pytest.raises(ValueError, match=r"xi must be in \[0, 1\)"):
        fp.gain_for(x)


def test_many_digits_neither_read_nor_set_the_global_precision():
    seen = set()
    sys.setprofile(lambda *_: seen.add(mpmath.mp.prec))
    try:
        root = fp.xi("1.3", dps=60)
    finally:
        sys.setprofile(None)
    assert seen == {mpmath.mp.prec}
    assert isinstance(root, mpmath.mpf)
    with mpmath.workdps(80):
        assert abs(mpmath.tanh(13 * root / 10) - root) < 1e-60
