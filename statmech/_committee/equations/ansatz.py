"""The site-symmetric ansatz: its states, and their error and entropy.

Symbols and the numbers in brackets are those of docs/equations.md. Whatever is close to 1 travels with
its distance from 1: e = 1 − Δ, e_u = 1 − u and e_R = 1 − R.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from statmech._gaussian.kernel import Kernel
from statmech._numerics.arithmetic import Floats, Number


class State(NamedTuple):
    """Stationary states of the free energy, elementwise. All fields are NaN where there is none."""

    alpha: Number
    eps: Number
    energy: Number
    """What multiplies α in βf/K, less the model's `noise_energy`. At high temperature it is ε_g."""
    entropy: Number = 0.0
    """Per hidden unit."""
    Delta: Number = 0.0
    S: Number = 0.0
    C: Number = 0.0
    a: Number = 1.0
    b: Number = 1.0
    q: Number = 0.0
    unstable: Number = 0.0
    """How many directions within the ansatz lower the free energy."""
    unstable_at_fixed_Delta: Number = 0.0
    """How many of those keep Δ. Only the search counts them."""
    slope: Number = 0.0
    """d ln α/dt along the curve of states that this one lies on."""
    root: Number = 0.0
    """The unknown that was solved for, which is a guess for states nearby."""

    @property
    def free_energy(self) -> Number:
        return self.alpha * self.energy - self.entropy

    def rows(self) -> Any:
        """The fields as the rows of one array."""
        rows = np.empty((len(self), *np.shape(self.alpha)))
        for index, field in enumerate(self):
            rows[index] = field
        return rows

    def take(self, index: Any) -> State:
        return State(*self.rows()[:, index])

    def spread(self, index: Any, size: int) -> State:
        """These states at `index` of a longer array, with no state elsewhere."""
        rows = np.full((len(self), size), math.nan)
        rows[:, index] = self.rows()
        return State(*rows)

    def where(self, condition: Any, other: State) -> State:
        return State(*np.where(condition, self.rows(), other.rows()))

    def or_lower(self, other: State, margin: Number = 0.0) -> State:
        """These states, unless `other` has a free energy that is lower by more than rounding and `margin`."""
        mine = self.free_energy
        return other.where(np.isnan(mine) | (other.free_energy < mine - 1e-11 * np.abs(mine) - margin), self)

    def best_of_each(self, group: Any, size: int, sign: int = 1, penalty: Number = 0.0) -> State:
        """For each of `size` groups, the member with the lowest `sign` times free energy plus `penalty`."""
        best = least_of_each(group, sign * self.free_energy + penalty)
        return self.take(best).spread(group[best], size)


def least_of_each(group: Any, values: Any) -> Any:
    """The index of the least value in each group, by ascending group."""
    order = np.lexsort((values, group))
    return order[np.unique(group[order], return_index=True)[1]]


def no_state(alpha: Number) -> State:
    return State(*np.full((len(State._fields), *np.shape(alpha)), math.nan))


def error(kernel: Kernel, K: Number, e_R: Number, S: Number, C: Number, a: Number, e_u: Number) -> Number:
    """ε_g of (2). The kernel's linear part is gathered in the last term, where nothing cancels."""
    crosstalk = (K - 1) / 2 * (kernel.n(C) - 2 * kernel.n(S))
    return kernel.drop(1 - e_R, e_R) + crosstalk + kernel.slope * (a + e_u * e_u) / 2


def log_near_one(xp: Floats, x: Number, x_minus_one: Number) -> Number:
    """ln x, from whichever of x and x − 1 has the digits."""
    return xp.where(x > 0.5, xp.log1p(x_minus_one), xp.log(x))


def entropy(xp: Floats, K: Number, Delta: Number, u: Number, C: Number, a: Number, b: Number) -> Number:
    """s/K = ln det(Q − RRᵀ)/2K, by (3)."""
    log_a, log_b = log_near_one(xp, a, (K - 1) * C - u * u), log_near_one(xp, b, -C - Delta * Delta)
    return (log_a + (K - 1) * log_b) / (2 * K)


def chord(kernel: Kernel, S: Number, Delta: Number, e_R: Number) -> tuple[Number, ...]:
    """n′(S), n″(S), and m, m_R and m_S of (6)."""
    dn_S, d2n_S = kernel.slopes(S, 1 - S)
    narrow = abs(Delta) < kernel.xp.narrow
    count = np.count_nonzero(narrow)
    if count == np.size(narrow):
        return dn_S, d2n_S, *_narrow_chord(kernel, S, Delta)
    dn_R, d2n_R = kernel.slopes(S + Delta, e_R)
    m = (dn_R - dn_S) / Delta
    result = m, (d2n_R - m) / Delta, (m - d2n_S) / Delta
    if count:
        for whole, part in zip(
            result, _narrow_chord(kernel.take(narrow), S[narrow], Delta[narrow]), strict=True
        ):
            whole[narrow] = part
    return dn_S, d2n_S, *result


def _narrow_chord(kernel: Kernel, S: Number, Delta: Number) -> tuple[Number, Number, Number]:
    """m, m_R and m_S as averages of n″ and n‴ from S to R, where the differences in (6) cancel."""
    m, d3n, d3n_moment = kernel.xp.averages(kernel.curvatures, S, Delta)
    return m, d3n / 2 + d3n_moment, d3n / 2 - d3n_moment
