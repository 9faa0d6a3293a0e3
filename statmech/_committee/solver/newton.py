"""Newton's method on all the conditions of stationarity at once, in x = (Δ, u, a), at finite K.

This is the third form of docs/equations.md, whose numbers are in brackets. It has no poles, so an iterate
may stray to where a or b is negative and come back.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from statmech._committee.equations.ansatz import State, chord, entropy, error
from statmech._committee.equations.model import Model
from statmech._core.checks import Array

Kind = Literal["curve", "symmetric", "given Delta"]
"""What closes the system: μ = m at a given α, Δ = 0 at a given α, or μ = m at a given Δ."""

_dDelta, _du, _da = np.eye(3)[:, :, None]


class _Equations:
    """The residuals (20) at the columns of x. dS, dC, dm and their like are gradients in x."""

    def __init__(self, model: Model, kind: Kind, x: Array, alpha: Array) -> None:
        self.model, self.kind, self.x = model, kind, x
        K, kernel, (Delta, u, a) = model.K, model.kernel, x
        self.e_R, self.S, self.C = e_R, S, C = _overlaps(K, x)
        self.b = b = (1 - Delta) * (1 + Delta) - C
        dn_S, self.d2n_S, m, self.m_R, self.m_S = chord(kernel, S, Delta, e_R)
        dn_C, self.d2n_C = kernel.slopes(C, 1 - C)
        dk_C = kernel.slope + dn_C

        dS, dC = (_du - _dDelta) / K, (_da + 2 * u * _du) / (K - 1)
        db, dm = -2 * Delta * _dDelta - dC, self.m_R * (_dDelta + dS) + self.m_S * dS
        tau, dtau = (b * m, b * dm + m * db) if kind == "given Delta" else (1 / alpha, 0 * db)
        if model.beta and kind != "given Delta":
            deps = (K - 1) * (dk_C * dC / 2 - Delta * m / K * _dDelta) - (
                kernel.slope + dn_S + Delta * m / K
            ) * _du  # (7)
            tau, dtau = tau * model.dilation(self.eps()), tau * 2 * model.beta * deps  # (5)
        self.tau, self.dtau = tau, dtau
        mu = tau / b if kind == "symmetric" else m

        def jacobian(dtau: Array) -> Array:
            dmu = (dtau - mu * db) / b if kind == "symmetric" else dm
            rows = (
                dk_C * _du + u * self.d2n_C * dC + (mu - self.d2n_S) * dS + S * dmu,
                (dk_C + mu / K) * _da + a * (self.d2n_C * dC + dmu / K) - dtau / K,
                b * dm + m * db - dtau if kind == "curve" else _dDelta + 0 * db,
            )
            return np.array(rows)

        self.jacobian = jacobian
        self.residuals = (
            u * dn_C - (1 - u) * kernel.slope + S * mu - dn_S,
            a * (dk_C + mu / K) - tau / K,
            b * m - tau if kind == "curve" else 0 * b,
        )

    def eps(self) -> Array:
        _, u, a = self.x
        return np.asarray(error(self.model.kernel, self.model.K, self.e_R, self.S, self.C, a, 1 - u))

    def step(self) -> Array:
        cofactors, determinant = _adjugate(self.jacobian(self.dtau))
        return np.asarray(np.einsum("ijn,in->jn", cofactors, self.residuals) / determinant)

    def unstable(self) -> tuple[Array, Array]:
        """How many directions lower βf: of all three, and of the two that keep Δ.

        The Hessian (21) in (u, Δ) is taken after C has adjusted, which removes its terms of order 1/a².
        """
        K, (Delta, u, a), b, alpha = self.model.K, self.x, self.b, 1 / self.tau
        A_a, A_b, A_k = (K - 1) / (a * a), 1 / (b * b), alpha * K * self.d2n_C
        H_CC, m_u = A_a + A_b + A_k, (self.m_R + self.m_S) / K
        H_uu = 1 / a - alpha * (self.d2n_S + Delta * m_u) + 2 * u * u * (A_b + A_k) / (a * a * H_CC)
        H_uDelta = Delta * (2 * u * A_a * A_b / H_CC - alpha * (K - 1) * m_u)
        if self.kind == "symmetric":
            H_DeltaDelta = 1 / b - alpha * self.d2n_S  # without the factor K − 1: only its sign counts
        else:
            H_DeltaDelta = (K - 1) * Delta * (2 * Delta * A_b * (A_a + A_k) / H_CC - alpha * (self.m_R - m_u))
        at_fixed_Delta = 1.0 * (H_CC < 0) + (H_uu < 0)
        if self.model.beta and self.kind != "given Delta":
            # Annealing adds a negative term of rank one, which shows as a flip of the determinant.
            at_fixed_Delta += (
                _adjugate(self.jacobian(self.dtau))[1] / _adjugate(self.jacobian(0 * self.dtau))[1] < 0
            )
        return at_fixed_Delta + (H_DeltaDelta - H_uDelta * H_uDelta / H_uu < 0), at_fixed_Delta


def _overlaps(K: float, x: Array) -> tuple[Array, Array, Array]:
    """1 − R, S and C."""
    Delta, u, a = x
    S = (u - Delta) / K
    return 1 - Delta - S, S, (a - (1 - u) * (1 + u)) / (K - 1)


def _adjugate(matrix: Array) -> tuple[Array, Array]:
    """Cofactors and determinants of 3 × 3 matrices, stacked along the last axis."""
    below, two_below = matrix[[1, 2, 0]], matrix[[2, 0, 1]]
    cofactors = below[:, [1, 2, 0]] * two_below[:, [2, 0, 1]] - below[:, [2, 0, 1]] * two_below[:, [1, 2, 0]]
    return cofactors, (matrix[0] * cofactors[0]).sum(axis=0)


def _in_reach(K: float, x: Array) -> Any:
    """Whether the kernel is defined at the overlaps, and S is not far from one that a network has."""
    e_R, S, C = _overlaps(K, x)
    return (e_R > 0) & (e_R < 2) & (np.abs(C) < 1) & (np.abs(S) < np.where(np.abs(x[0]) < 0.02, 0.78, 1))


def settle(model: Model, kind: Kind, x: Array, alpha: Array) -> tuple[Array, State]:
    """Run Newton's method from each column of x. Where it finds no real network, both results are NaN."""
    K, x = model.K, x.astype(float)
    converged, active = np.zeros(alpha.size, dtype=bool), np.arange(alpha.size)
    for _ in range(80):
        if not active.size:
            break
        equations = _Equations(model, kind, x[:, active], alpha[active])
        step = equations.step()
        size = np.abs([step[0], step[1], step[2] / x[2, active] / 100]).max(axis=0)
        # Close to a turn of α(Δ), the steps never fall below the rounding noise of α.
        stalled = (size < 1e-6) & (np.abs(equations.residuals[2]) < 2e-15 * equations.tau) & (kind == "curve")
        done = (size < 1e-11) | (stalled & (np.abs(step[2] / x[2, active]) < 1e-6))
        step = step * np.minimum(1, 0.3 / np.abs(step).max(axis=0))
        for _halving in range(12):
            inside = _in_reach(K, x[:, active] - step)
            if inside.all():
                break
            step[:, ~inside] /= 3
        x[:, active] -= step
        converged[active[done]] = True
        active = active[inside & ~done]

    x[:, ~converged] = np.nan
    equations = _Equations(model, kind, x, alpha)
    (Delta, u, a), b, eps = x, equations.b, equations.eps()
    if kind == "given Delta":
        alpha = model.dilation(eps) / equations.tau
    energy, s = model.energy(eps), entropy(model.xp, K, Delta, u, equations.C, a, b)
    unstable, at_fixed_Delta = equations.unstable()
    state = State(
        alpha,
        eps,
        energy,
        s,
        Delta,
        equations.S,
        equations.C,
        a,
        b,
        unstable=unstable,
        unstable_at_fixed_Delta=at_fixed_Delta,
    )
    real = (a > 0) & (b > 0) & (alpha > 0)
    return np.where(real, x, np.nan), State(*np.where(real, state.rows(), np.nan))
