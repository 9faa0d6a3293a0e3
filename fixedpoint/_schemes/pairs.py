"""Units in pairs with opposite weights, which undo an activation: g(x) − g(−x) = cx."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from statmech._core.checks import Array, Indices

Function = Callable[[Array], Array]

# Two points that show the slope at 0, and then points at no round number, where a formula might have a kink.
_POINTS = np.array([1e-7, 1e-6, 0.013, 0.11, 0.37, 0.93, 1.7, 2.9, 4.3])


class Pairs(NamedTuple):
    """How the units of a layer carry a narrower signal u: unit i holds sign[i] · u[source[i]]."""

    source: Indices
    sign: Array
    partner: Indices
    """The unit with the opposite weights. A unit that an odd width leaves over is its own partner."""

    @property
    def read(self) -> Array:
        """The signs with which the next layer takes differences. It starts blind to a unit left over."""
        return np.where(self.partner == np.arange(len(self.partner)), 0.0, self.sign)


@lru_cache(maxsize=64)
def pairs(width: int, block: int) -> Pairs:
    """Pair the first half of each block of units with its second half.

    The last unit of an odd block repeats the first, so that it is alive once the next layer reads it.
    """
    half = block // 2
    number, place = np.divmod(np.arange(width), block)
    sign = np.where(place // half == 1, -1.0, 1.0)
    partner = np.arange(width) + np.where(place < 2 * half, sign * half, 0).astype(np.intp)
    return Pairs(number * half + place % half, sign, partner)


def mirror_slope(g: Function, name: str) -> float:
    """c = g′(0⁺) + g′(0⁻), or an error if pairs do not suit g, which goes by `name`."""
    with np.errstate(all="ignore"):
        right, left = g(_POINTS), g(-_POINTS)
        slopes = (right - left) / _POINTS
    if not np.isfinite(slopes).all():
        fault = "is not finite on both sides of 0"
    elif not abs(slopes[0] - slopes[1]) < 0.01 * abs(slopes[1]):
        fault = "has g′(0⁺) + g′(0⁻) = 0 or a jump at 0, so a pair would pass no signal"
    elif np.abs(right + left).max() <= 1e-9 * np.abs(right).max():
        fault = "is odd, so the pairs would never part and half the width would be lost"
    else:
        # Far from 0 the difference has all its digits, and a deep network raises c to a high power.
        return float(slopes[-1] if np.ptp(slopes[2:]) <= 1e-9 * abs(slopes[-1]) else slopes[1])
    raise ValueError(f'activation must suit the "mirrored" scheme, as GELU and ReLU do, but {name} {fault}')
