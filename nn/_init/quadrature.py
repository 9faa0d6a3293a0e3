"""A random variable as its values at the nodes of one quadrature over a standard normal z."""

from __future__ import annotations

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from statmech._core.checks import Array

NORMAL, _WEIGHTS = hermegauss(48)
"""The nodes. Reversing them changes their signs."""
_WEIGHTS /= _WEIGHTS.sum()


def mean(values: Array) -> Array:
    """The average of a function's values at `NORMAL`, which run along the last axis."""
    return values @ _WEIGHTS


def spread(values: Array) -> float:
    """The standard deviation."""
    return float(np.sqrt(mean((values - mean(values)) ** 2)))


def size(values: Array) -> float:
    """The root mean square, or 1 where there is nothing to go by."""
    result = float(np.sqrt(mean(values**2)))
    return result if 0 < result < np.inf else 1.0


def added(a: Array, b: Array) -> Array:
    """The values of the sum of two independent variables, by its quantiles, with exact mean and variance."""
    sums, weights = np.add.outer(a, b).ravel(), np.outer(_WEIGHTS, _WEIGHTS).ravel()
    order = np.argsort(sums)
    below, wanted = (np.cumsum(w) - w / 2 for w in (weights[order], _WEIGHTS))
    values = np.interp(wanted, below, sums[order])
    return mean(a + b) + (values - mean(values)) * (np.hypot(spread(a), spread(b)) / (spread(values) or 1))
