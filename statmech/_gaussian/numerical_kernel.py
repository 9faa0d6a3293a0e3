"""The kernel of any function, from quadrature.

Away from c = ±1 it is the Hermite series Σ h_n² cⁿ. Near ±1 the series is useless for a function
with a kink or a sharp bend, so there the kernel comes from a two-dimensional integral, tabulated
once against ln θ, where c = ±cos θ. Building costs a few milliseconds if the series suffices, and
some ten to a hundred otherwise.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from statmech._core.checks import Array
from statmech._gaussian.kernel import Kernel
from statmech._numerics.arithmetic import Number
from statmech._numerics.quadrature import (
    MAX_KINKS,
    MAX_PANELS,
    SERIES_REACH,
    SERIES_TERMS,
    Mesh,
    UnresolvedError,
    chebyshev_rule,
    density,
    gauss,
    hermite,
    in_pieces,
    mean,
    open_chebyshev_rule,
    pair_rule,
    refine,
)

_BLOCK = 16
_LARGEST_ANGLE = math.acos(SERIES_REACH)
_PANELS, _PANEL_WIDTH, _DEGREE = 36, 0.5, 20  # in ln θ, down to θ = 1e-8
_DERIVATIVE = chebyshev.chebder(np.eye(_DEGREE + 1), scl=2 / _PANEL_WIDTH, axis=1)
_LOWEST = math.log(_LARGEST_ANGLE) - _PANELS * _PANEL_WIDTH


def power_series(coefficients: Array, c: Array) -> Array:
    """Evaluate a series per row of `coefficients`: a matrix product in c, then Horner's rule in c¹⁶."""
    powers = np.empty((_BLOCK, c.size))
    powers[0], powers[1:] = 1, c.ravel()
    np.multiply.accumulate(powers, out=powers)
    blocks = (coefficients.reshape(-1, _BLOCK) @ powers).reshape(
        len(coefficients), -1 if c.size else 1, c.size
    )
    stride, total = powers[-1] * c.ravel(), blocks[:, -1]
    for block in range(blocks.shape[1] - 2, -1, -1):
        total = total * stride + blocks[:, block]
    return total.reshape(len(coefficients), *c.shape)


def _distinct(*places: Array) -> Array:
    """The places in order, where those that only rounding tells apart count once."""
    merged = np.unique(np.concatenate(places, axis=None))
    return merged[np.diff(merged, prepend=-math.inf) > 4e-15]


def _moments(mesh: Mesh, edges: Array, parts: Array, d: Array, count: int) -> Array:
    """For each part and d, ∫ [f(s + d) − f(s − d)]² (s²/2)ʲ/j! over the density of s > 0, for j < `count`."""
    s, weights = pair_rule(edges, edges, d, 0, edges[-1] - 3)
    gap, (sign, linear) = d[:, None], parts.T[:, :, None, None]
    right, left, mirrored_right, mirrored_left = map(mesh.f, (s + gap, s - gap, -s - gap, gap - s))
    change = (right - left + sign * (mirrored_right - mirrored_left)) / 2 - 2 * linear * gap
    term, half_square, result = weights * density(s) * change * change, s * s / 2, []
    for j in range(count):
        result.append(term.sum(axis=-1) / math.factorial(j))
        term *= half_square
    return np.array(result)


def _distance_edges(mesh: Mesh, edges: Array, parts: Array) -> Array:
    """Panels in d that are graded towards 0, and on each of which the moments are smooth."""
    kinks, farthest = _distinct(mesh.kinks, -mesh.kinks), (edges[-1] - 3) * math.sin(_LARGEST_ANGLE / 2)
    d_edges = _distinct(farthest * 0.5 ** np.arange(33), np.abs(np.subtract.outer(kinks, kinks)) / 2)
    d_edges = np.append(0, d_edges[(d_edges > 1e-12) & (d_edges <= farthest)])
    if np.count_nonzero(d_edges > 2e-3) > MAX_PANELS:
        raise UnresolvedError(
            f"the kinks and their mirror images must have fewer than {MAX_PANELS - 10} different distances "
            f"between them: {MAX_KINKS} kinks can be evenly spaced around 0, but only 24 lie anywhere"
        )
    coarse = d_edges[d_edges > 2e-3]  # at smaller d, rounding noise would pass for structure
    coarse = coarse[max(np.searchsorted(coarse, _smooth_below(edges)) - 1, 0) :]
    if mesh.kinks.size > 16:  # their distances cut d as finely as the mesh cuts x, until they run out
        finest = np.diff(_distinct(mesh.kinks, mesh.edges[mesh.edges % 2 != 0])).min()
        coarse = coarse[np.argmax(np.append(np.diff(coarse) > 0.51 * finest, True)) :]

    def first_moment(d: Array) -> Array:
        return np.asarray(_moments(mesh, edges, parts, d, 1)[0].sum(axis=0) / (d * d))

    scale = mean(mesh, lambda z: mesh.f(z) ** 2)
    return np.union1d(d_edges, refine(first_moment, coarse, scale=scale, tolerance=1e-12))


def _smooth_below(edges: Array) -> float:
    """For d below this, s + d and s − d lie in the same panel of the mesh or in neighbours."""
    return float(np.diff(edges).min() / 4)


def _integrals_over_d(mesh: Mesh, parts: Array, sigma: Array) -> Array:
    """The moments, integrated over d > 0 against density(d/σ): an array by σ, moment and part."""
    edges = _distinct(mesh.edges, -mesh.edges)
    d_edges = _distance_edges(mesh, edges, parts)
    d, weights = gauss(d_edges)
    moments = partial(_moments, mesh, edges, parts, count=22 if edges[-1] < 15 else 60)

    # Unless f has a jump, each moment is d² times a polynomial near 0, which spares most of the panels.
    close = d_edges[d_edges <= _smooth_below(edges)].max(initial=d_edges[1])
    near, (points, to_coefficients) = d[d < close], open_chebyshev_rule(20)
    samples = close * (points + 1) / 2
    series = moments(samples) / samples**2 @ to_coefficients
    if np.all(np.abs(series[0, :, -3:]).T < 1e-13 * series[0, :, 0]):
        fitted = series @ chebyshev.chebvander(2 * near / close - 1, 19).T * near**2
        by_d = np.concatenate([fitted, in_pieces(moments, d[near.size :])], axis=-1)
    else:
        by_d = in_pieces(moments, d)

    weighted, result = (weights * by_d).reshape(-1, d.size).T, []
    for row in np.split(sigma, _PANELS // 4):
        used = np.searchsorted(d, 12 * row.max())
        exponent = np.outer(-0.5 / row**2, d[:used] ** 2)
        result.append(np.exp(exponent.clip(-450, 0, exponent), exponent) @ weighted[:used])
    return np.reshape(result, (sigma.size, *by_d.shape[:2])) / math.sqrt(2 * math.pi)


def _tabulate_drops(mesh: Mesh, parts: Array) -> Array:
    """For each part, Chebyshev panels of D(θ) = ½ E[(f(x) − f(y))²] and two derivatives in ln θ.

    A row (sign, linear) of `parts` stands for f, the even (sign = 1) or odd part of the function, less
    linear · x. With s, d = (x ± y)/2 the integrand does not depend on θ; only the variances cos²(θ/2) of s
    and sin²(θ/2) of d do. So one set of nodes serves all θ: the density of s is expanded in tan²(θ/2),
    which is at most 1/9.
    """
    points, to_coefficients = chebyshev_rule(_DEGREE)
    half = np.exp(_LOWEST + _PANEL_WIDTH * (np.arange(_PANELS)[:, None] + points)).ravel() / 2
    by_angle = _integrals_over_d(mesh, parts, np.sin(half)).transpose(1, 2, 0)
    values = 4 * polynomial.polyval(-(np.tan(half) ** 2), by_angle, tensor=False) / np.sin(2 * half)
    tables = np.zeros((len(parts), 3, _PANELS, _DEGREE + 1))
    tables[:, 0] = values.reshape(len(parts), _PANELS, -1) @ to_coefficients
    for order in (1, 2):
        tables[:, order, :, :-1] = tables[:, order - 1] @ _DERIVATIVE
    return np.ascontiguousarray(tables.transpose(0, 2, 1, 3))


def _look_up(table: Array, angle: Array) -> Array:
    """D and its two derivatives in ln θ. Below the table D is a power of θ: 1 at a jump, else 2."""
    place = (np.log(angle) - _LOWEST) / _PANEL_WIDTH
    panel = np.clip(place, 0, _PANELS - 1).astype(int)
    basis = chebyshev.chebvander(2 * np.maximum(place - panel, 0) - 1, _DEGREE)
    values = np.einsum("pj,pkj->kp", basis, table[panel])
    below = place < 0
    if below.any():
        power = values[1, below] / values[0, below]
        power = np.where(np.abs(power - np.round(power)) < 1e-4, np.round(power), power)
        values[:, below] = (
            values[0, below] * np.exp(power * _PANEL_WIDTH * place[below]) * power ** np.c_[0:3]
        )
    return values


class NumericalKernel(Kernel):
    """The kernel of the function on `mesh`.

    `parity` is 1 if the function is known to be even up to a linear term, −1 if odd, and 0 if
    nothing is known. Then a Hermite coefficient that rounding could explain is taken as zero.
    """

    def __init__(self, mesh: Mesh, parity: int = 0) -> None:
        self.regular = parity != 0
        square = mean(mesh, lambda z: mesh.f(z) ** 2)
        h = hermite(mesh, SERIES_TERMS)
        noise = 4e-15 * math.sqrt(square)
        h[np.abs(h) < noise] = 0
        if parity:
            h[2 + (parity > 0) :: 2] = 0
        self.offset, self.slope = h[0] ** 2, h[1] ** 2
        series = np.append([0, 0], h[2:] ** 2)
        self.even = not series[1::2].any()

        # What the series misses of the even and the odd variance decides which parts need a table.
        whole, parts, variances = series.copy(), [], []
        self.total = 0.0
        for sign, degree in ((1, 0), (-1, 1)):
            if parity == -sign:
                continue

            def square_of_part(z: Array, sign: int = sign, degree: int = degree) -> Array:
                return ((mesh.f(z) + sign * mesh.f(-z)) / 2 - h[degree] * z**degree) ** 2

            variance = mean(mesh._replace(edges=np.union1d(mesh.edges, -mesh.edges)), square_of_part)
            kept = series[degree::2].sum()
            missed = variance - kept > 1e-14 * variance + 20 * noise * (noise + math.sqrt(variance))
            if missed or series[degree::2][-8:].sum() > 1e-19 * variance:
                parts.append((sign, degree * h[1]))
                variances.append((sign, variance))
                whole[degree::2] = 0
                kept, self.even = variance, self.even and sign > 0
            self.total += kept
        tables = list(_tabulate_drops(mesh, np.array(parts))) if parts else []
        self._tables = [(*known, table) for known, table in zip(variances, tables, strict=True)]
        self._near, self._far = self._rows(series), self._rows(whole)
        self.error = self._estimate_error(noise)

    def times(self, factor: Number) -> Self:
        scaled = self._scaled(factor, "offset", "_near", "_far")
        scaled._tables = [(sign, factor * variance, factor * table) for sign, variance, table in self._tables]
        return scaled

    @staticmethod
    def _rows(series: Array) -> Array:
        """The series of n, n′, n″, n‴ and [n(1) − n(c)]/(1 − c)."""
        used = len(np.trim_zeros(series, "b")) + 1
        rows = np.zeros((5, SERIES_TERMS))
        rows[0] = series
        for order in (1, 2, 3):
            rows[order, :-1] = rows[order - 1, 1:] * np.arange(1, SERIES_TERMS)
        rows[4, :-1] = np.cumsum(series[::-1])[-2::-1]
        return rows[:, : _BLOCK * math.ceil(used / _BLOCK)]

    def _estimate_error(self, noise: float) -> float:
        """Series and tables are independent routes to n and n′. Compare them where they meet."""
        if not self.total:
            return 0.0
        c = np.array([-SERIES_REACH, SERIES_REACH])
        mismatch = np.abs(self.near_ends(c, 1 - c)[:2] - power_series(self._near[:2], c)).max()
        return float(mismatch / self.total + noise / math.sqrt(self.total))

    def near_ends(self, c: Array, e: Array) -> Array:
        result = power_series(self._far[[0, 1, 2, 4]], c)
        result[3] *= e
        angle = 2 * np.arcsin(np.sqrt(np.maximum(np.where(c > 0, e, 1 + c), 1e-100) / 2))
        sine, side = np.sin(angle), np.sign(c)
        for sign, variance, table in self._tables:
            drop, d_drop, d2_drop = _look_up(table, angle)
            flip = np.where(c > 0, 1, sign)
            result[0] += flip * (variance - drop)
            result[1] += flip * side * d_drop / (angle * sine)
            result[2] += flip * (d_drop * (1 + angle * np.abs(c) / sine) - d2_drop) / (angle * sine) ** 2
            result[3] += (1 - flip) * variance + flip * drop
        return result

    def _evaluate(self, c: Number, e: Number, rows: list[int]) -> Array:
        """The given rows of n, n′, n″ and the drop."""
        c, e = np.broadcast_arrays(np.asarray(c, float), e)
        result = power_series(self._near[[(0, 1, 2, 4)[row] for row in rows]], c)
        if rows == [3]:
            result = result * e + (self.total - self._near[0].sum() if self._tables else 0)
        far = np.abs(c) > SERIES_REACH
        if self._tables and far.any():
            far &= (c >= -1) & (e >= 0)
            result[:, far] = self.near_ends(c[far], e[far])[rows]
        return result

    def n(self, c: Number) -> Number:
        return self._evaluate(c, 1 - c, [0])[0]

    def drop(self, c: Number, e: Number) -> Number:
        return self._evaluate(c, e, [3])[0]

    def slopes(self, c: Number, e: Number) -> tuple[Number, Number]:
        dn, d2n = self._evaluate(c, e, [1, 2])
        return dn, d2n

    def curvatures(self, c: Number) -> tuple[Number, Number]:
        d2n, d3n = power_series(self._near[2:4], np.asarray(c, float))
        return d2n, d3n
