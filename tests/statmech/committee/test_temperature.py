"""The annealed and the replica-symmetric approximation."""

import math

import numpy as np
import pytest
from scipy import optimize

import statmech as sm
from tests.statmech.committee.test_learning_curve import assert_exact
from tests.statmech.oracle import REFERENCE, Exact, brute_force, machine_of, mp

pytestmark = pytest.mark.filterwarnings("ignore::statmech.ApproximationWarning")  # test_caution.py tests it
SETTINGS = [(1, "annealed"), (2, "annealed"), (5, "annealed"), (math.inf, "annealed"), (math.inf, "replica")]


def replica(g, beta):
    return sm.SoftCommittee(g, math.inf, beta=beta, approximation="replica")


@pytest.mark.parametrize("row", REFERENCE["replica"], ids=lambda row: str(machine_of(row)))
def test_replica_reference_values(row):
    curve = machine_of(row).learning_curve(float(row["alpha"]))
    for name in ("R", "q", "eps_g"):
        assert getattr(curve, name) == pytest.approx(float(row[name]), rel=1e-12)


@pytest.mark.parametrize(("K", "approximation"), SETTINGS)
@pytest.mark.parametrize("g", [sm.GELU(), sm.Erf(1000), sm.ErfGELU(0.05, 0.3)], ids=str)
def test_states_are_stationary_at_low_temperature(g, K, approximation):
    machine = sm.SoftCommittee(g, K, beta=100, approximation=approximation)
    for alpha, branch in (0.5, "equilibrium"), (1e4, "equilibrium"), (1e6, "unspecialized"):
        curve = machine.learning_curve(alpha, branch)
        assert_exact(machine, curve)
        assert machine.free_energy(alpha, curve.R, curve.S, curve.C) == pytest.approx(
            curve.free_energy, rel=1e-8
        )


@pytest.mark.parametrize(("K", "approximation"), SETTINGS[1:])
@pytest.mark.parametrize("g", [sm.ReLU(), sm.Erf()], ids=str)
def test_transitions_against_the_printed_free_energy(g, K, approximation):
    machine = sm.SoftCommittee(g, K, beta=100, approximation=approximation)
    t, precise, exact = machine.transition(), machine.transition(dps=25), Exact(machine)
    assert t.to_dict() == pytest.approx(
        {name: type(t.to_dict()[name])(x) for name, x in precise.to_dict().items()}, rel=1e-10
    )
    curves = [machine.learning_curve(t.alpha_c * (1 + 1e-12), b) for b in ("specialized", "unspecialized")]
    one, other = (exact.refine(c.alpha, c.R, c.S, c.C, c.q) for c in curves)
    assert abs(one["free_energy"] - other["free_energy"]) < 1e-12
    if not t.continuous:
        assert float(one["R"] - one["S"]) == pytest.approx(t.jump, abs=1e-6)
    assert machine.alpha_at(np.linspace(0, 0.999, 5000)).min() == pytest.approx(t.alpha_s, rel=1e-6)


@pytest.mark.parametrize(("K", "approximation"), SETTINGS)
@pytest.mark.parametrize("beta", [0, 1e-9])
def test_both_tend_to_high_temperature(K, approximation, beta):
    g = sm.ErfGELU(2, 0.6)
    hot, warm = sm.SoftCommittee(g, K), sm.SoftCommittee(g, K, beta=beta, approximation=approximation)
    assert warm.transition().to_dict() == pytest.approx(hot.transition().to_dict(), rel=1e-8, nan_ok=True)
    for name in ("R", "eps_g", "free_energy"):
        values = [getattr(machine.learning_curve([0, 2, 80]), name) for machine in (warm, hot)]
        assert values[0] == pytest.approx(values[1], rel=1e-8)


@pytest.mark.parametrize(
    "g", [sm.Erf(), sm.Activation.from_function(lambda x: np.sin(2 * x))], ids=["erf", "sine"]
)
def test_annealed_equilibrium_against_brute_force(g):
    machine = sm.SoftCommittee(g, 3, beta=30, approximation="annealed")
    curve = machine.learning_curve(machine.transition().alpha_c * np.array([0.3, 0.99, 1.01]))
    assert curve.free_energy == pytest.approx(
        [brute_force(machine, alpha)[0] for alpha in curve.alpha], rel=1e-9
    )


def test_annealed_antispecialization_is_that_of_high_temperature_moved():
    hot = sm.SoftCommittee(sm.GELU(), 5).learning_curve([8, 100], "antispecialized")
    machine = sm.SoftCommittee(sm.GELU(), 5, beta=3, approximation="annealed")
    assert machine.learning_curve(hot.alpha * (1 + 6 * hot.eps_g), "antispecialized").R == pytest.approx(
        hot.R, rel=1e-12
    )


@pytest.mark.parametrize(
    "g", [sm.GELU(0.05), sm.Erf(0.05), sm.Erf(1000), sm.LeakyReLU(-0.99), sm.Tanh()], ids=str
)
@pytest.mark.parametrize("K", [2, 5])
def test_no_temperature_folds_the_plateau_of_a_built_in_activation(g, K):
    curve = sm.SoftCommittee(g, K).learning_curve(np.geomspace(1e-2, 1e6, 500), "unspecialized")
    assert np.all(np.diff(curve.alpha * curve.eps_g) > 0)


def test_annealed_gelu_turns_first_order_near_89():
    diagram = sm.phase_diagram(sm.GELU(), K=math.inf, beta=[88, 90], approximation="annealed")
    assert diagram.continuous.tolist() == [True, False]


@pytest.mark.parametrize(
    ("g", "alpha"), [(sm.Erf(), 60), (sm.Erf(), 3000), (sm.GELU(), 30), (sm.GELU(), 300)], ids=str
)
def test_the_unspecialized_replica_takes_the_highest_maximum(g, alpha):
    machine = replica(g, 10)
    exact, grid = Exact(machine), np.linspace(0, 0.995, 200)
    values = [float(exact.free_energy(alpha, 0, q=mp.mpf(q))) for q in grid]
    curve = machine.learning_curve(alpha, "unspecialized")
    assert curve.q == pytest.approx(grid[np.argmax(values)], abs=0.005)
    assert curve.free_energy >= max(values) * (1 - 1e-13)


def test_a_glassy_plateau_outlasts_the_foot_of_the_curve():
    machine = replica(sm.ErfGELU(1, 0.97), 100)
    t, exact = machine.transition(), Exact(machine)
    assert t.alpha_d > 1.5 * machine.alpha_at(0)
    assert t.alpha_d == pytest.approx(float(machine.transition(dps=20).alpha_d), rel=1e-12)

    def curvature(alpha):
        q, step = mp.mpf(machine.learning_curve(alpha, "unspecialized").q), mp.mpf(10) ** -15
        left, middle, right = (exact.free_energy(alpha, R, q=q) for R in (-step, 0 * step, step))
        return float((left - 2 * middle + right) / step**2)

    assert optimize.brentq(curvature, t.alpha_d / 1.2, t.alpha_d * 1.2) == pytest.approx(t.alpha_d, rel=1e-9)


def test_replica_antispecialization_is_right_or_refused():
    machine = replica(sm.ErfGELU(1, 0.3), 1)
    assert_exact(machine, machine.learning_curve(40, "antispecialized"))
    with pytest.raises(sm.ConvergenceError, match="several maxima"):
        replica(sm.ErfGELU(0.3, 0.999), 100).learning_curve(5e8, "antispecialized")


@pytest.mark.parametrize(
    ("K", "options", "words"),
    [
        (5, {"beta": 1}, "'annealed'.*'replica'"),
        (5, {"beta": 1, "approximation": "replica"}, "needs K = inf.*'annealed'"),
        (5, {"beta": 1, "approximation": "exact"}, "approximation must be one of 'annealed', 'replica'"),
        (5, {"beta": -1, "approximation": "annealed"}, "beta must be in"),
        (5, {"beta": 1e4, "approximation": "annealed"}, "beta must be in"),
    ],
)
def test_bad_input(K, options, words):
    with pytest.raises(ValueError, match=words):
        sm.SoftCommittee(sm.GELU(), K, **options)
