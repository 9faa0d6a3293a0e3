"""States at high temperature, on all four branches."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statmech as sm
from tests.statmech.oracle import REFERENCE, Exact, brute_force, machine_of

BRANCHES = ("equilibrium", "unspecialized", "specialized", "antispecialized")
GELU5 = sm.SoftCommittee(sm.GELU(), 5)


def log_uniform(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp) | st.sampled_from([low, high])


activations = st.builds(sm.ErfGELU, log_uniform(0.05, 1000), st.sampled_from([0, 1]) | st.floats(1e-6, 1))
machines = st.builds(sm.SoftCommittee, activations, st.sampled_from([1, 2, 3, 5, 40, 10**6, math.inf]))


def assert_exact(machine, curve):
    """Hold a single state against the printed equations, well inside the documented accuracy."""
    for name, value in Exact(machine).refine(curve.alpha, curve.R, curve.S, curve.C, curve.q).items():
        tolerance = {"rel": 1e-9, "abs": 0} if name in ("eps_g", "free_energy") else {"abs": 1e-10}
        assert getattr(curve, name) == pytest.approx(float(value), **tolerance), name


@pytest.mark.parametrize("row", REFERENCE["states"], ids=lambda row: f"{machine_of(row)} {row['alpha']}")
def test_reference_values(row):
    machine = machine_of(row)
    curve = machine.learning_curve(float(row["alpha"]), row["branch"])
    for name in ("R", "S", "C", "eps_g", "free_energy"):
        assert getattr(curve, name) == pytest.approx(float(row[name]), rel=1e-11, abs=0)
    assert curve.stable
    assert curve.phase == row["branch"]
    if row["branch"] != "unspecialized" and curve.alpha < 1000:
        assert machine.alpha_at(float(row["R"]) - float(row["S"])) == pytest.approx(curve.alpha, rel=1e-12)


@given(machines, log_uniform(1e-6, 1e6), st.sampled_from(BRANCHES))
def test_every_state_is_stationary(machine, alpha, branch):
    curve = machine.learning_curve(alpha, branch)
    t = machine.transition()
    onset = {"specialized": t.alpha_s, "antispecialized": t.alpha_d}.get(branch, 0)
    assert np.isnan(curve.R) == (alpha < onset)
    if alpha >= onset:
        assert_exact(machine, curve)


@pytest.mark.parametrize("g", [sm.GELU(0.05), sm.GELU(1000), sm.Erf(1000), sm.ReLU()], ids=str)
@pytest.mark.parametrize("K", [3, 10**6])
def test_the_far_corners_are_stationary(g, K):
    machine = sm.SoftCommittee(g, K)
    for branch in BRANCHES[1:]:
        curve = machine.learning_curve(1e6, branch)
        if branch != "antispecialized" or machine.transition().alpha_d < 1e6:
            assert_exact(machine, curve)


@given(machines)
def test_more_data_never_hurts(machine):
    curve = machine.learning_curve(np.append(0, np.geomspace(1e-4, 1e6, 300)))
    assert np.all(np.diff(curve.eps_g) <= 1e-13 * curve.eps_g[1:])
    assert np.all(np.diff(curve.free_energy) > 0)
    assert curve.stable.all()


@given(machines, log_uniform(0.1, 1000), st.integers(0, 99))
def test_no_state_of_the_ansatz_lies_below_the_equilibrium(machine, alpha, seed):
    K, rng = machine.K, np.random.default_rng(seed)
    best = machine.learning_curve(alpha)
    Delta, S, C = rng.uniform(-1, 1, 3000), 0, 0
    if 1 < K < math.inf:
        S = (rng.uniform(-1, 1, 3000) - Delta) / K
        low, high = ((Delta + K * S) ** 2 - 1) / (K - 1), 1 - Delta**2
        C = low + (high - low) * 10 ** rng.uniform(-9, 0, 3000)
    share = 10 ** rng.uniform(-4, 0, 3000)  # the set of networks is convex, so come close too
    trial = [mine + share * (other - mine) for mine, other in ((best.R, Delta + S), (best.S, S), (best.C, C))]
    assert machine.free_energy(alpha, *trial).min() >= best.free_energy * (1 - 1e-10)


@pytest.mark.parametrize(
    "machine", [GELU5, sm.SoftCommittee(sm.Erf(), 5), sm.SoftCommittee(sm.Tanh(), 3)], ids=str
)
def test_equilibrium_against_brute_force_on_both_sides_of_the_jump(machine):
    t = machine.transition()
    for alpha in (t.alpha_s + t.alpha_c) / 2, (t.alpha_c + t.alpha_d) / 2:
        assert machine.learning_curve(alpha).free_energy == pytest.approx(
            brute_force(machine, alpha)[0], rel=1e-10
        )


@pytest.mark.parametrize("K", [5, 1000, 10**6])
def test_the_phase_changes_exactly_at_alpha_c(K):
    machine = sm.SoftCommittee(sm.GELU(), K)
    t = machine.transition()
    curve = machine.learning_curve([np.nextafter(t.alpha_c, 0), t.alpha_c])
    assert curve.phase.tolist() == ["unspecialized", "specialized"]
    assert curve.R - curve.S == pytest.approx([0, t.jump], abs=1e-7)


@pytest.mark.parametrize("K", [2, math.inf])
def test_a_continuous_transition_to_the_last_bit(K):
    machine = sm.SoftCommittee(sm.GELU(), K)
    alpha_c = machine.transition().alpha_c
    curve = machine.learning_curve(alpha_c + np.arange(-5, 40) * np.spacing(alpha_c))
    assert np.all((curve.R >= curve.S) & (curve.R < curve.S + 1e-6))


def test_branches_begin_and_end_where_the_transition_says():
    machine = sm.SoftCommittee(sm.Erf(), 5)
    t, around = machine.transition(), np.array([1 - 1e-9, 1 + 1e-9])
    assert machine.learning_curve(t.alpha_d * around, "unspecialized").stable.tolist() == [True, False]
    for branch, onset in ("specialized", t.alpha_s), ("antispecialized", t.alpha_d):
        curve = machine.learning_curve(onset * around, branch)
        assert curve.phase.tolist() == ["none", branch]
        assert curve.stable.tolist() == [False, True]
        assert np.isnan([curve.R[0], curve.S[0], curve.C[0], curve.eps_g[0], curve.free_energy[0]]).all()


def test_antispecialization_passes_minus_one_and_mirrors():
    curve = sm.SoftCommittee(sm.ReLU(), 3).learning_curve(1e4, "antispecialized")
    assert -1.001 < curve.R - curve.S < -0.99
    two, wide = sm.SoftCommittee(sm.Erf(), 2), sm.SoftCommittee(sm.GELU(), math.inf)
    assert two.learning_curve(50, "antispecialized").S == pytest.approx(two.learning_curve(50).R)
    assert wide.learning_curve(9, "antispecialized").R == -wide.learning_curve(9).R
    assert np.isnan(sm.SoftCommittee(sm.Erf(), math.inf).learning_curve(1e3, "antispecialized").R)


@pytest.mark.parametrize("alpha", [5, 8])
def test_the_overlap_of_two_students_falls_as_one_over_K_squared(alpha):
    narrow, wide = (sm.SoftCommittee(sm.GELU(), K).learning_curve(alpha).C for K in (1000, 10_000))
    assert narrow / wide == pytest.approx(100, rel=0.01)


def test_no_data():
    g = sm.GELU()
    curve = GELU5.learning_curve(0)
    assert (curve.R, curve.S, curve.C, curve.free_energy) == (0, 0, 0, 0)
    assert curve.eps_g == pytest.approx(g.kernel(1) - g.kernel(0))
    assert sm.SoftCommittee(g, math.inf).learning_curve(0).eps_g == pytest.approx(curve.eps_g - 0.25)


@pytest.mark.parametrize("branch", BRANCHES)
def test_wide_machines_tend_to_the_limit(branch):
    wide, limit = (
        sm.SoftCommittee(sm.ErfGELU(2, 0.2), K).learning_curve(30, branch) for K in (1e9, math.inf)
    )
    assert (wide.R, wide.eps_g, wide.free_energy) == pytest.approx(
        (limit.R, limit.eps_g, limit.free_energy), abs=1e-7
    )


@pytest.mark.parametrize("branch", BRANCHES)
def test_any_order_shape_and_length(branch):
    alpha = np.random.default_rng(0).uniform(0, 12, (3, 1500))  # more than one chunk
    curve = GELU5.learning_curve(alpha, branch)
    for index in (0, 0), (1, 700), (2, 1499):
        assert curve.R[index] == pytest.approx(
            GELU5.learning_curve(alpha[index], branch).R, abs=1e-12, nan_ok=True
        )
    assert GELU5.learning_curve([], branch).R.shape == (0,)
    assert alpha.flags.writeable


def test_alpha_at():
    machine = sm.SoftCommittee(sm.Erf(), math.inf)
    Delta = np.array([0.01, 0.5, 1 - 1e-9])
    expected = [float(Exact(machine).alpha_at(x, 100, 0, 0)) for x in Delta]
    assert machine.alpha_at(Delta) == pytest.approx(expected, rel=1e-12)
    assert machine.alpha_at([0, 1, -0.5]) == pytest.approx([math.inf, math.inf, math.nan], nan_ok=True)
    assert GELU5.alpha_at(0) == GELU5.transition().alpha_d
    assert np.isnan(GELU5.alpha_at(1.1))


@pytest.mark.parametrize("g", [sm.GELU(), sm.ErfGELU(2, 0.4), sm.Softplus()], ids=str)
def test_error_and_entropy_of_real_networks(g):
    K, R, S, C, rng = 3, 0.5, -0.1, 0.2, np.random.default_rng(1)
    overlaps, Q = S + (R - S) * np.eye(K), C + (1 - C) * np.eye(K)
    teacher, student = np.split(np.linalg.cholesky(np.block([[np.eye(K), overlaps], [overlaps, Q]])), 2)
    inputs = rng.standard_normal((2 * K, 400_000))
    errors = (g(student @ inputs).sum(axis=0) - g(teacher @ inputs).sum(axis=0)) ** 2 / (2 * K)
    machine = sm.SoftCommittee(g, K)
    eps, entropy = machine.generalization_error(R, S, C), machine.entropy(R, S, C)
    assert abs(eps - errors.mean()) < 4 * errors.std() / math.sqrt(errors.size)
    assert entropy == pytest.approx(np.linalg.slogdet(Q - overlaps @ overlaps)[1] / (2 * K), rel=1e-13)
    assert machine.free_energy([0, 2], R, S, C) == pytest.approx([-entropy, 2 * eps - entropy])


@pytest.mark.parametrize("K", [1, 5, math.inf])
def test_a_perfect_student(K):
    machine = sm.SoftCommittee(sm.ReLU(), K)
    assert machine.generalization_error(1) == pytest.approx(0, abs=1e-16)
    assert machine.entropy(1) == -math.inf


def test_numpy_may_be_set_to_raise():
    with np.errstate(all="raise"):
        machine = sm.SoftCommittee(sm.Swish(1000), 10**6)
        curve = machine.learning_curve([0, 1e-300, 1, 1e6])
        assert machine.generalization_error(curve.R, curve.S, curve.C) == pytest.approx(curve.eps_g, rel=1e-8)


def test_machines_and_results_pickle():
    curve = sm.SoftCommittee(sm.Tanh(), 3).learning_curve([1, 50])
    copy = pickle.loads(pickle.dumps(curve))
    assert copy.machine == curve.machine
    assert copy.machine.learning_curve(copy.alpha).R.tolist() == curve.R.tolist()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sm.SoftCommittee(sm.GELU(), 0), ValueError, "K must be an integer"),
        (lambda: sm.SoftCommittee(sm.GELU(), 2.5), ValueError, "K must be an integer"),
        (lambda: sm.SoftCommittee(sm.GELU(), 1e12), ValueError, "K must be an integer from 1 to 1e9"),
        (lambda: sm.SoftCommittee(sm.GELU(), True), TypeError, "K must be"),
        (lambda: sm.SoftCommittee(sm.GELU, 5), TypeError, "g must be an Activation"),
        (lambda: sm.SoftCommittee(sm.GELU(1e-4), 5), ValueError, "gamma must be in"),
        (lambda: GELU5.learning_curve([1, -1]), ValueError, "alpha must be non-negative.* index 1"),
        (lambda: GELU5.learning_curve(math.nan), ValueError, "alpha must be non-negative"),
        (lambda: GELU5.learning_curve(1e20), ValueError, "alpha must be at most"),
        (lambda: GELU5.learning_curve(1e11, "antispecialized"), ValueError, "alpha must be at most"),
        (
            lambda: GELU5.learning_curve(np.broadcast_to(1.0, 10**12)),
            ValueError,
            "at most 50,000,000 entries",
        ),
        (lambda: GELU5.learning_curve(1, "best"), ValueError, "branch must be one of 'equilibrium', "),
        (lambda: GELU5.generalization_error(1.2), ValueError, "R must be an overlap"),
        (lambda: GELU5.entropy(0.5, 0.5, 0), ValueError, "overlaps of a network"),
        (lambda: GELU5.free_energy(1, 0.9, 0, 0.5), ValueError, "overlaps of a network"),
        (lambda: GELU5.alpha_at(1.2), ValueError, "Delta must be in"),
        (lambda: sm.SoftCommittee(sm.GELU(), 1).alpha_at(0.5), ValueError, "K >= 2"),
        (
            lambda: sm.SoftCommittee(sm.GELU(), math.inf).entropy(0.5, 0.1),
            ValueError,
            "S must be 0 at K = inf",
        ),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("g", [sm.GELU(), sm.Erf(), sm.ErfGELU(2, 0.5)], ids=str)
@pytest.mark.parametrize("K", [2, 5, math.inf])
def test_the_equilibrium_is_the_lower_branch_on_each_side_of_each_landmark(g, K):
    """One α at a time, since only those between α_s and α_d make a new machine locate α_c."""
    machine = sm.SoftCommittee(g, K)
    t = machine.transition()
    for alpha in np.outer(
        [x for x in (t.alpha_s, t.alpha_c, t.alpha_d) if x < math.inf], [0.99999, 1.00001]
    ).flat:
        both = [machine.learning_curve(alpha, branch) for branch in ("unspecialized", "specialized")]
        lower = both[int(both[1].free_energy < both[0].free_energy)]
        found = sm.SoftCommittee(g, K).learning_curve(alpha)
        assert (found.phase, found.R) == (lower.phase, lower.R)
