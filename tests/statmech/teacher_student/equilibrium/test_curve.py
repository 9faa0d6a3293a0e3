"""A pair's equilibrium and minima, against independent minimizers and the ansatz."""

import math

import numpy as np
import pytest

import statmech as sm
from tests.statmech.teacher_student.equilibrium.oracle import REFERENCE, SIGN, Printed, pair_of


@pytest.mark.parametrize("row", REFERENCE["states"], ids=lambda row: str(pair_of(row)))
def test_reference_states(row):
    curve = pair_of(row).learning_curve(row["alpha"])
    assert curve.free_energy == pytest.approx(row["free_energy"], rel=1e-11)
    assert curve.eps_g == pytest.approx(row["eps_g"], rel=1e-8)


@pytest.mark.parametrize(
    ("g", "K", "top"),
    [(sm.GELU(), 2, 1e4), (sm.GELU(), 5, 30), (sm.ReLU(), 3, 1e4), (sm.Tanh(), 3, 1e4),
     (sm.GELU(0.2), 3, 50), (sm.GELU(), 20, 5.7)],
    ids=str,
)  # fmt: skip
def test_a_matched_pair_is_the_soft_committee(g, K, top):
    machine = sm.SoftCommittee(g, K)
    expected = machine.transition()
    alpha = np.append(np.geomspace(0.01, top, 30), expected.alpha_c * (1 + np.array([-1e-5, 1e-5, 1e-3])))
    ansatz, curve = machine.learning_curve(alpha), sm.TeacherStudent(g, K).learning_curve(alpha)
    np.testing.assert_allclose(curve.free_energy, ansatz.free_energy, rtol=1e-10)
    np.testing.assert_allclose(curve.eps_g, ansatz.eps_g, rtol=1e-9)
    diagonal = np.eye(K, dtype=bool)  # unit i takes teacher i
    R = np.where(diagonal, ansatz.R[:, None, None], ansatz.S[:, None, None])
    np.testing.assert_allclose(curve.R, R, atol=1e-7)
    np.testing.assert_allclose(curve.Q, np.where(diagonal, 1, ansatz.C[:, None, None]), atol=1e-7)
    (transition,) = curve.transitions
    assert transition.alpha_c == pytest.approx(expected.alpha_c, rel=1e-7)
    assert transition.continuous == expected.continuous
    assert np.ptp(transition.after.R) == pytest.approx(expected.jump, abs=1e-4)


@pytest.mark.parametrize(
    "pair",
    [
        sm.TeacherStudent(sm.GELU(), 3, M=2, T=[[1, 0.6], [0.6, 1]], readout=[0.9, -0.4, 0.5]),
        sm.TeacherStudent(sm.ReLU(), 2, M=3, teacher_readout=[1, -0.7, 0.4]),
        sm.TeacherStudent(sm.Erf(), 4, M=2),
        sm.TeacherStudent(SIGN, 2, M=3),
    ],
    ids=str,
)
def test_the_curve_is_the_least_of_the_printed_free_energy(pair):
    printed, curve = Printed(pair), pair.learning_curve([2, 20, 100, 1e4])
    for state in map(curve.at, curve.alpha[: -1 if pair.student is SIGN else None]):
        assert (state.free_energy, state.eps_g) == pytest.approx(printed.polish(state), rel=1e-9)
    for alpha in 2, 20:
        assert printed.descend(alpha, 4).min() == pytest.approx(curve.at(alpha).free_energy, rel=1e-8)


def test_a_wide_teacher_at_large_alpha():
    pair = sm.TeacherStudent(sm.GELU(), 2, M=20)
    state = pair.learning_curve(1e4).at(1e4)
    assert (state.free_energy, state.eps_g) == pytest.approx(Printed(pair).polish(state), rel=1e-9)


def test_a_numerical_kink_gives_what_the_closed_form_does():
    alpha, own = np.geomspace(0.1, 1e4, 20), sm.Activation.from_function(sm.ReLU(), kinks=[0])
    closed, numerical = (sm.TeacherStudent(g, 2, M=3).learning_curve(alpha) for g in (sm.ReLU(), own))
    np.testing.assert_allclose(numerical.free_energy, closed.free_energy, rtol=1e-11)
    np.testing.assert_allclose(numerical.eps_g, closed.eps_g, rtol=1e-10)
    assert numerical.transitions[0].alpha_c == pytest.approx(closed.transitions[0].alpha_c, rel=1e-8)


def test_any_activations_and_norms_give_a_minimum_of_the_public_error():
    T = np.array([[2.5, 0.3], [0.3, 0.4]])
    pair = sm.TeacherStudent(sm.Swish(), 2, teacher=sm.ELU(), M=2, T=T, label_noise=0.3)
    state = pair.learning_curve(40).at(40)

    def free_energy(Q, R):
        entropy = np.linalg.slogdet(Q - R @ np.linalg.solve(T, R.mT))[1] / 4
        return 40 * (pair.generalization_error(Q, R) + 0.3**2 / 2) - entropy

    assert state.eps_g == pytest.approx(pair.generalization_error(state.Q, state.R), rel=1e-11)
    assert state.free_energy == pytest.approx(free_energy(state.Q, state.R), rel=1e-11)
    moves = 1e-5 * np.vstack([np.eye(5), -np.eye(5)])
    Q, R = state.Q + moves[:, :1, None] * (1 - np.eye(2)), state.R + moves[:, 1:].reshape(-1, 2, 2)
    assert np.all(free_energy(Q, R) > state.free_energy)


def test_a_linear_pair_has_a_closed_form():
    """With K = M = 1, ε_g = 1 − R, and α = R/(1 − R²)."""
    R = np.array([0, 1e-9, 0.5, 0.9999])
    curve = sm.TeacherStudent(sm.LeakyReLU(1), 1).learning_curve(R / (1 - R * R))
    np.testing.assert_allclose(curve.R.ravel(), R, rtol=1e-12, atol=1e-15)


def test_a_continuous_symmetry_is_no_obstacle():
    """A sum of squares does not change when the units are rotated into each other."""
    square = sm.Activation.from_function(np.square)
    pair = sm.TeacherStudent(square, 3)
    ansatz = sm.SoftCommittee(square, 3).learning_curve([0.1, 5])
    np.testing.assert_allclose(pair.learning_curve([0.1, 5]).free_energy, ansatz.free_energy, rtol=1e-10)
    assert len(pair.minima(5)) == len(pair.transitions(5)) == 1


def test_minima_are_all_that_random_starts_find_each_once():
    pair = sm.TeacherStudent(sm.Erf(), 3, M=5)
    printed, minima = Printed(pair), pair.minima(58)
    listed = np.array([state.free_energy for state in minima])
    assert np.all(np.diff(listed) > 1e-6)
    assert all(printed.least_curvature(state) > 0 for state in minima)
    np.testing.assert_allclose([printed.polish(state)[0] for state in minima], listed, rtol=1e-11)
    found = printed.descend(58, 12)
    assert np.ptp(found) > 1e-5  # more than one
    assert np.abs(found[:, None] - listed).min(axis=1).max() < 1e-6


def test_both_sides_of_gelus_weak_jump_are_minima():
    machine, minima = sm.SoftCommittee(sm.GELU(), 5), sm.TeacherStudent(sm.GELU(), 5).minima(5.633)
    expected = [machine.learning_curve(5.633, branch).eps_g for branch in ("specialized", "unspecialized")]
    assert [state.eps_g for state in minima] == pytest.approx(expected, rel=1e-9)


def test_the_answer_does_not_depend_on_earlier_calls_or_on_the_other_alpha():
    used, fresh = (sm.TeacherStudent(sm.GELU(), 2, M=3) for _ in range(2))
    used.minima(100)
    one, two = used.learning_curve([[30, 0], [9, 30]]), fresh.learning_curve(9)
    assert (one.eps_g.shape, one.Q.shape, one.R.shape) == ((2, 2), (2, 2, 2, 2), (2, 2, 2, 3))
    assert one.R[1, 0].tolist() == two.R.tolist()
    assert one.R[0, 0].tolist() == one.R[1, 1].tolist()
    assert one.eps_g[0, 1] == pytest.approx(used.generalization_error(np.eye(2), np.zeros((2, 3))))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda pair: pair.learning_curve([1, -1]), ValueError, "alpha must be non-negative"),
        (lambda pair: pair.learning_curve(math.inf), ValueError, "alpha must be non-negative and finite"),
        (lambda pair: pair.learning_curve(np.ones(10**6 + 1)), ValueError, "at most 1,000,000 entries"),
        (lambda pair: pair.learning_curve(1e12), ValueError, "alpha must be at most"),
        (lambda pair: pair.learning_curve(1, effort=0), ValueError, "effort must be an integer"),
        (lambda pair: pair.learning_curve([]).at(1), ValueError, "at least one alpha"),
        (lambda pair: pair.minima([1, 2]), TypeError, "alpha must be a single number"),
        (lambda pair: pair.transitions(math.nan), ValueError, "alpha_max must be non-negative"),
        (lambda pair: sm.TeacherStudent(pair.student, 33).minima(1), ValueError, "at most 32.*SoftCommittee"),
        (
            lambda pair: sm.TeacherStudent(pair.student, 32).learning_curve(np.ones(10**5)),
            ValueError,
            "K \\+ M",
        ),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(sm.TeacherStudent(sm.GELU(), 2))


def test_an_even_student_learns_nothing_from_an_odd_teacher():
    """Their kernel is 0, so no tolerance can be relative to it."""
    pair = sm.TeacherStudent(sm.Activation.from_function(np.abs, kinks=[0]), 1, teacher=sm.Erf(), M=3)
    curve = pair.learning_curve([1, 1000])
    np.testing.assert_allclose(curve.R, 0, atol=1e-10)
    np.testing.assert_allclose(curve.eps_g, (1 + 1 / 3) / 2, rtol=1e-12)
