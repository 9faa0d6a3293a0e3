"""Values, derivatives, kernels and Hermite coefficients of the built-in activations."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from scipy import integrate, special

import statmech as sm

DEFINITIONS = {
    sm.GELU(): lambda x: x * mpmath.ncdf(x),
    sm.GELU(0.05): lambda x: x * mpmath.ncdf(0.05 * x),
    sm.GELU(7): lambda x: x * mpmath.ncdf(7 * x),
    sm.Erf(2): lambda x: mpmath.erf(2 * x / mpmath.sqrt(2)),
    sm.ErfGELU(1.5, 0.25): lambda x: (
        0.75 * x * mpmath.ncdf(1.5 * x) + mpmath.erf(1.5 * x / mpmath.sqrt(2)) / 4
    ),
    sm.ReLU(): lambda x: max(x, 0),
    sm.LeakyReLU(0.2): lambda x: x if x > 0 else 0.2 * x,
    sm.Tanh(): mpmath.tanh,
    sm.Swish(3): lambda x: x / (1 + mpmath.exp(-3 * x)),
    sm.Softplus(): lambda x: mpmath.log(1 + mpmath.exp(x)),
    sm.Sigmoid(): lambda x: 1 / (1 + mpmath.exp(-x)),
    sm.Mish(): lambda x: x * mpmath.tanh(mpmath.log(1 + mpmath.exp(x))),
    sm.ELU(): lambda x: x if x > 0 else mpmath.exp(x) - 1,
    sm.ELU(0.5): lambda x: x if x > 0 else (mpmath.exp(x) - 1) / 2,
    -2 * sm.GELU(): lambda x: -2 * x * mpmath.ncdf(x),
    3 * sm.ReLU().centered(): lambda x: 3 * (max(x, 0) - 1 / mpmath.sqrt(2 * mpmath.pi)),
    (sm.Sigmoid() / 2).centered(): lambda x: mpmath.tanh(mpmath.mpf(x) / 2) / 4,
}
each_activation = pytest.mark.parametrize("g", DEFINITIONS, ids=repr)


def polar_quadrature(g, c, q1, q2):
    """E[g(x) g(y)] in polar coordinates, where the kinks at x = 0 and y = 0 lie along rays."""
    shift = math.acos(c / math.sqrt(q1 * q2))
    nodes, weights = special.roots_legendre(60)

    def rule(edges):
        width = np.diff(edges)[:, None] / 2
        return (edges[:-1, None] + width * (nodes + 1)).ravel(), (width * weights).ravel()

    rays = np.array([0, math.pi, shift, shift + math.pi]) + math.pi / 2
    angle, by_angle = rule(np.unique([*rays, *(rays[:2] + math.pi / 2), rays[0] + 2 * math.pi]))
    radius, by_radius = rule(np.array([0, 1, 3, 10.0]))
    x, y = np.outer(radius, np.cos(angle)), np.outer(radius, np.cos(angle - shift))
    values = g(math.sqrt(q1) * x) * g(math.sqrt(q2) * y)
    return (by_radius * radius * np.exp(-(radius**2) / 2)) @ values @ by_angle / (2 * math.pi)


@each_activation
def test_value_and_derivative_follow_the_definition(g):
    x = [-6, -1.3, -0.01, 0.4, 2, 9]
    with mpmath.workdps(30):
        assert g(x) == pytest.approx([float(DEFINITIONS[g](mpmath.mpf(v))) for v in x], rel=1e-13, abs=1e-16)
        slopes = [float(mpmath.diff(DEFINITIONS[g], v)) for v in x]
    assert g.derivative(x) == pytest.approx(slopes, rel=1e-13, abs=1e-16)


@each_activation
def test_extreme_inputs_give_no_nan(g):
    x = [-math.inf, -1e300, 1e300, math.inf]
    assert not np.isnan([g(x), g.derivative(x)]).any()


@each_activation
@pytest.mark.parametrize(("q1", "q2"), [(1, 1), (0.3, 2.5)])
def test_kernel_against_quadrature(g, q1, q2):
    c = np.array([-1, -0.93, -0.4, 0, 0.7, 0.999, 1]) * math.sqrt(q1 * q2)
    assert g.kernel(c, q1, q2) == pytest.approx([polar_quadrature(g, v, q1, q2) for v in c], abs=1e-12)


@each_activation
def test_kernel_against_monte_carlo(g):
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[2, -0.6], [-0.6, 0.5]], 200_000).T
    products = g(x) * g(y)
    assert abs(g.kernel(-0.6, 2, 0.5) - products.mean()) < 4 * products.std() / math.sqrt(products.size)


@each_activation
def test_hermite_against_quadrature(g):
    def integrand(z):
        basis = special.eval_hermitenorm(np.arange(8), z) / np.sqrt(special.factorial(np.arange(8)))
        return g(z) * basis * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    expected, _ = integrate.quad_vec(integrand, -12, 12, points=[0], epsabs=1e-14, epsrel=0)
    assert g.hermite(8) == pytest.approx(expected, abs=1e-13)


@each_activation
def test_normalized_has_unit_variance(g):
    unit = g.normalized()
    assert polar_quadrature(unit, 1, 1, 1) - polar_quadrature(unit, 0, 1, 1) == pytest.approx(1, abs=1e-11)
    assert unit.kernel(0.3, 2, 1) == pytest.approx(polar_quadrature(unit, 0.3, 2, 1), abs=1e-11)


def test_normalizing_scales_alpha_by_the_variance():
    g = sm.GELU()
    plain, unit = (sm.SoftCommittee(h, 5).transition() for h in (g, g.normalized()))
    assert unit.alpha_c == pytest.approx(plain.alpha_c * (g.kernel(1) - g.kernel(0)), rel=1e-13)


@each_activation
def test_shapes_and_pickling(g):
    assert isinstance(g(1), float)
    assert isinstance(g.kernel(0), float)
    assert g.kernel([[0.1], [0.2]], [1, 2, 3]).shape == (2, 3)
    assert g.kernel([]).shape == (0,)
    assert g.kernel(0, 0, 0) == pytest.approx(g(0) ** 2)
    assert pickle.loads(pickle.dumps(g)) == g


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sm.GELU(0), ValueError, "gamma must be positive"),
        (lambda: sm.Erf(math.nan), ValueError, "gamma must be positive"),
        (lambda: sm.Swish("1"), TypeError, "gamma must be a real number"),
        (lambda: sm.GELU([1, 2]), TypeError, "gamma must be a single number"),
        (lambda: sm.ErfGELU(delta=1.5), ValueError, r"delta must be in \[0, 1\]"),
        (lambda: sm.GELU().kernel(1.1), ValueError, "c must be at most"),
        (lambda: sm.GELU().kernel(0, -1), ValueError, "q1 must be non-negative"),
        (lambda: sm.GELU().hermite(2.5), ValueError, "n must be an integer"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
