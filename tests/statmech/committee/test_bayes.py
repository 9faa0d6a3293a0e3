"""The Bayes-optimal learner."""

import math
import pickle

import numpy as np
import pytest

import statmech as sm
from tests.statmech.committee.test_noise import NOISY
from tests.statmech.committee.test_results import drawn
from tests.statmech.oracle import Exact, activation_of, mp, newton, slope, wide_error

LEARNERS = [
    sm.BayesOptimal(sm.GELU(), 0.2),
    sm.BayesOptimal(sm.ReLU(), 1e-3),
    sm.BayesOptimal(sm.ErfGELU(2, 0.5), 1e-3),
    sm.BayesOptimal(sm.Erf(3), 0.1),
]


def free_energy(learner, load):
    eps = Exact(sm.SoftCommittee(learner.g, math.inf)).eps
    return lambda q: load / 2 * mp.log(eps(q) + mp.mpf(learner.label_noise) ** 2) - (q + mp.log(1 - q)) / 2


def refined(f, q):
    return newton(lambda x: [slope(f, x[0])], [q])[0] if q else mp.mpf(0)


@pytest.mark.parametrize("row", NOISY["bayes"], ids=lambda row: row["activation"])
def test_reference_values(row):
    curve = sm.BayesOptimal(activation_of(row), row["label_noise"]).learning_curve(row["load"])
    assert (curve.q, curve.eps_g) == pytest.approx((row["q"], row["eps_g"]), rel=1e-11)


def test_the_uninformed_branch_of_barbier_and_others():
    curve = sm.BayesOptimal(sm.ReLU(), math.sqrt(1e-5)).learning_curve([0.6, 0.8, 1], "uninformed")
    assert curve.q == pytest.approx([0.051164, 0.412372, 0.831397], abs=1e-6)


@pytest.mark.parametrize(
    "learner",
    [*LEARNERS, sm.BayesOptimal(sm.Activation.from_function(lambda x: np.cos(3 * x) + x**3 / 4), 0.3)],
    ids=str,
)
def test_both_branches_against_a_grid(learner):
    load, depth = np.linspace(0.013, 4, 300), np.linspace(0, 17, 8000)
    q = -np.expm1(-depth)
    values = load[:, None] * np.log(wide_error(learner.g)(q) + learner.label_noise**2) - q + depth
    assert learner.learning_curve(load).q == pytest.approx(q[values.argmin(axis=1)], abs=0.003)
    first_minimum = q[1 + (np.diff(values[:, 1:]) > 0).argmax(axis=1)]
    assert learner.learning_curve(load, "uninformed").q == pytest.approx(first_minimum, abs=0.003)


@pytest.mark.parametrize("learner", LEARNERS[1:], ids=str)
def test_jumps_against_the_printed_free_energy(learner):
    t = learner.transitions()[-1]
    assert not t.continuous
    assert t.load_s < t.load_c < t.load_d
    gaps = []
    for load in t.load_c * (1 - 1e-10), t.load_c * (1 + 1e-10):
        f = free_energy(learner, mp.mpf(load))
        old, new = refined(f, t.jump_from), refined(f, t.jump_to)
        gaps.append(f(new) - f(old))
    assert gaps[0] > 0 > gaps[1]
    assert learner.learning_curve(load).q == pytest.approx(float(new), abs=1e-11)


def test_a_continuous_onset_is_where_the_plateau_gives_way():
    (t,) = LEARNERS[0].transitions()
    plateau = sm.SoftCommittee(sm.GELU(), math.inf).generalization_error(0)
    assert t.continuous
    assert t.load_c == pytest.approx(sm.gelu_alpha_c(1) * (plateau + 0.04), rel=1e-12)


@pytest.mark.parametrize(
    "g", [sm.GELU(), sm.ReLU(), sm.LeakyReLU(0.3), sm.Erf(), sm.Tanh(), sm.ELU()], ids=str
)
def test_without_noise_one_example_per_weight_is_enough(g):
    learner = sm.BayesOptimal(g)
    curve = learner.learning_curve([0.999, 1.001, 1e9])
    assert curve.eps_g[0] > 0
    assert (list(curve.eps_g[1:]), list(curve.q[1:])) == ([0, 0], [1, 1])
    assert (learner.transitions()[-1].load_c, learner.transitions()[-1].jump_to) == (1, pytest.approx(1))
    load = [0, 0.7, 0.95, 1.01, 5]
    faint = sm.BayesOptimal(g, 1e-9).learning_curve(load, "uninformed")
    assert learner.learning_curve(load, "uninformed").q == pytest.approx(faint.q, abs=1e-7)


def test_a_linear_teacher_is_learned_at_once():
    learner = sm.BayesOptimal(sm.LeakyReLU(1), 0.1)
    assert (learner.transitions(), learner.learning_curve(0.5).eps_g) == ((), 0)


def test_results_show_themselves():
    learner = LEARNERS[1]
    first, second = learner.transitions()
    assert "continuous" in str(first)
    assert "q jumps from" in str(second)
    curve = pickle.loads(pickle.dumps(learner.learning_curve([[0.5, 1], [1.5, 2]])))
    assert list(curve.to_frame()) == ["load", "q", "eps_g"]
    assert not curve.q.flags.writeable
    ax = curve.plot("q")
    assert len(drawn(ax, "-")) == 2
    spans = sorted((piece[0, 0], piece[-1, 0]) for piece in drawn(ax, "--"))
    assert np.ravel(spans) == pytest.approx([second.load_s, second.load_c, second.load_c, second.load_d])
    (hard,) = drawn(learner.learning_curve([0.5, 2], "uninformed").plot("q"), "--")
    assert hard[[0, -1], 0] == pytest.approx([second.load_c, second.load_d])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((-1,), "load must be"), (([1, math.nan],), "load must be"), ((1, "informed"), "branch must be one of")],
)
def test_bad_input(arguments, words):
    with pytest.raises(ValueError, match=words):
        LEARNERS[0].learning_curve(*arguments)
