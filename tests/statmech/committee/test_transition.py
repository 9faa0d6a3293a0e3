"""Transitions at high temperature."""

import itertools
import math

import mpmath
import numpy as np
import pytest

import statmech as sm
from tests.statmech.oracle import REFERENCE, Exact, machine_of, mp

ALPHAS = ("alpha_s", "alpha_c", "alpha_d")
CLOSED = [row for row in REFERENCE["transitions"] if row["activation"] not in ("tanh", "silu", "softplus")]
CORNERS = [sm.ErfGELU(gamma, delta) for gamma in (0.05, 1000) for delta in (0, 1e-4, 0.5, 1)]


@pytest.mark.parametrize("row", REFERENCE["transitions"], ids=lambda row: str(machine_of(row)))
def test_reference_values(row):
    t = machine_of(row).transition()
    for name in ALPHAS:
        assert getattr(t, name) == pytest.approx(float(row[name]), rel=1e-12 if row in CLOSED else 1e-10)
    assert t.jump == pytest.approx(float(row["jump"]), abs=1e-10)
    assert t.continuous is (float(row["jump"]) == 0)


@pytest.mark.parametrize("row", [row for row in CLOSED if row.get("delta") != "0.1"][::3], ids=str)
def test_arbitrary_precision_has_all_reference_digits(row):
    t = machine_of(row).transition(dps=40)
    assert mpmath.mp.dps == 15
    for name in (*ALPHAS, "jump"):
        value, expected = getattr(t, name), mp.mpf(row[name])
        assert isinstance(value, mpmath.mpf)
        assert value == expected or abs(mp.mpf(value) / expected - 1) < 1e-18


def test_arbitrary_precision_balances_the_printed_free_energy():
    machine = sm.SoftCommittee(sm.Erf(), 5)
    alpha_c, exact = machine.transition(dps=40).alpha_c, Exact(machine)
    near = float(alpha_c)
    states = [machine.learning_curve(near, branch) for branch in ("specialized", "unspecialized")]
    one, other = (exact.refine(near, state.R, state.S, state.C) for state in states)
    # d(βf)/dα is ε_g, so one Newton step from the nearest double is good to 30 digits.
    crossing = near - (one["free_energy"] - other["free_energy"]) / (one["eps_g"] - other["eps_g"])
    assert abs(crossing / mp.mpf(alpha_c) - 1) < 1e-29


@pytest.mark.parametrize(("g", "K"), list(itertools.product(CORNERS, [2, 3, 10**6, math.inf])), ids=str)
def test_corners_against_arbitrary_precision(g, K):
    machine = sm.SoftCommittee(g, K)
    t, precise = machine.transition(), machine.transition(dps=20)
    for name in (*ALPHAS, "onset_slope"):
        assert getattr(t, name) == pytest.approx(float(getattr(precise, name)), rel=1e-12, abs=0)
    assert t.jump == pytest.approx(float(precise.jump), rel=1e-5, abs=0)
    assert t.alpha_s <= t.alpha_c <= t.alpha_d


@pytest.mark.parametrize(("gamma", "delta"), [(1, 0.75), (0.05, 0.01), (1000, 0.5), (3, 0)])
def test_the_papers_slope_of_erfgelu(gamma, delta):
    expected = (
        -4 * math.pi * gamma**2 * (gamma**2 + 1) ** 3 * delta**2 / ((gamma**2 + 2) ** 4 * (delta - 1) ** 4)
    )
    t = sm.SoftCommittee(sm.ErfGELU(gamma, delta), math.inf).transition()
    assert t.onset_slope == pytest.approx(expected, rel=1e-12, abs=0)
    assert t.continuous is (delta == 0)


@pytest.mark.parametrize("g", [sm.GELU(), sm.Erf(), sm.LeakyReLU(0.3)], ids=str)
def test_onset_slope_against_the_printed_equations(g):
    machine, step = sm.SoftCommittee(g, 5), 1e-8
    t = machine.transition()
    foot = machine.learning_curve(t.alpha_d, "unspecialized")
    up, down = (Exact(machine).alpha_at(Delta, t.alpha_d, foot.S, foot.C) for Delta in (step, -step))
    assert t.onset_slope == pytest.approx(float((up - down) / (2 * step)), rel=1e-11)


def test_the_order_follows_from_the_structure():
    faint = sm.SoftCommittee(sm.GELU(0.05), 10**6).transition()
    assert not faint.continuous
    assert faint.jump == pytest.approx(8e-12, rel=0.1, abs=0)
    assert sm.SoftCommittee(sm.Erf(), 2).transition().onset_slope == 0
    assert sm.SoftCommittee(sm.Erf(), math.inf).transition().onset_slope == -math.inf


def test_the_jump_of_gelu_falls_as_one_over_K():
    jumps = np.array([sm.SoftCommittee(sm.GELU(), K).transition().jump for K in (1e4, 1e6, 1e8)])
    assert jumps[:-1] / jumps[1:] == pytest.approx(100, rel=1e-3)


@pytest.mark.parametrize(
    "machine", [sm.SoftCommittee(sm.GELU(), 1), sm.SoftCommittee(sm.LeakyReLU(1), 4)], ids=str
)
@pytest.mark.parametrize("dps", [None, 30])
def test_no_transition(machine, dps):
    t = machine.transition(dps=dps)
    assert (t.alpha_s, t.alpha_c, t.alpha_d, t.jump, t.continuous) == (math.inf, math.inf, math.inf, 0, True)


def test_gelu_alpha_c():
    gammas = [0.05, 1, math.sqrt(2), 1000]
    solved = [sm.SoftCommittee(sm.GELU(gamma), math.inf).transition().alpha_c for gamma in gammas]
    assert sm.gelu_alpha_c(gammas) == pytest.approx(solved, rel=1e-13)
    assert sm.gelu_alpha_c([1e200, math.inf]) == pytest.approx(2 * math.pi)
    assert sm.gelu_alpha_c(math.sqrt(2) + np.array([-1e-4, 0, 1e-4])).argmin() == 1
    with pytest.raises(ValueError, match="gamma must be positive"):
        sm.gelu_alpha_c([1, 0])


def test_dps_is_refused_where_it_cannot_be_kept():
    with pytest.raises(ValueError, match="closed-form kernel"):
        sm.SoftCommittee(sm.Tanh(), 5).transition(dps=30)
    with pytest.raises(ValueError, match="dps must be an integer"):
        sm.SoftCommittee(sm.GELU(), 5).transition(dps=0)
