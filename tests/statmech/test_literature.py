"""The rows of docs/literature.md: our numbers beside those that others have published."""

import math

import mpmath
import numpy as np
import pytest

import statmech as sm


def transition(g, K, **temperature):
    return sm.SoftCommittee(g, K, **temperature).transition()


def test_biehl_schloesser_ahr_erf_is_continuous_for_two_units_only():
    assert [transition(sm.Erf(), K).continuous for K in (2, 3, 10, math.inf)] == [True, False, False, False]


def test_biehl_schloesser_ahr_the_plateau_outlasts_the_transition_by_a_factor_of_K():
    narrow, wide = transition(sm.Erf(), 10**4), transition(sm.Erf(), 10**6)
    assert wide.alpha_c / narrow.alpha_c == pytest.approx(1, rel=1e-3)
    assert wide.alpha_d / narrow.alpha_d == pytest.approx(100, rel=1e-3)


def test_oostwal_straat_biehl_wide_relu_specializes_at_two_pi():
    assert transition(sm.ReLU(), math.inf).alpha_c == pytest.approx(2 * math.pi, rel=1e-14)


def test_oostwal_straat_biehl_relu_is_continuous_only_at_both_ends():
    assert [transition(sm.ReLU(), K).continuous for K in (2, 3, 10, math.inf)] == [True, False, False, True]


def test_oostwal_straat_biehl_the_two_specializations_of_wide_relu_have_one_error():
    machine = sm.SoftCommittee(sm.ReLU(), math.inf)
    usual, anti = (machine.learning_curve(10, branch) for branch in ("specialized", "antispecialized"))
    assert anti.R < 0 < usual.R
    assert anti.eps_g == pytest.approx(usual.eps_g, rel=1e-12)


@pytest.mark.parametrize("beta", [0.1, 1, 10])
def test_afanah_rosenow_the_replica_transition_of_wide_relu_is_continuous(beta):
    assert transition(sm.ReLU(), math.inf, beta=beta, approximation="replica").continuous
    assert not transition(sm.Erf(), math.inf, beta=beta, approximation="replica").continuous


def test_saad_solla_plateau():
    K, rate = 3, 1e-6
    pair = sm.TeacherStudent(sm.Erf(), K, readout=1, teacher_readout=1)
    state = pair.online(200 / rate, rate, Q=np.full((K, K), 0.1), R=np.full((K, K), 0.01))
    assert state.eps_g == pytest.approx(K / 6 - K**2 / math.pi * math.asin(1 / (2 * K)), rel=1e-5)
    assert state.Q == pytest.approx(1 / (2 * K - 1), rel=1e-5)
    assert state.R == pytest.approx(1 / math.sqrt(K * (2 * K - 1)), rel=1e-5)


@pytest.mark.parametrize(("g", "rate"), [(sm.Erf(), math.pi * math.sqrt(5 / 3)), (sm.ReLU(), 2)])
def test_the_largest_learning_rate_of_one_unit(g, rate):
    assert sm.TeacherStudent(g, K=1).max_learning_rate() == pytest.approx(rate, rel=1e-9)


def test_barbier_and_others_bayes_optimal_relu():
    def saddle(q):
        n = lambda c: (mpmath.sqrt(1 - c * c) + c * mpmath.asin(c)) / (2 * mpmath.pi)  # noqa: E731
        return 0.6 * mpmath.asin(q) / (2 * mpmath.pi) / (n(1) - n(q) + 1e-5) - q / (1 - q)

    q = sm.BayesOptimal(sm.ReLU(), math.sqrt(1e-5)).learning_curve([0.6, 0.8, 1], "uninformed").q
    assert q[1:] == pytest.approx([0.412372, 0.831397], abs=5e-7)
    # Their first value, 0.051164, is 5.2e-7 below the root.
    assert q[0] == pytest.approx(float(mpmath.findroot(saddle, 0.051164)), rel=1e-12)
    assert math.floor(q[0] * 1e6) == 51164


@pytest.mark.parametrize(
    ("g", "gain"), [(sm.GELU(), 1.7015), (sm.ReLU(), 1.7140), (sm.Swish(), 1.7881), (sm.Tanh(), 1.5939)]
)
def test_the_sampled_gains_of_normalizer_free_networks(g, gain):
    # Their ReLU, whose gain is known exactly, is off by 7e-4.
    assert g.normalized()(1.0) / g(1.0) == pytest.approx(gain, rel=1e-3)
