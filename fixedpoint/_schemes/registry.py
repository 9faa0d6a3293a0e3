"""What defines the initialization schemes, for NumPy and torch alike."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

SCHEMES = ("fixed_point", "isometric", "xavier", "orthogonal")
DEFAULT_NOISE = 0.085


def copied_inputs(fan_out: int, fan_in: int) -> NDArray[np.intp]:
    """The column of the 1 in each row of D. Narrowing keeps the first inputs, and widening repeats them."""
    return np.arange(fan_out) % fan_in


def isometric_gain(fan_in: int, fan_out: int, narrowest: int, noise: float) -> float:
    """The gain of an isometric layer, which multiplies a small signal's mean square by 1 + noise².

    `narrowest` is the smallest width so far, `fan_in` included: the number of directions that carry signal.
    """
    surviving = min(narrowest, fan_out)
    return math.hypot(1, noise) * math.sqrt((fan_out * narrowest) / (fan_in * surviving))
