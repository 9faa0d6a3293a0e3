import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, special

import fixedpoint as fp
import statmech as sm

from_function = sm.Activation.from_function


def gaussian_mean(f, q):
    def integrand(z):
        return (f(math.sqrt(q) * z) + f(-math.sqrt(q) * z)) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return integrate.quad(integrand, 0, 12, epsabs=0, epsrel=1e-13)[0]


@pytest.mark.parametrize(
    ("g", "sigma_b2"),
    [
        (sm.Tanh(), 0.05),
        (sm.Tanh().normalized(), 3),
        (sm.GELU(), 0.5),
        (sm.Swish(), 1),
        (sm.ErfGELU(), 0.05),
        (from_function(special.expit), 0),
        (from_function(lambda x: np.where(x > 0, x, np.exp(x) - 1), kinks=[0]), 0.05),
    ],
    ids=str,
)
def test_solves_both_mean_field_equations(g, sigma_b2):
    point = fp.critical_point(g, sigma_b2=sigma_b2)
    q, sigma_w2 = point.q, point.sigma_w2
    assert sigma_w2 * gaussian_mean(lambda x: g(x) ** 2, q) + sigma_b2 == pytest.approx(q, rel=1e-11)
    assert sigma_w2 * gaussian_mean(lambda x: g.derivative(x) ** 2, q) == pytest.approx(1, rel=1e-11)
    assert point.stable is True


@pytest.mark.parametrize("gamma", [0.01, 1, 1e5])
def test_erf_against_its_closed_form(gamma):
    points = fp.critical_point(sm.Erf(gamma), [1e-12, 0.05, 1000])
    for bias, sigma_w2, q in zip(points.sigma_b2, points.sigma_w2, points.q, strict=True):
        with mpmath.workdps(50):
            # In terms of s = γ²q, E g² = (2/π) asin(s/(1 + s)) and E g′² = (2/π) γ²/√(1 + 2s).
            def needed(s, bias=bias):
                return s - mpmath.asin(s / (1 + s)) * mpmath.sqrt(1 + 2 * s) - bias * gamma**2

            s = float(mpmath.findroot(needed, (gamma**2 * q / 2, gamma**2 * q * 2), solver="anderson"))
        assert q == pytest.approx(s / gamma**2, rel=1e-11, abs=0)
        assert sigma_w2 == pytest.approx(math.pi / 2 * math.sqrt(1 + 2 * s) / gamma**2, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("g", "sigma_w2", "q"),
    [
        (sm.Tanh(), 1, 0),
        (sm.Erf(2), math.pi / 8, 0),
        (from_function(lambda x: special.expit(x) - 0.5), 16, 0),
        (sm.ReLU(), 2, 1),
        (sm.LeakyReLU(0.5), 1.6, 1),
        (from_function(abs, kinks=[0]), 1, 1),
    ],
    ids=str,
)
def test_without_biases(g, sigma_w2, q):
    point = fp.critical_point(g)
    assert (point.sigma_w2, point.q, point.stable) == (pytest.approx(sigma_w2, rel=1e-11), q, True)


def simulate(g, sigma_w2, sigma_b2, q, width=4000, depth=200):
    """A wide random network's late variance, and the log growth per layer of a small squared difference."""
    rng = np.random.default_rng(0)
    h, dh = math.sqrt(q) * rng.standard_normal(width), rng.standard_normal(width)
    variances, growth = [], []
    for _ in range(depth):
        # W acts on two vectors only, so two normal columns and a QR factor stand for all of it.
        R = np.linalg.qr(np.column_stack([g(h), g.derivative(h) * dh]), mode="r")
        h, dh = (math.sqrt(sigma_w2 / width) * rng.standard_normal((width, 2)) @ R).T
        h = h + math.sqrt(sigma_b2) * rng.standard_normal(width)
        variances.append(np.mean(h**2))
        growth.append(math.log(np.mean(dh**2)))
        dh = dh / math.sqrt(np.mean(dh**2))
    return np.mean(variances[20:]), np.mean(growth[20:])


def test_a_simulated_network_turns_chaotic_there():
    point = fp.critical_point(sm.Tanh(), 0.05)
    below, at, above = (simulate(sm.Tanh(), k * point.sigma_w2, 0.05, 1) for k in (0.85, 1, 1.15))
    assert at[0] == pytest.approx(point.q, rel=0.01)
    assert below[1] < -0.03 < -0.007 < at[1] < 0.007 < 0.03 < above[1]


def test_an_unstable_point_warns_and_a_simulated_network_leaves_it():
    with pytest.warns(UserWarning, match="sigma_b2 = 0.05 is unstable"):
        points = fp.critical_point(sm.GELU(), [0, 0.05, 0.5])
    assert points.stable.tolist() == [False, False, True]
    assert points.sigma_w2[0] == 4
    sigma_w2, q = points.sigma_w2[1], points.q[1]
    assert simulate(sm.GELU(), sigma_w2, 0.05, 0.7 * q)[0] < q / 2
    assert simulate(sm.GELU(), sigma_w2, 0.05, 1.5 * q)[0] > 100 * q


@pytest.mark.parametrize(
    ("g", "sigma_b2"),
    [
        (sm.ReLU(), 0.05),
        (sm.ReLU(), 1e-12),
        (from_function(lambda x: 2 * x), 1e-12),
        (sm.Softplus(), 0),
        (sm.Softplus(), 0.05),
        (from_function(np.square), 0),
        (from_function(np.sign, kinks=[0]), 0.05),
        (from_function(lambda x: np.sign(x) * abs(x) ** 0.6, kinks=[0]), 0.05),
    ],
    ids=str,
)
def test_no_critical_point(g, sigma_b2):
    with pytest.raises(ValueError, match="no critical point"):
        fp.critical_point(g, sigma_b2)


def test_a_point_lost_in_rounding_is_refused():
    with pytest.raises(sm.ConvergenceError, match="lost in rounding"):
        fp.critical_point(from_function(lambda x: np.clip(x, 0, 6), kinks=[0, 6]), 1e-12)


def test_shapes():
    biases = np.array([[0.0], [0.1]])
    assert fp.critical_point(sm.Tanh(), biases).q.shape == (2, 1)
    assert biases.flags.writeable
    assert isinstance(fp.critical_point(sm.Tanh(), 1).sigma_w2, float)


def test_bad_input():
    with pytest.raises(TypeError, match="g must be an Activation"):
        fp.critical_point(np.tanh)
    for sigma_b2 in (-0.1, math.nan, math.inf, 1e-20):
        with pytest.raises(ValueError, match="sigma_b2 must be"):
            fp.critical_point(sm.Tanh(), sigma_b2)
