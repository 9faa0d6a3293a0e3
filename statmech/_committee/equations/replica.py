"""The replica-symmetric free energy at K = ∞.

With v = n(1) − n(q) and w = n(1) − 2n(Δ) + n(q), where q is the overlap of two replicas,

    βf/K = (α/2β) [ln(1 + βv) + βw/(1 + βv)] − ½ [ln(1 − q) + (q − Δ²)/(1 − q)]

is a maximum in q and a minimum in Δ. The unknown is z in [0, 1], with q = Δ² + z (1 − Δ²).
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from statmech._committee.equations.annealed import Wide
from statmech._committee.equations.ansatz import State, log_near_one
from statmech._core.checks import Array
from statmech._numerics.arithmetic import Number

_SCAN = np.concatenate([[0], 1 / (1 + np.exp(-np.sinh(np.linspace(-3.7, 3.7, 75)))), [1]])


class Replica(Wide):
    """See the module's docstring."""

    def _terms(self, z: Number, Delta: Number, room: Number, eps: Number) -> tuple[Number, ...]:
        """q, 1 − q, v, w, n′(q) and n″(q), where room = 1 − Δ²."""
        q, rest = Delta * Delta + z * room, (1 - z) * room
        v = self.kernel.drop(q, rest)
        return q, rest, v, 2 * eps - v, *self.kernel.slopes(q, rest)

    def _state(self, alpha: Number, z: Number, Delta: Number, room: Number, eps: Number) -> State:
        xp, beta = self.xp, self.beta
        q, rest, v, w, *_ = self._terms(z, Delta, room, eps)
        energy = (xp.log1p(beta * v) / beta + w / (1 + beta * v)) / 2
        entropy = (log_near_one(xp, rest, -q) + z / (1 - z)) / 2
        unstable = alpha * rest * self.kernel.slopes(0.0, 1.0)[1] > 1 + beta * v  # at Δ = 0
        return State(alpha, eps, energy, entropy, Delta, q=q, unstable=unstable, inner=z)

    def broken(self, t: Number, inner: Number = None) -> State:
        xp, beta = self.xp, self.beta
        size, Delta, room, eps, m, m_R = self._along(t)
        exists = m > 0
        m = xp.where(exists, m, self.kernel.total)

        def balance(z: Number) -> tuple[Number, Number, Any]:
            """Both conditions, with α eliminated."""
            _, rest, v, w, first, second = terms = self._terms(z, Delta, room, eps)
            slope = m * (1 + beta * v) - beta * (
                first * (z * room * m + first * rest - w) + w * second * rest
            )
            return z * m * (1 + beta * v) - beta * w * first * (1 - z), slope, (slope, terms)

        high = size / (1 + size) if self.side > 0 else 1 + 0 * size  # for Δ > 0, q ≤ Δ
        start = high * size if inner is None else xp.where((inner > 0) & (inner < high), inner, high * size)
        z, (by_q, (_, rest, v, _, first, _)) = xp.root(
            balance, start, 0 * high, high, floor=1e-3 * high * size
        )
        by_Delta = (1 + beta * v) * (z * room * m_R - 2 * Delta * m) + 2 * beta * Delta * m * first * rest
        slope = (beta * first / (1 + beta * v) - 1 / rest) * by_Delta / by_q - m_R / m
        state = self._state(xp.where(exists, (1 + beta * v) / (rest * m), math.inf), z, Delta, room, eps)
        return state._replace(unstable=0.0, slope=xp.where(exists, self.side * room * slope, math.nan))

    def symmetric(self, alpha: Number, near: State | None = None) -> State:
        if near is None or np.ndim(alpha):
            return self.maximize(alpha, np.zeros_like(alpha))
        eps = self.kernel.total
        z, _ = self.xp.root(partial(self._descent, alpha, 0, 1, eps), near.inner, 0, 1)
        return self._state(alpha, z, 0, 1, eps)

    def plateau_end(self, foot: Number, near: Number = None) -> Number:
        """If q leaves 0 before the foot of the curve, Δ = 0 stays stable until q is close to 1."""
        xp, beta, kernel = self.xp, self.beta, self.kernel
        curvature = kernel.slopes(0.0, 1.0)[1]

        def excess(depth: Number) -> tuple[Number, None, Number]:
            """ln[α (1 − q) k″(0)/(1 + βv)] at the α that makes q = 1 − exp(−depth) stationary."""
            rest = xp.exp(-depth)
            v, first = kernel.drop(1 - rest, rest), kernel.slopes(1 - rest, rest)[0]
            ratio = (1 - rest) * (1 + beta * v) * curvature / (rest * beta * (2 * kernel.total - v) * first)
            return xp.log(ratio), None, (1 + beta * v) / (rest * curvature)

        if near is not None:

            def implied(depth: Number) -> tuple[Number, None, None]:
                return xp.log(excess(depth)[2] / near), None, None

            depth, _ = xp.root(implied, xp.log(near / foot), None, None)
            return xp.root(excess, depth, None, None)[1]
        q = self.symmetric(np.minimum([foot], 1e15 / kernel.total)).q if foot < math.inf else np.zeros(1)
        if q == 0:
            return foot
        low = -np.log1p(-q)
        return xp.root(excess, low + 1, low, 200, last_step=1e-11)[1].item()

    def _descent(self, alpha: Number, Delta: Number, room: Number, eps: Number, z: Number) -> tuple[Any, ...]:
        """A positive multiple of −∂βf/∂q, and its derivative in z."""
        beta = self.beta
        _, rest, v, w, first, second = self._terms(z, Delta, room, eps)
        drive, stiffness = alpha * beta * rest, 1 + beta * v
        value = z * stiffness**2 - drive * (1 - z) * w * first
        slope = stiffness * (stiffness - 2 * z * beta * first * room)
        return value, slope + drive * (2 * w * first - rest * (first * first + w * second)), None

    def maximize(self, alpha: Array, Delta: Array) -> State:
        """The highest of all maxima in q, for 1-D arrays with |Δ| < 1."""
        room, eps = (1 - Delta) * (1 + Delta), self.kernel.drop(Delta, 1 - Delta)
        given = np.array([alpha, Delta, room, eps])
        falling = self._descent(alpha[:, None], Delta[:, None], room[:, None], eps[:, None], _SCAN)[0] > 0
        falling[:, 0], falling[:, -1] = False, True
        owner, node = np.nonzero(~falling[:, :-1] & falling[:, 1:])
        low, high = _SCAN[node], _SCAN[node + 1]
        start = np.where(node > 0, (low + high) / 2, 0)
        z, _ = self.xp.root(partial(self._descent, *given[:, owner]), start, low, high)
        return self._state(alpha[owner], z, *given[1:, owner]).best_of_each(owner, alpha.size, sign=-1)
