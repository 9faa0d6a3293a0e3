"""A safeguarded Newton iteration over whole arrays.

SciPy's elementwise solvers take no derivative and no first guess, and importing them takes longer
than solving for a learning curve.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from statmech._core.errors import ConvergenceError

_ROUNDING = 2.0**-50


def where(condition: Any, yes: Any, no: Any) -> Any:
    """`np.where`, which takes many times as long on scalars."""
    if isinstance(condition, np.bool_) and isinstance(yes, np.float64) and isinstance(no, np.float64):
        return yes if condition else no
    return np.where(condition, yes, no)[()]


def every(condition: Any) -> Any:
    """`np.all`, which takes many times as long on scalars and short arrays."""
    return condition if isinstance(condition, np.bool_) else np.count_nonzero(condition) == condition.size


def bracketed_newton(
    f: Callable[[Any], tuple[Any, Any, Any]],
    x: Any,
    low: Any,
    high: Any,
    *,
    last_step: float = 1e-9,
    noise: Any = 0.0,
    floor: Any = 0.0,
) -> tuple[Any, Any]:
    """Find where f rises through zero in [low, high], starting from x.

    `f` returns its value, its slope (None selects the secant method) and anything else that it
    computed. The root comes back with that third item, evaluated there. An element is done after
    a Newton step below `last_step` relative to |x| + floor, whose error is the square of that, or
    once |f| is below `noise`. A NaN counts as beyond the root.
    """
    done: Any = False
    previous = None
    for iteration in range(400):
        value, slope, extra = f(x)
        if iteration and every(done):
            return x, extra
        if slope is None:
            slope = (value - previous[1]) / (x - previous[0]) if previous else value / (x * 1e-3)
            previous = x, value
        step = value / slope
        size, scale, newton = abs(step), abs(x) + floor, np.isfinite(slope)
        done = done | (newton & (size <= _ROUNDING * scale)) | (abs(value) <= noise)
        if every(done):
            return x, extra
        below = value < 0
        low, high = where(below, x, low), where(below, high, x)
        trial, settled = x - step, size <= last_step * scale
        newton = newton & (trial >= low) & (trial <= high)
        if iteration > 30 and iteration % 2:  # Newton is cycling, or lost in rounding noise
            newton = newton & False
        if not every(newton):
            trial = where(newton, trial, (low + high) / 2)
            settled = where(newton, settled, high - low <= _ROUNDING * scale)
        x, done = where(done, x, trial), done | settled
    raise ConvergenceError(
        "a stationary state was not found; the activation or its parameters are too extreme"
    )
