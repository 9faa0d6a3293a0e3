"""The error of mismatched networks."""

import math

import numpy as np
import pytest

import statmech as sm

STEP = sm.Activation.from_function(lambda x: x > 0.5, kinks=[0.5], name="step")


@pytest.mark.parametrize(
    ("student", "teacher"),
    [(sm.GELU(), None), (sm.ReLU(), sm.Erf(2)), (sm.Tanh(), sm.GELU().normalized()), (sm.Softplus(), STEP)],
    ids=str,
)
def test_against_sampled_networks(student, teacher):
    rng = np.random.default_rng(0)
    w, v = rng.standard_normal((3, 4)) * 0.7, rng.standard_normal((2, 4))
    w[0] = 0.8 * v[0] + 0.1 * w[0]  # one pair beyond the reach of a Hermite series
    inputs = rng.standard_normal((4, 400_000))
    gap = student(w @ inputs).sum(axis=0) / math.sqrt(3) - (teacher or student)(v @ inputs).sum(
        axis=0
    ) / math.sqrt(2)
    error = sm.error_from_overlaps(Q=w @ w.T, R=w @ v.T, T=v @ v.T, student=student, teacher=teacher)
    assert abs(error - np.mean(gap**2 / 2)) < 4 * np.std(gap**2 / 2) / math.sqrt(gap.size)


def test_closed_and_numerical_cross_kernels_agree():
    overlaps = {"Q": [[2, -0.3], [-0.3, 0.5]], "R": [[1.35], [-0.2]], "student": sm.ErfGELU(3, 0.4)}
    numerical = sm.Activation.from_function(lambda x: np.maximum(x, 0.1 * x), kinks=[0])
    closed = sm.error_from_overlaps(**overlaps, teacher=sm.LeakyReLU(0.1))
    assert sm.error_from_overlaps(**overlaps, teacher=numerical) == pytest.approx(closed, abs=1e-12)


@pytest.mark.parametrize("g", [sm.GELU(), sm.Tanh()], ids=str)
def test_within_the_ansatz(g):
    error = sm.error_from_overlaps(Q=0.05 + 0.95 * np.eye(4), R=0.02 + 0.85 * np.eye(4), student=g)
    assert error == pytest.approx(sm.SoftCommittee(g, 4).generalization_error(0.87, 0.02, 0.05), abs=1e-13)


@pytest.mark.parametrize(("K", "N"), [(5, 100_000), (200, 10)])
def test_float32_overlaps_of_a_perfect_student_pass(K, N):
    w = (np.random.default_rng(0).standard_normal((K, N)) / math.sqrt(N)).astype(np.float32)
    Q, R = w @ w.T, w @ w.copy().T
    assert sm.error_from_overlaps(Q=Q, R=R, T=Q, student=sm.ReLU()) == pytest.approx(0, abs=1e-5)


def test_a_dead_unit():
    error = sm.error_from_overlaps(Q=[[0]], R=[[0]], student=sm.Tanh(), teacher=sm.ReLU())
    assert error == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("overlaps", "words"),
    [
        ({"Q": [[1]], "R": [[1.001]]}, "together must be positive semidefinite"),
        ({"Q": [[1]], "R": [[0.8, 0.8]]}, "together must be positive semidefinite"),
        ({"Q": [[1e8, 0], [0, 1e-8]], "R": [[0], [2e-4]]}, "together must be positive semidefinite"),
        ({"Q": [[1, 2], [2, 1]], "R": [[0], [0]]}, "Q must be positive semidefinite"),
        ({"Q": [[1, 0.5], [0, 1]], "R": [[0], [0]]}, "Q must be symmetric"),
        ({"Q": [[1]], "R": [[0]], "T": [[-1]]}, "diagonal of T must be non-negative"),
        ({"Q": np.eye(2), "R": [[0]]}, r"Q must have shape \(1, 1\)"),
        ({"Q": [[1]], "R": [0]}, "R must be a K x M matrix"),
        ({"Q": [[1]], "R": [[math.nan]]}, "R must be finite"),
    ],
)
def test_overlaps_that_no_vectors_have(overlaps, words):
    with pytest.raises(ValueError, match=words):
        sm.error_from_overlaps(**overlaps, student=sm.GELU())
