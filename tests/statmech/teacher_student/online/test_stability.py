"""The largest learning rate, and what happens past it."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import statmech as sm


@pytest.mark.parametrize(("g", "rate"), [(sm.Erf(), math.pi * math.sqrt(5 / 3)), (sm.ReLU(), 2)], ids=str)
def test_the_known_rates_of_one_unit(g, rate):
    assert sm.TeacherStudent(g, 1).max_learning_rate() == pytest.approx(rate, rel=1e-10)


@pytest.mark.parametrize("g", [sm.GELU(), sm.Tanh(), sm.ELU(), sm.LeakyReLU(0.3)], ids=str)
def test_one_unit_of_any_activation(g):
    def moment(n):
        return integrate.quad(lambda z: g.derivative(1.5 * z) ** n * stats.norm.pdf(z), -9, 9, points=[0])[0]

    pair = sm.TeacherStudent(g, 1, T=[[2.25]], readout=0.5, teacher_readout=0.5)
    assert pair.max_learning_rate() == pytest.approx(2 * moment(2) / moment(4) / 0.25, rel=1e-8)


CORRELATED = [[1, 0.4], [0.4, 0.8]]
UNEQUAL = {"readout": [1, 0.6], "teacher_readout": [1, 0.6]}


@pytest.mark.parametrize(
    ("pair", "copy"),
    [
        (sm.TeacherStudent(sm.Erf(), 3), np.eye(3)),
        (sm.TeacherStudent(sm.GELU(), 2, **UNEQUAL), np.eye(2)),
        (sm.TeacherStudent(sm.GELU(), 2, T=CORRELATED), np.eye(2)),
        (sm.TeacherStudent(sm.ReLU(), 2, T=CORRELATED, **UNEQUAL), np.eye(2)),
        (sm.TeacherStudent(sm.ReLU(), 2, readout=2, teacher_readout=1), np.eye(2) / 2),
        (
            sm.TeacherStudent(sm.Erf(2), 2, teacher=sm.Erf(), readout=[1, -1], teacher_readout=1),
            np.diag([0.5, -0.5]),
        ),
        (sm.TeacherStudent(sm.Erf(), 2, M=1, readout=0.5, teacher_readout=1), np.ones((2, 1))),
        (sm.TeacherStudent(sm.Erf(), 2, M=1, readout=1, teacher_readout=1), np.eye(2, 1)),
    ],
    ids=["erf", "unequal", "correlated", "correlated ReLU", "shorter", "flipped", "shared", "idle"],
)
def test_a_run_near_the_teacher_turns_at_that_rate(pair, copy):
    rate, R = pair.max_learning_rate(), copy @ pair.T
    for factor, grows in ((0.995, False), (1.005, True)):
        curve = pair.online([60, 80], factor * rate, Q=R @ copy.T + 1e-8 * np.eye(pair.K), R=R)
        assert (curve.eps_g[1] > curve.eps_g[0]) == grows


def test_a_correlated_teacher_without_a_closed_form_agrees_with_its_closed_twin():
    twin = sm.Activation.from_function(lambda x: sm.GELU()(x))
    sampled, closed = (sm.TeacherStudent(g, 2, T=CORRELATED).max_learning_rate() for g in (twin, sm.GELU()))
    assert sampled == pytest.approx(closed, rel=1e-4)


@pytest.mark.parametrize(
    "options", [{"M": 3}, {"teacher": sm.ReLU()}, {"readout": 0.3}, {"M": 1}], ids=lambda x: str(list(x))
)
def test_a_student_that_cannot_equal_its_teacher_has_no_such_rate(options):
    with pytest.raises(ValueError, match="no student can equal its teacher"):
        sm.TeacherStudent(sm.GELU(), 2, **options).max_learning_rate()


@pytest.mark.parametrize("g", [sm.GELU(), sm.ReLU(), sm.LeakyReLU(1)], ids=str)
@pytest.mark.parametrize("rate", [5, 1e6])
def test_divergence_raises_and_names_the_rate(g, rate):
    with pytest.raises(sm.ConvergenceError, match=r"diverged near t = .*learning_rate = (5|1e\+06)$"):
        sm.TeacherStudent(g, 2).online(1e3, rate, rng=0)


@pytest.mark.parametrize(("g", "t", "rate"), [(sm.Erf(), 1e3, 20), (sm.ReLU(), 3, 5)], ids=str)
def test_weights_that_are_diverging_but_still_in_range_warn(g, t, rate):
    with pytest.warns(RuntimeWarning, match=f"diverging.*learning_rate = {rate}") as caught:
        curve = sm.TeacherStudent(g, 2).online(t, rate, rng=0)
    assert caught[0].filename == __file__
    assert np.isfinite(curve.eps_g)


def test_a_student_that_must_grow_long_is_not_called_diverging():
    curve = sm.TeacherStudent(sm.ReLU(), 1, readout=0.05).online([300, 1e5], 1.0, rng=0)
    assert curve.Q[-1] == pytest.approx(400)
