"""The steps of gradient descent, compiled. Importing this module loads numba."""

from __future__ import annotations

import math

import numpy as np

from statmech import Activation
from statmech._core.checks import Array
from statmech._core.jit import compiled

_SMALLEST, _CELL, _HALF = 1e-4, 1e-3, 32_000
"""Cell j of the table ends at x = _SMALLEST sinh(_CELL (j − _HALF + 1)), so the last ends at 4e9."""


def tabulate(g: Activation) -> Array:
    """Any g in a form that compiled code can read: each cell's middle, its width, and a cubic on it.

    Only points inside a cell are used, and 0 is an edge, so a kink there is exact.
    """
    edges = _SMALLEST * np.sinh(_CELL * np.arange(-_HALF, _HALF + 1))
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    places = np.cos(np.pi * (np.arange(4) + 0.5) / 4) / 2
    with np.errstate(all="ignore"):  # A run that gets to where g overflows is reported as diverging.
        values = g(middles[:, None] + widths[:, None] * places)
        cubics = (values - values[:, :1]) @ np.linalg.inv(np.vander(places, increasing=True)).T
    cubics[:, 0] += values[:, 0]
    return np.column_stack([middles, widths, cubics])


@compiled
def descend(
    w: Array,
    v: Array,
    inputs: Array,
    labels: Array,
    table: Array,
    rate: float,
    decay: float,
    readout_rate: float,
) -> None:
    """Update the student's vectors w and its readout v in place, with one step for each example."""
    K, N = w.shape
    root_N, keep = math.sqrt(N), 1 - decay / N
    sums, values, slopes = np.empty(K), np.empty(K), np.empty(K)
    for step in range(len(labels)):
        xi, error = inputs[step], labels[step]
        np.dot(w, xi, sums)
        for i in range(K):
            x = sums[i] / root_N
            place = np.ceil(math.asinh(x / _SMALLEST) / _CELL) + (_HALF - 1)  # An edge counts to the left.
            cell = table[int(min(place, 2 * _HALF - 1)) if place > 0 else 0]
            s = (x - cell[0]) / cell[1]
            values[i] = cell[2] + s * (cell[3] + s * (cell[4] + s * cell[5]))
            slopes[i] = (cell[3] + s * (2 * cell[4] + s * 3 * cell[5])) / cell[1]
            error -= v[i] * values[i]
        for i in range(K):
            push, w_i = rate * v[i] * slopes[i] * error / root_N, w[i]
            for j in range(N):
                w_i[j] = keep * w_i[j] + push * xi[j]
            v[i] += readout_rate * values[i] * error / N
