"""The Monte Carlo loop of `sample_gains`. Importing this module loads numba."""

import math

import numpy as np

from fixedpoint._jit import kernel
from statmech._checks import Array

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


@kernel
def fill_gains(gains: Array, first_unit: int, x: Array, sigma: float, rng: np.random.Generator) -> None:
    """Fill `gains`, unit after unit in a cycle, each by Eq. 1 from a fresh row of D + Z."""
    n = len(x)
    i = first_unit
    for k in range(len(gains)):
        total = 0.0
        j = 0
        while j < n:
            u = _STRIPS * rng.random()
            strip = int(u)
            z = (2 * (u - strip) - 1) * _EDGES[strip]
            if abs(z) >= _EDGES[strip + 1]:  # 1.5% of the draws are not under the curve for certain
                if strip == 0:
                    beyond = rng.standard_exponential() / _TAIL
                    while 2 * rng.standard_exponential() < beyond**2:
                        beyond = rng.standard_exponential() / _TAIL
                    z = math.copysign(_TAIL + beyond, z)
                else:
                    low, high = _HEIGHTS[strip], _HEIGHTS[strip + 1]
                    if low + (high - low) * rng.random() > math.exp(-z * z / 2):
                        continue
            total += z * x[j]
            j += 1
        gains[k] = 1 + sigma * total / x[i]  # Σ_j w_ij x_j / x_i, with w_ij = δ_ij + σ z_j
        i = i + 1 if i + 1 < n else 0
