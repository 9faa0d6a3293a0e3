"""What theory says about a signal in a deep network of D + Z, without running one."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fixedpoint._schemes.registry import DEFAULT_NOISE
from statmech._core import checks

_SMALL_NOISE = 0.15
_WIDTH: checks.Rule = ("an integer >= 1", lambda n: (n >= 1) & (n < math.inf) & (n == np.floor(n)))

# The trapezoidal rule in ln t. Its integrand is analytic in a strip of half-width π/2, so the error is near
# exp(−π²/step); it falls off as t² to the left, and as 1/√t or faster to the right.
_STEP = 0.2
_NODES = np.exp(_STEP * np.arange(-110, 400))


def stationary_variance(noise: ArrayLike = DEFAULT_NOISE) -> Any:
    r"""The variance at which activations settle under D + Z, in the limit of wide layers and small noise.

    Parameters
    ----------
    noise : array_like
        The paper's $\alpha$.

    Returns
    -------
    float or ndarray
        $q = 6 \, [\Gamma(3/4) / \Gamma(1/4)]^2 \alpha^2 \approx 0.685 \, \alpha^2$.

    Warns
    -----
    UserWarning
        If `noise` is above 0.15, where the limit is a poor guide.

    Notes
    -----
    A layer moves a unit by $-x^3/3$, plus a normal step of variance $\alpha^2 q$. That diffusion settles at
    $p(x) \propto \exp(-x^4 / 6 \alpha^2 q)$, and $q$ must be the variance of $p$. Narrow layers settle lower:
    use `propagate` for those.

    Examples
    --------
    >>> import fixedpoint as fp
    >>> print(f"{fp.stationary_variance(0.085):.6f}")
    0.004952
    """
    values = checks.array("noise", noise, checks.NON_NEGATIVE)
    if np.any(values > _SMALL_NOISE):
        warnings.warn(
            f"stationary_variance is the wide, small-noise limit, and is too high above noise {_SMALL_NOISE} "
            f"(got {values.max():g}); measure the variance with propagate",
            stacklevel=2,
        )
    return 6 * (math.gamma(3 / 4) / math.gamma(1 / 4) * values) ** 2


def lyapunov_exponent(width: ArrayLike, noise: ArrayLike = DEFAULT_NOISE) -> Any:
    r"""How fast a small signal grows under D + Z, in log amplitude per layer.

    Parameters
    ----------
    width : array_like of int
        The width $n$ of every layer.
    noise : array_like
        The paper's $\alpha$.

    Returns
    -------
    float or ndarray
        The exponent, exact at any width and noise. Where it is negative, the signal dies.

    Notes
    -----
    While tanh is linear, a layer multiplies the squared length of any signal by $Y = \sigma^2 X$, where
    $\sigma^2 = \alpha^2 / n$, and $X$ is noncentral $\chi^2$ with $n$ degrees of freedom and noncentrality
    $1 / \sigma^2$. The exponent is $\frac12 \mathrm{E} \ln Y$, or $\alpha^2 (n - 2) / 2n$ for small noise.

    Examples
    --------
    >>> import fixedpoint as fp
    >>> fp.lyapunov_exponent([1, 4, 32], 0.085).round(6)
    array([-0.003653,  0.001806,  0.003376])
    """
    widths, noises = checks.broadcast(
        width=checks.array("width", width, _WIDTH), noise=checks.array("noise", noise, checks.NON_NEGATIVE)
    )
    with np.errstate(under="ignore"):
        exponents = [_exponent(float(n), float(a)) for n, a in zip(widths.flat, noises.flat, strict=True)]
    return np.reshape(exponents, widths.shape)[()]


def _exponent(n: float, noise: float) -> float:
    if n == 2 and 0 < noise < 1:  # Every power of the noise cancels; this closed form keeps what is left.
        from scipy.special import exp1

        return float(exp1(1 / noise / noise)) / 2

    # Take out E Y = 1 + noise². For y = Y / E Y, Frullani's integral is E ln y = ∫ (exp(−t) − M) dt/t, where
    # M = E exp(−ty) is known in closed form. `excess` is ln M + t, as a sum of terms that are not negative.
    rms = math.hypot(1, noise)
    copied, random = (1 / rms) ** 2, (noise / rms) ** 2
    t = _NODES
    w = 2 * random / n * t
    log_M = -n / 2 * np.log1p(w) - copied * t / (1 + w)
    excess = n / 2 * (w - np.log1p(w)) + copied * t * w / (1 + w)
    mean_log = _STEP * float(np.exp(log_M) @ np.expm1(-excess))
    return (math.log1p(noise**2) / 2 if noise < 1 else math.log(rms)) + mean_log / 2
