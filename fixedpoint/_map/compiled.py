"""The float64 solver for ξ = tanh(aξ). Importing this module loads numba.

Each loop takes a vector of gains a, and overwrites a vector of t = exp(−2a) with its result. Nothing in the
solver calls a library or loops until convergence, so the compiler can work on several gains at once.
"""

import math

from numba import njit

from statmech._core.checks import Array
from statmech._core.jit import compiled

_NEAR_ONE = 2.0  # Below this gain tanh(aξ) − ξ cancels; above it the map contracts sixfold or more.
_SATURATED = 400.0  # From here on t is 0. Capping a keeps inf × 0 out.


@njit(inline="always")
def _newton_step(s: float, e: float) -> float:
    """One step towards the s for which s/(3 + tail) = e, with tail = s/(5 + s/(7 + ... + s/23))."""
    top = 21082276215 + s * (1047566520 + s * (14549535 + s * (66300 + s * 75)))
    bottom = 105411381075 + s * (8249586345 + s * (174594420 + s * (1276275 + s * (2925 + s))))
    tail = s * top / bottom
    miss = ((s - 2 * e) - e - e * tail) / (3 + tail)  # both subtractions of e are exact
    reached = e + miss
    return s - 2 * s * miss / (s - reached * (1 + reached))


@njit(inline="always")
def _xi_near_one(a: float) -> float:
    """ξ for 1 < a <= 2.

    With s = (aξ)² the equation is √s coth √s = a. Lambert's continued fraction takes the 1 out of both
    sides exactly, e = a − 1 = s/(3 + s/(5 + s/(7 + ...))), and what is left has no cancellation.
    """
    e = a - 1
    s = e * (3 + e * (3 / 5 + e * (12 / 175)))  # the inverse series, right to 4e-4
    return math.sqrt(_newton_step(_newton_step(s, e), e)) / a  # 2e-8, then 1e-16


@njit(inline="always")
def _gap_below_one(a: float, t: float) -> float:
    """1 − ξ for a >= 2, to full relative precision: the root u of u = (2 − u) t exp(2au)."""
    u = 2 * t / (1 - (4 * a - 1) * t)  # first order in au, right to 1e-2
    for _ in range(2):  # Halley's method: 1e-2, 1e-9, 1e-27
        y = a * u
        s = y * y
        even, odd = 945 + s * (420 + s * 15), y * (945 + s * (105 + s))
        grown = t * (even + odd) / (even - odd)  # Padé's exp(2y), right to 3e-19 for y <= 0.085
        miss = u - (2 - u) * grown
        slope = 1 - (2 * a * (2 - u) - 1) * grown
        curvature = 4 * a * (1 - a * (2 - u)) * grown
        u -= 2 * miss * slope / (2 * slope * slope - miss * curvature)
    return u


@compiled
def xi(gains: Array, out: Array) -> None:
    for i in range(len(gains)):
        a = min(gains[i], _SATURATED)
        # Solving in both regimes and keeping one result is twice as fast as a branch, which stops SIMD.
        near, far = _xi_near_one(a), 1 - _gap_below_one(a, out[i])
        out[i] = far if a >= _NEAR_ONE else near if a > 1 else 0.0


@compiled
def xi_derivative(gains: Array, out: Array) -> None:
    for i in range(len(gains)):
        a = min(gains[i], _SATURATED)
        if a <= 1:
            out[i] = math.inf if a == 1 else 0.0
        elif a < _NEAR_ONE:
            x = _xi_near_one(a)
            out[i] = x * (1 - x * x) / (a * x * x - (a - 1))
        else:
            u = _gap_below_one(a, out[i])
            out[i] = (1 - u) * u * (2 - u) / (1 - a * u * (2 - u))


@compiled
def slope_at_xi(gains: Array, out: Array) -> None:
    for i in range(len(gains)):
        a = min(gains[i], _SATURATED)
        if a < _NEAR_ONE:
            out[i] = a - a * _xi_near_one(a) ** 2 if a > 1 else a
        else:
            u = _gap_below_one(a, out[i])
            out[i] = a * u * (2 - u)
