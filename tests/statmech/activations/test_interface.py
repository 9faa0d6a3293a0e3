"""What other packages, and users who subclass, can rely on."""

import math

import numpy as np
import pytest
from scipy import special

import statmech as sm


class Bare(sm.Activation):
    def __call__(self, x):
        return np.sin(x)


class Shifted(sm.GELU):
    """Its kernel would be that of GELU."""

    def __call__(self, x):
        return super().__call__(x) + 1


class Steeper(sm.Tanh):
    def derivative(self, x):
        return 2 * super().derivative(x)


@pytest.mark.parametrize("kind", [sm.Activation, Bare, Shifted, Steeper])
def test_a_subclass_that_the_averages_would_not_follow_is_refused(kind):
    with pytest.raises(TypeError, match=r"Activation\.from_function"):
        kind()


def test_other_subclasses_work():
    class Named(sm.Erf):
        def __repr__(self):
            return "mine"

    class Sine(sm.Activation):
        def _value(self, x):
            return np.sin(x)

        def _derivative(self, x):
            return np.cos(x)

    assert Named().kernel(1) == pytest.approx(1 / 3, rel=1e-14)
    assert Sine().kernel(0.4) == pytest.approx(math.sinh(0.4) / math.e, rel=1e-12)


@pytest.mark.parametrize(
    "g", [sm.ErfGELU(2, 0.3), sm.LeakyReLU(0.2).normalized(), -3 * sm.GELU().centered()], ids=str
)
def test_the_closed_form_is_the_function(g):
    gamma, gelu, erf, linear, constant = g.closed_form
    x = np.array([-1.3, -0.2, 0.7, 2.0])
    expected = gelu * x * special.ndtr(gamma * x) + erf * special.erf(gamma * x / math.sqrt(2)) + linear * x
    assert g(x) == pytest.approx(expected + constant, rel=1e-14)


def test_a_numerical_activation_has_no_closed_form():
    assert sm.Tanh().closed_form is None
    assert sm.Tanh().normalized().closed_form is None


def test_continuous():
    assert sm.ReLU().continuous
    assert not sm.Activation.from_function(np.sign, kinks=[0]).normalized().continuous


def test_averager():
    g = sm.Activation.from_function(np.sin)
    assert g.averager(2)(lambda x: g(x) ** 2) == pytest.approx((1 - math.exp(-4)) / 2, rel=1e-13)
    with pytest.raises(ValueError, match="q must be non-negative"):
        g.averager(-1)
