"""The paper's Lemmas 1 and 2, Proposition 3 and Corollary 4, and the two functions that show them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fixedpoint as fp

starts = st.floats(1e-6, 1e6)
signs = st.sampled_from([-1, 1])
early_gains = st.lists(st.floats(0.1, 50), max_size=8)
seeds = st.integers(0, 2**32)


@given(st.floats(1e-3, 1) | st.floats(1.001, 50))
def test_lemma_1_lists_every_fixed_point(a):
    grid = np.linspace(-1.5, 1.5, 3000)
    crossings = grid[:-1][np.diff(np.sign(np.tanh(a * grid) - grid)) != 0]
    points = fp.fixed_points(a)
    assert len(points.x) == len(crossings) == (3 if a > 1 else 1)
    np.testing.assert_allclose(points.x, crossings, atol=1.1e-3)
    np.testing.assert_allclose(np.tanh(a * points.x), points.x, rtol=1e-15)
    np.testing.assert_allclose(points.slope, a / np.cosh(a * points.x) ** 2, rtol=1e-13)


@given(st.floats(0.01, 0.95) | st.floats(1.05, 50), starts)
def test_lemma_2_orbits_converge_monotonically(a, x0):
    orbit = fp.iterate(a, x0, 1000)
    assert orbit[-1] == pytest.approx(fp.xi(a), abs=1e-14)
    assert np.all(np.diff(np.abs(orbit - fp.xi(a))) <= 1e-15)


def test_lemma_2_is_algebraic_at_gain_one():
    assert fp.iterate(1, 0.5, 10_000)[-1] == pytest.approx(math.sqrt(3 / 20_000), rel=1e-3)


@given(early_gains, st.floats(0.01, 1), starts, signs, seeds)
def test_proposition_3_finitely_many_gains_above_one_do_not_save_a_signal(early, low, x0, sign, seed):
    late = np.random.default_rng(seed).uniform(low, 1, 500)
    orbit = fp.iterate([*early, *late], sign * x0)[len(early) + 1 :]
    # coth²x >= 1/x² + 2/3, so each gain up to 1 adds at least 2/3 to 1/x².
    assert np.all(np.abs(orbit) <= np.sqrt(1.5 / np.arange(1, 501)))


@given(early_gains, st.floats(0.1, 3), st.floats(0, 3), starts, signs, seeds)
def test_corollary_4_bounds_the_lower_limit(early, epsilon, spread, x0, sign, seed):
    late = 1 + epsilon + spread * np.random.default_rng(seed).random(700)
    orbit = fp.iterate([*early, *late], sign * x0)
    assert np.all(sign * orbit[-50:] >= fp.xi(1 + epsilon) - 1e-14)


def test_corollary_4_has_no_limit_in_general():
    assert np.all(np.abs(np.diff(fp.iterate([1.5, 3] * 100, 0.3)[-10:])) > 0.05)


@pytest.mark.parametrize("a", [0.5, 1, 1.2, 4])
def test_stable_points_attract(a):
    points = fp.fixed_points(a)
    offsets = np.abs(fp.iterate(a, points.x + 1e-3, 20)[-1] - points.x)
    assert points.stable.tolist() == (offsets < 1e-3).tolist()


def test_fixed_points_of_extreme_gains():
    points = fp.fixed_points([1, 1 + 2**-52, math.inf])
    assert points.stable.tolist() == [True, True, False, True, True, False, True]
    assert points.slope[1] < 1 < points.slope[2]
    assert points.slope[4:].tolist() == [0, math.inf, 0]


def test_iterate_shapes():
    assert fp.iterate(2, 0.5, 0).tolist() == fp.iterate([], 0.5).tolist() == [0.5]
    assert fp.iterate([1, 2, 3], [[0.1], [0.2]], 5).shape == (6, 2, 3)
    orbit = fp.iterate([2, 3], [0.1, 0.2])  # a gain per step, not per start
    np.testing.assert_allclose(orbit[2], np.tanh(3 * np.tanh([0.2, 0.4])))
    assert fp.iterate(1e300, -1e300, 1)[1] == -1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, 0.1), "steps must be given"),
        ((2, 0.1, -1), "steps must be an integer"),
        (([2, 0], 0.1), "a must be positive.*index 1"),
        ((2, math.nan, 3), "x0 must be finite"),
        (([1, 2], [1, 2, 3], 3), "must broadcast"),
        ((2, [1, 2], 10**12), "must be at most 100,000,000"),
    ],
)
def test_iterate_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        fp.iterate(*arguments)
