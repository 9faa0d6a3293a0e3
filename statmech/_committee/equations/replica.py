"""The replica-symmetric free energy at K = ∞. Numbers in brackets are those of docs/equations.md."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from statmech._committee.equations.ansatz import State, log_near_one
from statmech._committee.equations.one_overlap import Wide
from statmech._core.checks import Array
from statmech._core.errors import ConvergenceError
from statmech._numerics.arithmetic import Number

_SCAN = np.concatenate([[0], 1 / (1 + np.exp(-np.sinh(np.linspace(-3.7, 3.7, 75)))), [1]])


class Replica(Wide):
    """φ of (26) is a maximum in q and a minimum in Δ. The unknown is z of (25), in [0, 1]."""

    plateau_ends_at_foot = False

    def _terms(self, z: Number, Delta: Number, h: Number, eps: Number) -> tuple[Number, ...]:
        """q, e_q = 1 − q, v and w of (25), n′(q) and n″(q)."""
        q, e_q = Delta * Delta + z * h, (1 - z) * h
        v = self.kernel.drop(q, e_q)
        return q, e_q, v, 2 * eps - v, *self.kernel.slopes(q, e_q)

    def _state(self, alpha: Number, z: Number, Delta: Number, h: Number, eps: Number) -> State:
        xp, beta = self.xp, self.beta
        q, e_q, v, w, *_ = self._terms(z, Delta, h, eps)
        energy = (xp.log1p(beta * v) / beta + w / (1 + beta * v)) / 2  # (26)
        entropy = (log_near_one(xp, e_q, -q) + z / (1 - z)) / 2
        unstable = alpha * e_q * self.kernel.slopes(0.0, 1.0)[1] > 1 + beta * v  # (28) at Δ = 0
        return State(alpha, eps, energy, entropy, Delta, q=q, unstable=unstable, root=z)

    def curve(self, t: Number, root: Number = None) -> State:
        xp, beta = self.xp, self.beta
        abs_Delta, Delta, h, eps, m, m_R = self._along(t)
        exists = m > 0
        m = xp.where(exists, m, self.kernel.total)

        def residual(z: Number) -> tuple[Number, Number, Any]:
            """G of (29), and G_z."""
            _, e_q, v, w, dn_q, d2n_q = terms = self._terms(z, Delta, h, eps)
            G_z = m * (1 + beta * v) - beta * (dn_q * (z * h * m + dn_q * e_q - w) + w * d2n_q * e_q)
            return z * m * (1 + beta * v) - beta * w * dn_q * (1 - z), G_z, (G_z, terms)

        high = abs_Delta / (1 + abs_Delta) if self.side > 0 else 1 + 0 * abs_Delta  # for Δ > 0, q ≤ Δ
        start = (
            high * abs_Delta if root is None else xp.where((root > 0) & (root < high), root, high * abs_Delta)
        )
        z, (G_z, (_, e_q, v, _, dn_q, _)) = xp.root(
            residual, start, 0 * high, high, floor=1e-3 * high * abs_Delta
        )
        hG_Delta = (1 + beta * v) * (z * h * m_R - 2 * Delta * m) + 2 * beta * Delta * m * dn_q * e_q
        slope = (beta * dn_q / (1 + beta * v) - 1 / e_q) * hG_Delta / G_z - m_R / m  # (30)
        alpha = xp.where(exists, (1 + beta * v) / (e_q * m), math.inf)  # (28)
        state = self._state(alpha, z, Delta, h, eps)
        return state._replace(unstable=0.0, slope=xp.where(exists, self.side * h * slope, math.nan))

    def symmetric(self, alpha: Number, near: State | None = None) -> State:
        if near is None or np.ndim(alpha):
            return self.maximize(alpha, np.zeros_like(alpha))
        eps = self.kernel.total
        z, _ = self.xp.root(partial(self._descent, alpha, 0, 1, eps), near.root, 0, 1)
        return self._state(alpha, z, 0, 1, eps)

    def plateau_end(self, foot: Number, near: Number = None) -> Number:
        """If q leaves 0 before the foot of the curve, Δ = 0 stays stable until q is close to 1."""
        xp, beta, kernel = self.xp, self.beta, self.kernel
        d2n_0 = kernel.slopes(0.0, 1.0)[1]

        def excess(depth: Number) -> tuple[Number, None, Number]:
            """The logarithm of the left side of (31) at q = 1 − exp(−depth), and α of (28)."""
            e_q = xp.exp(-depth)
            v, dn_q = kernel.drop(1 - e_q, e_q), kernel.slopes(1 - e_q, e_q)[0]
            ratio = (1 - e_q) * (1 + beta * v) * d2n_0 / (e_q * beta * (2 * kernel.total - v) * dn_q)
            return xp.log(ratio), None, (1 + beta * v) / (e_q * d2n_0)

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

    def _descent(self, alpha: Number, Delta: Number, h: Number, eps: Number, z: Number) -> tuple[Any, ...]:
        """The left side of (27), a positive multiple of −∂φ/∂q, and its derivative in z."""
        beta = self.beta
        _, e_q, v, w, dn_q, d2n_q = self._terms(z, Delta, h, eps)
        alpha_beta_e_q, chi = alpha * beta * e_q, 1 + beta * v
        value = z * chi**2 - alpha_beta_e_q * (1 - z) * w * dn_q
        slope = chi * (chi - 2 * z * beta * dn_q * h)
        return value, slope + alpha_beta_e_q * (2 * w * dn_q - e_q * (dn_q * dn_q + w * d2n_q)), None

    def maximize(self, alpha: Array, Delta: Array) -> State:
        """The highest of all maxima in q, for 1-D arrays with |Δ| < 1."""
        h, eps = (1 - Delta) * (1 + Delta), self.kernel.drop(Delta, 1 - Delta)
        given = np.array([alpha, Delta, h, eps])
        falling = self._descent(alpha[:, None], Delta[:, None], h[:, None], eps[:, None], _SCAN)[0] > 0
        falling[:, 0], falling[:, -1] = False, True
        owner, node = np.nonzero(~falling[:, :-1] & falling[:, 1:])
        low, high = _SCAN[node], _SCAN[node + 1]
        start = np.where(node > 0, (low + high) / 2, 0)
        z, _ = self.xp.root(partial(self._descent, *given[:, owner]), start, low, high)
        return self._state(alpha[owner], z, *given[1:, owner]).best_of_each(owner, alpha.size, sign=-1)

    def check_curve(self, alpha: Array, state: State, alpha_s: float) -> None:
        """The curve follows one maximum in q. Where there is a higher one, it has left the true states."""
        due = alpha >= alpha_s
        highest = self.maximize(alpha[due], np.nan_to_num(state.Delta[due])).free_energy
        lost = ~(highest <= state.free_energy[due] * (1 + 1e-7))
        if lost.any():
            raise ConvergenceError(
                f"this branch cannot be followed to alpha = {alpha[due][lost].min():g}, "
                "where the replica free energy has several maxima in q; choose a smaller alpha or beta"
            )

    def free_energy(self, alpha: Array, R: Array, eps: Array, s: Array) -> Any:
        """φ of (26) at its maximum in q, which is inf at |R| = 1."""
        inside, result = np.abs(R) < 1, np.full(R.shape, math.inf)
        result[inside] = self.maximize(alpha[inside], R[inside]).free_energy
        return result
