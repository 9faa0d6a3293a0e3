"""The `error` that version 0.1.0 gave to a `from_function` activation, which is part of a format 1 digest.

It is rounding noise, so only that version's own sums give it again. Do not tidy or speed them up.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from statmech._core.checks import Array
from statmech._gaussian.numerical_kernel import NumericalKernel, power_series
from statmech._numerics.quadrature import (
    Mesh,
    chebyshev_rule,
    density,
    gauss,
    hermite,
    in_pieces,
    mean,
    refine,
)

_C = np.array([-0.8, 0.8])
_LOWEST = math.log(math.acos(0.8)) - 18


def released_error(mesh: Mesh, kernel: NumericalKernel) -> float:
    """The mismatch of the series and the tables at c = ±0.8, plus rounding."""
    square = mean(mesh, lambda z: mesh.f(z) ** 2)
    noise, linear = 4e-15 * math.sqrt(square), hermite(mesh, 256)[1]
    angle = 2 * np.arcsin(np.sqrt(np.where(_C > 0, 1 - _C, 1 + _C) / 2))
    place = (np.log(angle) - _LOWEST) / 0.5
    basis = chebyshev.chebvander(2 * (place - 35) - 1, 20)
    values = power_series(kernel._far[[0, 1, 2, 4]], _C)[:2]
    for sign, variance, _ in kernel._tables:
        table = _table(mesh, sign, linear * (sign < 0 and abs(linear) >= noise), square)
        drop, slope, _ = np.einsum("pj,jkp->kp", basis, table[:, :, [35, 35]])
        flip = np.where(_C > 0, 1, sign)
        values += [flip * (variance - drop), flip * np.sign(_C) * slope / (angle * np.sin(angle))]
    mismatch = np.abs(values - power_series(kernel._near[:2], _C)).max()
    return float(mismatch / kernel.total + noise / math.sqrt(kernel.total))


def _table(mesh: Mesh, sign: int, linear: float, square: float) -> Array:
    edges, kinks = np.union1d(mesh.edges, -mesh.edges), np.union1d(mesh.kinks, -mesh.kinks)
    reach = edges[-1] - 3

    def part(x: Array) -> Array:
        return (mesh.f(x) + sign * mesh.f(-x)) / 2

    def moments(d: Array, count: int) -> Array:
        gap = d[..., None]
        s, weights = gauss(np.sort(np.clip(np.concatenate([edges - gap, edges + gap], axis=-1), 0, reach)))
        term = weights * density(s) * (part(s + gap) - part(s - gap) - 2 * linear * gap) ** 2
        rows = []
        for j in range(count):
            rows.append(term.sum(axis=-1) / math.factorial(j))
            term *= s * s / 2
        return np.array(rows)

    farthest = reach * math.sin(math.acos(0.8) / 2)
    cuts = np.union1d(farthest * 0.5 ** np.arange(33), np.abs(np.subtract.outer(kinks, kinks)) / 2)
    cuts = np.union1d(0, cuts[(cuts > 1e-12) & (cuts <= farthest)])
    finer = refine(lambda d: moments(d, 1)[0] / (d * d), cuts[cuts > 2e-3], scale=square, tolerance=1e-12)
    d, weights = gauss(np.union1d(cuts, finer))
    by_d = in_pieces(lambda d: moments(d, 22 if reach < 12 else 60), d)

    points, to_coefficients = chebyshev_rule(20)
    half = np.exp(_LOWEST + 0.5 * (np.arange(36)[:, None] + points)).ravel() / 2
    by_angle = density(d / np.sin(half)[:, None]) @ (weights * by_d).T
    values = 4 * polynomial.polyval(-(np.tan(half) ** 2), by_angle.T, tensor=False) / np.sin(2 * half)
    table = np.zeros((21, 3, 36))
    table[:, 0] = (values.reshape(36, -1) @ to_coefficients).T
    table[:-1, 1] = chebyshev.chebder(table[:, 0], 1, 4.0)
    return table
