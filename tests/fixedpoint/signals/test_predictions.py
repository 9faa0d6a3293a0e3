import math

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import fixedpoint as fp


def poisson_mixture(n, noise):
    """½ E ln(σ²X): a noncentral χ² is a central one with a Poisson number of extra pairs of degrees."""
    mean = n / noise**2 / 2
    reach = 12 * math.sqrt(mean) + 30
    k = np.arange(max(0, int(mean - reach)), int(mean + reach))
    return np.average(special.digamma(n / 2 + k) - math.log(mean), weights=stats.poisson.pmf(k, mean)) / 2


@pytest.mark.parametrize("width", [1, 2, 3, 32, 1000])
@pytest.mark.parametrize("noise", [0.085, 0.5, 0.99, 1, 3, 1e3, 1e100])
def test_lyapunov_exponent_against_a_series(width, noise):
    assert fp.lyapunov_exponent(width, noise) == pytest.approx(poisson_mixture(width, noise), abs=1e-12)


@pytest.mark.parametrize("width", [1, 3, 32, 10**6, 10**15])
@pytest.mark.parametrize("noise", [1e-7, 1e-100])
def test_lyapunov_exponent_keeps_its_digits_at_small_noise(width, noise):
    assert fp.lyapunov_exponent(width, noise) / noise**2 == pytest.approx(
        (width - 2) / (2 * width), abs=1e-13
    )


def test_lyapunov_exponent_limits():
    assert fp.lyapunov_exponent([[1], [2], [9]], [0, 0]).tolist() == [[0, 0]] * 3
    assert fp.lyapunov_exponent(10**15, 2) == pytest.approx(math.log(5) / 2, abs=1e-13)
    assert fp.lyapunov_exponent(2, 1e300) == pytest.approx(math.log(1e300) - np.euler_gamma / 2, abs=1e-12)
    assert isinstance(fp.lyapunov_exponent(4), float)


def test_width_two_is_marginal_but_grows():
    # In the plane the mean of ln|e + z| over a circle of radius r is ln max(1, r), and r² is exponential.
    rate = 1 / 0.085**2
    with mpmath.workdps(30):
        exact = (
            mpmath.exp(-rate) * mpmath.quad(lambda s: mpmath.log1p(s / rate) * mpmath.exp(-s), [0, 9, 99]) / 2
        )
    assert fp.lyapunov_exponent(2, 0.085) == pytest.approx(float(exact), rel=1e-12, abs=0)


@pytest.mark.parametrize(("width", "noise"), [(1, 0.5), (2, 0.3), (4, 0.5), (32, 0.5)])
def test_lyapunov_exponent_against_propagate(width, noise):
    x = 1e-150 * np.outer([1, -1], np.ones(width))  # a pair ±x has a range at width 1 too
    runs = [fp.propagate(x, [width] * 1001, noise=noise, rng=seed, record=2) for seed in range(8)]
    growth = np.mean([np.log(run.range[1] / run.range[0]) for run in runs]) / 1000
    error = 1.3 * noise / math.sqrt(width * 8000)
    assert growth == pytest.approx(fp.lyapunov_exponent(width, noise), abs=4 * error)


def test_stationary_variance_is_the_variance_of_its_own_density():
    q = fp.stationary_variance(0.1)
    x = np.linspace(-1, 1, 2001)
    assert np.average(x**2, weights=np.exp(-(x**4) / (6 * 0.1**2 * q))) == pytest.approx(q, rel=1e-12)


def test_stationary_variance_against_propagate():
    run = fp.propagate(np.random.default_rng(0).standard_normal((8, 128)), [128] * 5000, noise=0.1, rng=1)
    assert run.variance[run.layer > 1000].mean() == pytest.approx(fp.stationary_variance(0.1), rel=0.08)


def test_stationary_variance_warns_only_past_its_range():
    assert fp.stationary_variance([0, 0.15]).shape == (2,)
    with pytest.warns(UserWarning, match="wide, small-noise limit"):
        fp.stationary_variance([0.1, 0.16])


@pytest.mark.parametrize("width", [0, 2.5, math.inf])
def test_bad_width(width):
    with pytest.raises(ValueError, match="width must be an integer"):
        fp.lyapunov_exponent(width, 0.1)


@pytest.mark.parametrize("function", [fp.stationary_variance, lambda noise: fp.lyapunov_exponent(4, noise)])
def test_bad_noise(function):
    with pytest.raises(ValueError, match="noise must be non-negative"):
        function(-0.1)
