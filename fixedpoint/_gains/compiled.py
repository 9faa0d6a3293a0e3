"""The Monte Carlo loop of `sample_gains`. Importing this module loads numba."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from statmech._core.checks import Array
from statmech._core.jit import compiled

# The ziggurat of Marsaglia and Tsang covers exp(−z²/2) with 256 strips of equal area. It is written out
# here because nearly all the time goes into normal deviates, and NumPy's and numba's ziggurats branch on
# the sign of each, which no processor predicts.
_STRIPS = 256
_TAIL = 3.6541528853610088  # where the bottom strip's tail starts, so that the top strip closes at z = 0


def _strip_edges() -> Array:
    """The half-width of each strip, from the bottom up, and a last 0."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _STRIPS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _strip_edges()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)

_State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@njit(inline="always")
def _bits(state: _State) -> tuple[np.uint64, _State]:
    """The next 64 bits of NumPy's SFC64, and its next state. Inlined, the state stays in registers."""
    a, b, c, counter = state
    bits = a + b + counter
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    following = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), rotated + bits, counter + np.uint64(1)
    return bits, following


@njit(inline="always")
def _uniform(state: _State) -> tuple[float, _State]:
    bits, state = _bits(state)
    return float(bits >> np.uint64(11)) * 2.0**-53, state


@compiled
def fill_gains(gains: Array, first_unit: int, x: Array, sigma: float, seed: NDArray[np.uint64]) -> None:
    """Fill `gains`, unit after unit in a cycle, each by Eq. 1 from a fresh row of D + Z."""
    state = seed[0], seed[1], seed[2], seed[3]
    n = len(x)
    i = first_unit
    for k in range(len(gains)):
        total = 0.0
        j = 0
        while j < n:
            bits, state = _bits(state)
            strip = np.int64(bits) & (_STRIPS - 1)
            z = (np.int64(bits) >> 10) * 2.0**-53 * _EDGES[strip]  # the other bits, as a number in [−1, 1)
            if abs(z) >= _EDGES[strip + 1]:  # 1.5% of the draws are not under the curve for certain
                if strip == 0:
                    while True:
                        u, state = _uniform(state)
                        beyond = -math.log1p(-u) / _TAIL
                        u, state = _uniform(state)
                        if u < math.exp(-beyond * beyond / 2):
                            break
                    z = math.copysign(_TAIL + beyond, z)
                else:
                    u, state = _uniform(state)
                    low, high = _HEIGHTS[strip], _HEIGHTS[strip + 1]
                    if low + (high - low) * u > math.exp(-z * z / 2):
                        continue
            total += z * x[j]
            j += 1
        gains[k] = 1 + sigma * total / x[i]  # Σ_j w_ij x_j / x_i, with w_ij = δ_ij + σ z_j
        i = i + 1 if i + 1 < n else 0
