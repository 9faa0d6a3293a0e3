"""Multiples of an activation, centering, and what a legend calls each."""

import math

import mpmath
import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser
from scipy import integrate, stats

import statmech as sm


def test_the_ways_to_write_a_multiple_agree():
    g = sm.GELU()
    assert 2 * g == g * 2 == np.float64(2) * g == g / 0.5 == 4 * (g / 2) == -(-2 * g)
    assert 1 * g == (2 * g) / 2 == g
    assert (2 * g).centered() == 2 * g.centered() == 2 * g.centered().centered()
    assert sm.Tanh().centered() == sm.Tanh()


@pytest.mark.parametrize("g", [sm.GELU(3), sm.LeakyReLU(0.3), sm.Mish(), sm.Sigmoid(), sm.ELU().normalized()])
def test_centering_removes_the_gaussian_mean(g):
    mean, _ = integrate.quad(lambda x: g(x) * stats.norm.pdf(x), -12, 12, points=[0], epsabs=1e-13)
    assert g.centered()(0.7) == pytest.approx(g(0.7) - mean, abs=1e-13)
    assert (g.centered().closed_form is None) == (g.closed_form is None)


@pytest.mark.parametrize("factor", [-3, 1e-9, 1e12])
@pytest.mark.parametrize("g", [sm.Erf(), sm.Swish()], ids=repr)
def test_alpha_c_goes_as_the_inverse_square_and_ignores_the_mean(g, factor):
    plain, scaled = (sm.SoftCommittee(h, 4).transition() for h in (g, factor * g.centered()))
    assert scaled.alpha_c * factor**2 == pytest.approx(plain.alpha_c, rel=1e-11)


def test_a_multiple_of_a_closed_form_keeps_arbitrary_precision():
    plain, scaled = (sm.SoftCommittee(g, 5).transition(dps=30).alpha_c for g in (sm.Erf(), 3 * sm.Erf()))
    with mpmath.workdps(40):
        assert abs(9 * scaled / plain - 1) < 1e-28


def test_a_centered_student_is_left_with_the_teachers_mean():
    error = sm.error_from_overlaps(Q=np.eye(4), R=np.eye(4), student=sm.ReLU().centered(), teacher=sm.ReLU())
    assert error == pytest.approx(4 / (2 * math.pi) / 2, rel=1e-13)


@pytest.mark.parametrize("factor", [0, math.nan, math.inf, 1e40])
def test_a_bad_factor(factor):
    with pytest.raises(ValueError, match="factor on an activation must be between"):
        factor * sm.GELU()


@pytest.mark.parametrize("factor", ["2", sm.GELU(), np.array([1.0, 2.0]), 1j])
def test_a_factor_that_is_not_one_real_number(factor):
    with pytest.raises(TypeError):
        factor * sm.GELU()


def test_the_print_is_the_code():
    for g in (sm.ELU() / 3, -sm.ReLU().centered(), (2 * sm.Mish()).normalized().centered()):
        assert eval(repr(g), vars(sm)) == g


def test_labels():
    make = sm.Activation.from_function
    labels = {
        sm.Erf(): "erf",
        sm.GELU(1e5): r"GELU ($\gamma = 10^{5}$)",
        2 * sm.ReLU().centered(): r"$2\,\times$ centered ReLU",
        make(lambda x: x * x): "$g$",
        make(np.sin): "sin",
        make(np.sin, name=r"$\broken$"): r"\$\broken\$",
    }
    for g, label in labels.items():
        assert g.label == label
        MathTextParser("path").parse(label)
