"""ξ_a, the positive solution of tanh(ax) = x, with its derivative and its inverse."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statmech import ConvergenceError
from statmech._core import checks

GAIN: checks.Rule = ("positive", lambda a: a > 0)
_FIXED_POINT: checks.Rule = ("in [0, 1)", lambda x: (x >= 0) & (x < 1))
_MAX_DPS = 100_000


def solve_each(name: str, a: checks.Array) -> Any:
    """Apply one of the compiled loops elementwise. numba loads here, on first use."""
    from fixedpoint._map import compiled

    gains = a.ravel()
    with np.errstate(over="ignore", under="ignore"):
        result = -2 * gains
        np.exp(result, out=result)
    getattr(compiled, name)(gains, result)
    return result.reshape(a.shape)[()]


def xi(a: Any, *, dps: int | None = None) -> Any:
    r"""The largest fixed point of $\tanh(ax)$: positive for $a > 1$, and 0 otherwise.

    Parameters
    ----------
    a : array_like
        The gain, positive; infinity is allowed. With `dps`, a decimal string, a ``Fraction`` or an
        ``mpmath.mpf`` is taken at its exact value, and a float as the double that it is.
    dps : int, optional
        Return ``mpmath.mpf`` with this many decimal digits, at most 100,000.

    Returns
    -------
    float or ndarray
        $\xi_a$, in the shape of `a`; within 4 ulp for every double.

    Notes
    -----
    This is the $\xi_a$ of the paper's Lemma 1. It rises as $\sqrt{3(a - 1)}$ from $a = 1$, and nears 1 as
    $1 - 2 e^{-2a}$.

    Examples
    --------
    >>> import fixedpoint as fp
    >>> fp.xi([0.5, 1.01, 2])
    array([0.        , 0.17166178, 0.95750402])
    >>> import mpmath
    >>> mpmath.nstr(fp.xi(2, dps=20), 20)
    '0.95750402407726874068'
    """
    if dps is None:
        return solve_each("xi", checks.array("a", a, GAIN))
    dps = checks.integer("dps", dps, 1, _MAX_DPS)
    import mpmath

    context = mpmath.MPContext()  # the precision of mpmath's own is shared by all threads
    gains = np.frompyfunc(_exact_gain, 1, 1)(np.asarray(a, dtype=object))
    with np.errstate(all="ignore"):  # mpmath's own float estimates leave flags behind
        return np.frompyfunc(lambda gain: _xi_precise(gain, dps, context), 1, 1)(gains)


def _exact_gain(value: Any) -> Fraction:
    """A gain as an exact fraction, so that a − 1 keeps every digit given."""
    import mpmath

    if isinstance(value, str):
        try:
            value = Fraction(value)
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"a must be a number, got {value!r:.60}") from None
    if not isinstance(value, Fraction | mpmath.mpf):
        value = checks.scalar("a", value, GAIN)
    if not value > 0:
        raise ValueError(f"a must be positive, got {value}")
    value = min(value, 10 * _MAX_DPS)  # from here on ξ is 1 to every digit
    return Fraction(*mpmath.libmp.to_rational(value._mpf_)) if hasattr(value, "_mpf_") else Fraction(value)


def _xi_precise(a: Fraction, dps: int, context: Any) -> Any:
    """Newton's method, with guard bits for those that tanh(ax) − x loses near a = 1."""
    import mpmath

    if a <= 1:
        return mpmath.mpf(0)
    excess = a - 1
    lost = max(0, excess.denominator.bit_length() - excess.numerator.bit_length())
    bits = mpmath.libmp.dps_to_prec(dps)
    context.prec = bits + lost + 40
    gain = context.mpf(a.numerator) / a.denominator
    # x − tanh(ax) is convex and this start is above its root, so the steps fall monotonically.
    x = min(context.sqrt(3 * (gain - 1)), context.one)
    for _ in range(100):
        image = context.tanh(gain * x)
        step = (x - image) / (1 - gain * (1 - image**2))
        x -= step
        if abs(step) <= context.ldexp(x, -bits - 10):
            return mpmath.mpf(x, prec=bits)
    raise ConvergenceError(f"xi did not converge at a = {float(a)} with dps = {dps}")


def xi_derivative(a: ArrayLike) -> Any:
    r"""The derivative of $\xi_a$ with respect to $a$.

    Parameters
    ----------
    a : array_like
        The gain, positive.

    Returns
    -------
    float or ndarray
        $\xi (1 - \xi^2) / [1 - a (1 - \xi^2)]$ for $a > 1$, and 0 for $a < 1$. At $a = 1$ it is infinity, the
        derivative from the right.

    Examples
    --------
    >>> import fixedpoint as fp
    >>> fp.xi_derivative([0.5, 1, 2])
    array([0.        ,        inf, 0.09554739])
    """
    return solve_each("xi_derivative", checks.array("a", a, GAIN))


def gain_for(xi: ArrayLike) -> Any:
    r"""The gain $a$ whose fixed point is `xi`: the inverse of `fixedpoint.xi`.

    Parameters
    ----------
    xi : array_like
        In [0, 1).

    Returns
    -------
    float or ndarray
        $\operatorname{atanh}(\xi) / \xi$. At $\xi = 0$ it is 1, the largest gain with no other fixed point.

    Examples
    --------
    >>> import fixedpoint as fp
    >>> fp.gain_for([0, 0.5, 0.9])
    array([1.        , 1.09861229, 1.63579943])
    """
    x = checks.array("xi", xi, _FIXED_POINT)
    x = np.maximum(x, math.ulp(1.0))  # 1 + ξ²/3 rounds to 1 well above this, so it only avoids 0/0
    return np.arctanh(x) / x
