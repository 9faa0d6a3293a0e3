"""The stationary states at 2 ≤ K < ∞. Numbers in brackets are those of docs/equations.md."""

from __future__ import annotations

import math

import numpy as np

from statmech._committee.equations.ansatz import State, chord, entropy, error
from statmech._committee.equations.model import Model, specialization
from statmech._core.checks import Array
from statmech._numerics.arithmetic import Number


class _Trial:
    """The first form at a trial S: the residual F, its derivatives, and the state where F = 0."""

    def __init__(self, model: Model, S: Number, Delta: Number, e: Number) -> None:
        K, kernel = model.K, model.kernel
        KS = K * S
        u, e_u, e_R, h = Delta + KS, e - KS, e - S, e * (1 + Delta)
        dn_S, d2n_S, m, m_R, m_S = chord(kernel, S, Delta, e_R)
        dk_S, m_K, mS = kernel.slope + dn_S, m / K, m * S
        p = dk_S + Delta * m_K  # (6)
        rho = m_K * u / p  # (10)
        D = K - 1 + rho
        b = K * (e_R * (2 - e_R) - (K - 1) * S * S) / D
        C = ((mS - dk_S) * h / p + KS * (u + Delta)) / D  # (11)
        dn_C, d2n_C = kernel.slopes(C, 1 - C)
        self.F = u * dn_C - e_u * kernel.slope + mS - dn_S  # (12)

        self.model, self.S, self.Delta, self.u, self.C, self.b = model, S, Delta, u, C, b
        self.e, self.e_u, self.e_R, self.h, self.p, self.rho, self.D = e, e_u, e_R, h, p, rho, D
        self.m, self.m_R, self.m_S, self.dk_C, self.d2n_C = m, m_R, m_S, kernel.slope + dn_C, d2n_C

        self.m_u = m_u = (m_R + m_S) / K  # (13)
        dF, self.C_u = self._differentials(m_u, (d2n_S + Delta * m_u) / K, m_K, 2 * u)
        self.F_u = self.dk_C + m_K + dF

    def _differentials(self, dm: Number, dp: Number, in_rho: Number, in_C: Number) -> tuple[Number, Number]:
        """dF less its term in du, and dC, by (14). `in_rho` and `in_C` are the terms in du or dΔ."""
        u, dm_K = self.u, dm / self.model.K
        drho = (u * dm_K + in_rho - self.rho * dp) / self.p
        dC = (self.b * drho + in_C) / self.D
        return u * (self.d2n_C * dC + dm_K) - dp, dC

    def _tangent(self) -> tuple[Number, Number, Number]:
        """The derivatives of u, C and ln α₀ in Δ, along the curve."""
        K, Delta, m_u = self.model.K, self.Delta, self.m_u
        m_Delta = ((K - 1) * self.m_R - self.m_S) / K  # (13)
        F_Delta, C_Delta = self._differentials(m_Delta, (K - 1) / K * Delta * m_u, 0, -2 * self.rho * Delta)
        du = -F_Delta / self.F_u
        dC, dm = C_Delta + self.C_u * du, m_Delta + m_u * du
        return du, dC, (2 * Delta + dC) / self.b - dm / self.m  # (15)

    def step(self, alpha0: Array) -> tuple[Array, Array]:
        """Newton's step in S and Δ: across to the curve, and then along it to `alpha0`."""
        du, _, dlog_alpha0 = self._tangent()
        across = -self.F / self.F_u
        shortfall = np.log(alpha0 * self.b * self.m) - (self.C_u / self.b - self.m_u / self.m) * across
        dDelta = shortfall / dlog_alpha0
        return (across + (du - 1) * dDelta) / self.model.K, dDelta

    def state(self) -> tuple[State, Number]:
        """The high-temperature state, and dε_g/dt along the curve."""
        K, kernel, xp = self.model.K, self.model.kernel, self.model.xp
        S, Delta, C, b, h, m = self.S, self.Delta, self.C, self.b, self.h, self.m
        du, dC, dlog_alpha0 = self._tangent()
        deps = (K - 1) * (self.dk_C * dC / 2 - Delta * m / K) - self.p * du  # (7)
        a = self.rho * b
        eps, s = error(kernel, K, self.e_R, S, C, a, self.e_u), entropy(xp, K, Delta, self.u, C, a, b)
        return State(1 / (b * m), eps, eps, s, Delta, S, C, a, b, slope=h * dlog_alpha0, root=S), h * deps


class FiniteWidth(Model):
    """2 ≤ K < ∞ with k′(0) > 0. Each state takes one root: in S on the curve, and in u at Δ = 0."""

    def curve(self, t: Number, root: Number = None) -> State:
        """The first form: a root in S of F."""
        K, xp = self.K, self.xp
        Delta, e = specialization(xp, t)
        h = e * (1 + Delta)
        low, high = -Delta / K, h / (xp.sqrt(1 + (K - 1) * h) + Delta)  # u = 0, and b = 0 in (10)
        start = e / K
        if not self.kernel.regular:
            low, high = self._last_sign_change(Delta, e, low, high)
            start = (low + high) / 2
        if root is not None:
            start = xp.where((root > low) & (root < high), root, start)

        def residual(S: Number) -> tuple[Number, Number, _Trial]:
            trial = _Trial(self, S, Delta, e)
            return trial.F, K * trial.F_u, trial

        _, trial = xp.root(residual, start, low, high, last_step=1e-8)
        return self._annealed(*trial.state())

    def sharpened(self, alpha: Array, t: Array, root: Array) -> State:
        if self.beta:
            return super().sharpened(alpha, t, root)
        Delta, e = specialization(self.xp, t)
        trial = _Trial(self, root, Delta, e)
        for _ in range(3):
            dS, dDelta = trial.step(alpha)
            trial = _Trial(self, trial.S + dS, trial.Delta + dDelta, trial.e - dDelta)
            misfit = np.abs(trial.F / (trial.F_u * e)) + np.abs(alpha * trial.b * trial.m - 1)
            if (fits := misfit < 2e-14).all():
                break
        state, _ = trial.state()
        # Where α(t) is flat, a fit in α says little about t. After a long step, it may be another state's.
        sure = fits & (state.slope > 1e-3) & (np.abs(trial.S - root) + np.abs(trial.e - e) < 1e-3 * e)
        return state._replace(alpha=np.where(sure, alpha, math.nan))

    def _last_sign_change(self, Delta: Array, e: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Of several roots, the curve takes the one with the largest u, which ends at R = 1."""
        reach = np.minimum(high, 2 * e / self.K)
        S = np.vstack([np.c_[1, 0.5, 0.1].T * low, np.linspace(0, 1, 25)[:-1, None] * reach, high])
        F = _Trial(self, *(x.ravel() for x in np.broadcast_arrays(S[:-1], Delta, e))).F
        negative = F.reshape(len(S) - 1, -1) < 0
        last, column = len(negative) - 1 - negative[::-1].argmax(axis=0), np.arange(Delta.size)
        return S[last, column].reshape(Delta.shape), S[last + 1, column].reshape(Delta.shape)

    def symmetric(self, alpha: Number, near: State | None = None) -> State:
        xp, u_near = self.xp, near and near.Delta + self.K * near.S
        if not self.beta:
            return self._symmetric(alpha, u_near)

        # (5) has one root α₀: for K >= 2 and every regular kernel, α₀ ε_g rises along this state.
        def excess(alpha0: Number) -> tuple[Number, None, State]:
            state = self._symmetric(alpha0, u_near)
            return alpha0 * self.dilation(state.eps) / alpha - 1, None, state

        start = alpha / self.dilation((near or self._symmetric(alpha / self.dilation(0), None)).eps)
        _, state = xp.root(excess, start, 0 * alpha, alpha, last_step=1e-11, noise=4e-16)
        return State._replace(state, alpha=alpha, energy=self.energy(state.eps))

    def _symmetric(self, alpha: Number, u_near: Number) -> State:
        """The second form, at high temperature: a root in u of G."""
        K, kernel, xp = self.K, self.kernel, self.xp
        alpha_K = alpha * K

        def residual(u: Number) -> tuple[Number, Number, tuple[Number, ...]]:
            S, e_u = u / K, 1 - u
            dn_S, d2n_S = kernel.slopes(S, 1 - S)
            dk_S, d2n_K = kernel.slope + dn_S, d2n_S / K
            a = u / (alpha_K * dk_S)  # (17)
            C = (a - e_u * (1 + u)) / (K - 1)
            b = xp.where(C < 1, 1 - C, math.nan)
            dn_C, d2n_C = kernel.slopes(C, b)
            dC = (a / u - a * d2n_K / dk_S + 2 * u) / (K - 1)
            G = alpha_K * (u * dn_C - e_u * kernel.slope - dn_S) + u / b  # (18)
            G_u = alpha_K * (kernel.slope + dn_C + u * d2n_C * dC - d2n_K) + (1 + u * dC / b) / b
            return G, G_u, (a, b, C, d2n_S)

        start = self._plateau_guess(alpha_K) if u_near is None else u_near
        u, (a, b, C, d2n_S) = xp.root(residual, start, 0 * alpha_K, xp.sqrt(K), last_step=1e-8)
        S = u / K
        eps, s = error(kernel, K, 1 - S, S, C, a, 1 - u), entropy(xp, K, 0, u, C, a, b)
        return State(alpha, eps, eps, s, 0.0, S, C, a, b, unstable=alpha * b * d2n_S > 1)  # (19)

    def _plateau_guess(self, alpha_K: Number) -> Number:
        """The root of (18) for C = 0 and a quadratic kernel, but at most 1."""
        learned, pull = alpha_K * self.kernel.slope, alpha_K / self.K * self.kernel.slopes(0.0, 1.0)[1]
        return learned / (learned + self.xp.where(pull < 1, 1 - pull, 0.0))
