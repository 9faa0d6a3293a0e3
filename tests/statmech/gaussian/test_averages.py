"""Two-point averages at any covariance. Closed forms and quadrature check each other, and both are checked
against derivatives by differences and against SciPy's integrals."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import statmech as sm
from statmech._gaussian.averages import BEND, SLOPE, VALUE, two_point

ORDERS = [VALUE, SLOPE, BEND]
RHO = np.array([-1, -1 + 1e-9, -0.99, -0.7, 0, 0.3, 0.93, 0.999, 1 - 1e-12, 1])
STEP = sm.Activation.from_function(lambda x: x > 0.5, kinks=[0.5], name="step")


def hidden(g):
    """g, with its closed form out of sight."""

    class Hidden(sm.Activation):
        _kinks = g._kinks

        def _value(self, x):
            return g._value(x)

        def _derivative(self, x):
            return g._derivative(x)

    return Hidden()


@pytest.mark.parametrize(
    ("g", "other"),
    [
        (sm.GELU(), sm.Erf(2)),
        (-2 * sm.ErfGELU(3, 0.4).centered(), sm.GELU(0.5).centered()),
        (sm.ReLU(), sm.LeakyReLU(0.2).centered()),
        (sm.GELU(300), sm.ReLU()),
    ],
    ids=str,
)
@pytest.mark.parametrize(("q1", "q2"), [(1, 1), (0.01, 3), (40, 0.6)])
def test_closed_forms_and_quadrature_agree(g, other, q1, q2):
    c = RHO * math.sqrt(q1 * q2)
    closed = two_point(g, other, c, q1, q2, ORDERS)
    np.testing.assert_allclose(two_point(hidden(g), other, c, q1, q2, ORDERS), closed, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("g", "other"),
    [(sm.ErfGELU(2, 0.3).centered(), sm.ErfGELU(1, 0.6).centered()), (sm.ELU(2), STEP)],
    ids=str,
)
def test_the_orders_are_the_derivatives(g, other):
    q1, q2, h = 0.7, 1.6, 1e-5 * np.array([[-1], [1]])
    c = np.array([-0.995, 0.2, 0.99]) * math.sqrt(q1 * q2)
    slope, bend = two_point(g, other, c, q1, q2, [SLOPE, BEND])
    np.testing.assert_allclose(
        np.diff(two_point(g, other, c + h, q1, q2)[0].T)[:, 0] / 2e-5, slope, atol=1e-8
    )
    np.testing.assert_allclose(np.diff(two_point(g, other, c, q1 + h, q2)[0].T)[:, 0] / 1e-5, bend, atol=1e-8)


@pytest.mark.parametrize("rho", [-0.9999, 0.5, 0.999])
def test_steps_against_scipy(rho):
    width1, width2 = 2.0, 0.8
    c, rest = rho * width1 * width2, math.sqrt(1 - rho * rho)

    def integrand(z):
        return stats.norm.pdf(z) * math.tanh(width1 * z) * special.ndtr((rho * z - 0.5 / width2) / rest)

    edge = 0.5 / width2 / rho
    points = edge + rest * np.array([-6, 0, 6])
    expected = integrate.quad(integrand, -12, 12, points=points, epsabs=1e-14, epsrel=1e-13)[0]
    assert two_point(sm.Tanh(), STEP, c, width1**2, width2**2)[0] == pytest.approx(expected, abs=1e-13)
    corner = stats.multivariate_normal([0, 0], [[width1**2, c], [c, width2**2]]).pdf([0.5, 0.5])
    assert two_point(STEP, STEP, c, width1**2, width2**2, [SLOPE])[0] == pytest.approx(corner, abs=1e-10)


def test_a_field_of_no_variance():
    value, slope, bend = two_point(sm.Softplus(), sm.ReLU(), 0, 0, 2 * math.pi, ORDERS)
    assert (value, slope) == pytest.approx((math.log(2), 1 / 4), abs=1e-14)
    assert bend == pytest.approx(1 / 4, abs=1e-7)
