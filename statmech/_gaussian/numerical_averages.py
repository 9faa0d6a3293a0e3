"""E[f₁(x) f₂(y)] for any two functions, at many covariances at once.

The Hermite series Σ h₁ₙ h₂ₙ ρⁿ is tried with more and more terms, until Parseval's identity bounds its
remainder at rounding. What is left, a kink or a sharp bend at a correlation near ±1, is integrated.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from statmech._core.checks import Array
from statmech._numerics.quadrature import Function, UnresolvedError, density, gauss, hermite_functions

_SERIES = ((64, 1.0), (256, 0.5), (1024, 0.25))
"""Numbers of terms, each with the width of a panel on which its polynomials are smooth."""
_TOLERANCE = 2e-14
_NODES = 20  # of `gauss`, on a panel
_BLOCK = 2**18  # numbers in a work array


class Profile(NamedTuple):
    """A function of a field x, with what an integral needs to know of it."""

    f: Function
    edges: Array
    """f is smooth between these values of x."""
    kinks: Array
    reach: float
    """Past this many standard deviations, f² has no Gaussian weight."""
    weak: bool = False
    """Whether the factor is the derivative of f, which then moves onto the density, because f jumps."""


def numerical_average(one: Profile, two: Profile, rho: Array, width1: Array, width2: Array) -> Array:
    """E[f₁(x) f₂(y)] for fields with these standard deviations and correlations, all 1-D arrays."""
    result, left = np.empty(rho.size), np.arange(rho.size)
    if not (one.weak or two.weak):
        aligned, left = left[np.abs(rho) == 1], left[np.abs(rho) < 1]
        for part in _blocks(aligned, (one.edges.size + two.edges.size) * _NODES):
            result[part] = _along_diagonal(one, two, width1[part], rho[part] * width2[part], 0, 1)[0]
    kinked = one.kinks.size > 0 and two.kinks.size > 0
    for terms, panel in _SERIES:
        tried = left[np.abs(rho[left]) ** terms < 1e-3] if kinked else left  # kinks decay only as a power
        if tried.size:
            result[tried], done = _series(one, two, rho[tried], width1[tried], width2[tried], terms, panel)
            left = np.setdiff1d(left, tried[done], assume_unique=True)
    cases, case = np.unique(np.array([rho, width1, width2])[:, left], axis=1, return_inverse=True)
    result[left] = np.array([_integral(one, two, *arguments) for arguments in cases.T])[case.ravel()]
    return np.asarray(result / (width1**one.weak * width2**two.weak))


def _blocks(items: NDArray[Any], cost: int) -> list[NDArray[Any]]:
    step = max(_BLOCK // cost, 1)
    return [items[start : start + step] for start in range(0, len(items), step)]


def _series(
    one: Profile, two: Profile, rho: Array, width1: Array, width2: Array, terms: int, panel: float
) -> tuple[Array, NDArray[np.bool_]]:
    """The partial sums, and where they have converged."""
    widths1, i = np.unique(width1, return_inverse=True)
    widths2, j = np.unique(width2, return_inverse=True)
    h1, square1, tail1 = first = _expand(one, widths1, terms, panel)
    h2, square2, tail2 = (
        first if one is two and np.array_equal(widths1, widths2) else _expand(two, widths2, terms, panel)
    )
    sums = np.empty(rho.size)
    for part in _blocks(np.arange(rho.size), terms):
        powers = np.ones((part.size, terms - 1))
        powers[:, 1:] = rho[part, None]
        sums[part] = np.einsum("pn,pn,pn->p", h1[i[part]], h2[j[part]], np.cumprod(powers, axis=1))
    remainder = np.abs(rho) ** (terms - 1) * np.sqrt(tail1[i] * tail2[j]) * terms ** (one.weak + two.weak)
    return sums, remainder <= _TOLERANCE * np.sqrt(square1[i] * square2[j])


@cache
def _projection(terms: int, panel: float, reach: float) -> tuple[Array, Array, Array]:
    """Equal panels; the matrix from Legendre moments on one to weights at its nodes; He_n density there."""
    grid = np.linspace(-reach, reach, round(2 * reach / panel) + 1)
    z, _ = gauss(grid)
    to_nodes = np.linalg.inv(legendre.legvander(legendre.leggauss(_NODES)[0], _NODES - 1))
    return grid, np.asarray(to_nodes), (np.array(list(hermite_functions(z, terms))) * np.sqrt(density(z))).T


def _expand(profile: Profile, widths: Array, terms: int, panel: float) -> tuple[Array, Array, Array]:
    """For each width: `terms` − 1 coefficients of f(width · z), its mean square, and what they miss of it.

    The edges of f move with the width, but the Hermite polynomials are smooth on fixed panels. So where an
    edge cuts one, the weights of its pieces are moved to its own nodes, and one matrix serves all widths.
    """
    grid, to_nodes, matrix = _projection(terms, panel, profile.reach)
    rows, squares = [], []
    for block in _blocks(widths, (grid.size + profile.edges.size) * _NODES * 4):
        own = np.clip(profile.edges / block[:, None], grid[0], grid[-1])
        own = own[:, (np.abs(own) < grid[-1]).any(axis=0) & (profile.edges != 0)]
        edges = np.sort(np.hstack([np.broadcast_to(grid, (block.size, grid.size)), own]))
        z, weights = (x.reshape(block.size, -1, _NODES) for x in gauss(edges))
        values = profile.f(block[:, None, None] * z)
        pieces = weights * values
        squares.append((pieces * values * density(z)).sum(axis=(1, 2)))
        home = np.minimum(np.searchsorted(grid, edges[:, :-1], "right"), grid.size - 1) - 1
        cut = (np.diff(edges) > 0) & (np.diff(edges) < panel)
        basis = legendre.legvander(2 * (z[cut] - grid[home[cut], None]) / panel - 1, _NODES - 1)
        pieces[cut] = np.einsum("pj,pjk->pk", pieces[cut], basis) @ to_nodes
        starts = np.flatnonzero(np.diff(home, prepend=-1))
        rows.append(np.add.reduceat(pieces.reshape(-1, _NODES), starts).reshape(block.size, -1) @ matrix)
    h, square = np.concatenate(rows), np.concatenate(squares)
    tail = np.maximum(square - (h[:, :-1] ** 2).sum(axis=1), 0)
    return h[:, 1:] * np.sqrt(np.arange(1, terms)) if profile.weak else h[:, :-1], square, tail


def _along_diagonal(
    one: Profile, two: Profile, width1: Array | float, width2: Array | float, d: Array | float, wide: float
) -> tuple[Array, Array, Array]:
    """The means of f₁(width₁ (s + d)) f₂(width₂ (s − d)) times 1, s and s², for s of deviation `wide`."""
    width1, width2, d = (x[:, None] for x in np.broadcast_arrays(width1, width2, d))
    reach = max(one.reach, two.reach)
    edges = np.clip(np.hstack([one.edges / width1 - d, two.edges / width2 + d]), -reach, reach)
    grid = np.linspace(-reach, reach, math.ceil(reach / 2) + 1) + 0 * d
    s, weights = gauss(np.sort(np.hstack([edges[:, (np.abs(edges) < reach).any(axis=0)], grid])))
    values = weights * density(s / wide) / wide * one.f(width1 * (s + d)) * two.f(width2 * (s - d))
    return values.sum(axis=1), np.vecdot(values, s), np.vecdot(values, s * s)


@cache
def _checked_rule() -> tuple[Array, Array, Array]:
    """Gauss's nodes and both ends of [0, 1], his weights, and a matrix from values to errors at the ends."""
    nodes, weights = gauss(np.array([0.0, 1.0]))
    points = np.append(nodes, [1e-13, 1 - 1e-13])
    basis = legendre.legvander(2 * points - 1, _NODES - 1)
    to_ends = np.linalg.solve(basis[:_NODES].T, basis[_NODES:].T)
    return points, weights, np.vstack([to_ends, -np.eye(2)])


def _integral(one: Profile, two: Profile, rho: float, width1: float, width2: float) -> float:
    """One average. The variables s, d = (x ± y)/2 are independent, and every kink lies along a diagonal."""
    sign = math.copysign(1, rho)
    rho, width2 = min(abs(rho), 1 - 1e-16), sign * width2
    wide, narrow = math.sqrt((1 + rho) / 2), math.sqrt((1 - rho) / 2)

    def along_s(z: Array) -> Array:
        plain, with_s, with_s2 = _along_diagonal(one, two, width1, width2, narrow * z, wide)
        # A weak derivative is a factor: minus the derivative of the log density, s/(1+ρ) ± d/(1−ρ).
        across = z / (2 * narrow)
        if one.weak and two.weak:
            return with_s2 / (1 + rho) ** 2 + plain * (rho / ((1 + rho) * (1 - rho)) - across**2)
        return with_s / (1 + rho) + plain * across * (one.weak - two.weak) if one.weak or two.weak else plain

    limit = max(one.reach, two.reach) - 1
    crossings = np.subtract.outer(one.kinks / width1, two.kinks / width2) / (2 * narrow)
    edges = np.union1d(np.linspace(-limit, limit, 5), np.clip(crossings, -limit, limit))
    low, length = edges[:-1], np.diff(edges)
    points, weights, to_misfit = _checked_rule()
    total = size = 0.0
    while 0 < low.size < 500:
        z = low[:, None] + length[:, None] * points
        values = np.array([along_s(row) for row in z]) * density(z)
        size = max(size, np.abs(values).max())
        # The error of Gauss's rule is about the square of its polynomial's, if the integrand is smooth.
        rough = length * np.abs(values @ to_misfit).max(axis=1) > 1e-9 * size + 1e-16
        total += float(length[~rough] @ values[~rough, :_NODES] @ weights)
        low, length = np.append(low[rough], (low + length / 2)[rough]), np.tile(length[rough] / 2, 2)
    if low.size:
        raise UnresolvedError("the activations cannot be integrated to full accuracy at these variances")
    return total * (sign if two.weak else 1)
