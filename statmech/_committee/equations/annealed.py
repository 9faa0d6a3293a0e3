"""The stationary states of a soft committee machine, at high temperature or annealed.

With μ = 1/(αb) and p = k′(S) + Δμ/K, the free energy is stationary where

    u [k′(C) + μ/K] = p      a/b = μu/(Kp)      Δ = 0  or  μ = m

The states with μ = m lie on a curve that does not involve α. It is followed in t, with Δ = tanh t,
and α = 1/(bm) is read off it. An annealed state is a high-temperature state at a larger α.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from statmech._committee.equations.ansatz import State, chord, entropy, error, log_near_one
from statmech._core.checks import Array
from statmech._gaussian.kernel import Kernel
from statmech._numerics.arithmetic import Floats, Number

NEGLIGIBLE = 1e-100
"""Below this α · variance, nothing has been learned."""


@cache
def _nodes(density: int) -> Array:
    """Values of t from Δ = 0 to 1 − Δ = 3e-28."""
    weak, strong = np.geomspace(1e-6, 0.04, 6 * density), np.geomspace(3.2, 32, 10 * density)
    return np.concatenate([[0], weak, np.linspace(0.06, 3, 30 * density), strong])


def specialization(xp: Floats, t: Number) -> tuple[Number, Number]:
    """Δ = tanh t, and 1 − Δ."""
    return xp.tanh(t), 2 / (1 + xp.exp(2 * t))


def annealed_energy(xp: Floats, beta: Number, eps: Number) -> Number:
    return xp.log1p(2 * beta * eps) / (2 * beta) if beta else eps


@dataclass(frozen=True)
class Model(ABC):
    """A machine, or a batch of them: K and the kernel's parameters may have an entry per cell."""

    kernel: Kernel
    K: Number
    beta: Number = 0.0

    @property
    def xp(self) -> Floats:
        return self.kernel.xp

    def nodes(self, fine: bool) -> Array:
        """Values of t that show every turn of α(t): for a regular kernel, even if they are not `fine`."""
        return _nodes(5 if fine else 1)

    def take(self, cells: Any) -> Self:
        """The machines of the given cells of a batch."""
        return replace(self, kernel=self.kernel.take(cells), K=self.K[cells] if np.ndim(self.K) else self.K)

    @abstractmethod
    def broken(self, t: Number, inner: Number = None) -> State:
        """The state at t on the curve of broken symmetry. `inner` is that of a state nearby."""

    @abstractmethod
    def symmetric(self, alpha: Number, near: State | None = None) -> State:
        """The best state with Δ = 0. `near` is a guess at it."""

    def unspecialized(self, alpha: Array) -> State:
        """The state with Δ = 0 that continues from α = 0."""
        return self.symmetric(alpha)

    def untrained(self, alpha: Array) -> State:
        """The state at α = 0."""
        if self.K == math.inf:  # there α = 0 stands for α → 0⁺, where the linear part has been learned
            return self.symmetric(alpha)
        eps = self.kernel.variance
        return State(alpha, eps, annealed_energy(self.xp, self.beta, eps))

    def plateau_end(self, foot: Number, near: Number = None) -> Number:
        """α_d, given the α at which the curve meets Δ = 0, and perhaps a guess."""
        return foot

    def _annealed(self, state: State, eps_slope: Number) -> State:
        """Move a state on the curve from α₀ to α₀ (1 + 2βε_g). `eps_slope` is dε_g/dt."""
        if not self.beta:
            return state
        factor = 1 + 2 * self.beta * state.eps
        slope = state.slope + 2 * self.beta * eps_slope / factor
        slope = self.xp.where((state.slope < 0) & (slope > 0), state.slope, slope)  # a saddle stays one
        energy = annealed_energy(self.xp, self.beta, state.eps)
        return state._replace(alpha=state.alpha * factor, energy=energy, slope=slope)


@dataclass(frozen=True)
class Wide(Model):
    """S = C = 0, which holds for K = ∞, and for any K if k′(0) = 0. `side` is the sign of Δ."""

    side: int = 1

    def broken(self, t: Number, inner: Number = None) -> State:
        xp = self.xp
        size, Delta, b, eps, m, m_R = self._along(t)
        alpha = xp.where(m > 0, 1 / (b * m), math.inf)
        slope = xp.where(m > 0, 2 * size - self.side * b * m_R / m, math.nan)
        state = State(alpha, eps, eps, log_near_one(xp, b, -size * size) / 2, Delta, a=b, b=b, slope=slope)
        return self._annealed(state, -size * m * b)

    def _along(self, t: Number) -> tuple[Number, ...]:
        """|Δ|, Δ, 1 − Δ², ε_g, m and dm/dΔ, which are the same at every temperature."""
        size, e = specialization(self.xp, t)
        Delta, gap = self.side * size, e if self.side > 0 else 1 + size
        _, _, m, m_R, _ = chord(self.kernel, 0 * Delta, Delta, gap)
        return size, Delta, e * (1 + size), self.kernel.drop(Delta, gap), m, m_R

    def symmetric(self, alpha: Number, near: State | None = None) -> State:
        eps = self.kernel.total
        unstable = alpha * self.kernel.slopes(0.0, 1.0)[1] > 1 + 2 * self.beta * eps
        directions = 1 + (self.K < math.inf) * (self.K > 1)  # with k′(0) = 0, u gives way along with Δ
        return State(alpha, eps, annealed_energy(self.xp, self.beta, eps), unstable=directions * unstable)


class SingleUnit(Model):
    """K = 1 with k′(0) > 0. Its one curve starts at α = 0, and R is the logistic function of t."""

    def nodes(self, fine: bool) -> Array:
        return np.concatenate([np.linspace(-300, -10, 146), np.linspace(-9, 9, 181), np.linspace(10, 64, 28)])

    def broken(self, t: Number, inner: Number = None) -> State:
        kernel = self.kernel
        R, gap = 1 / (1 + np.exp(-t)), 1 / (1 + np.exp(t))
        first, second = kernel.slopes(R, gap)
        pull, a = kernel.slope + first, gap * (1 + R)
        eps = kernel.drop(R, gap) + kernel.slope * gap
        slope = gap * (1 - R * second / pull) + 2 * R * R / (1 + R)
        state = State(R / (a * pull), eps, eps, log_near_one(self.xp, a, -R * R) / 2, R, a=a, slope=slope)
        return self._annealed(state, -pull * R * gap)

    def symmetric(self, alpha: Number, near: State | None = None) -> State:
        """R = 0, which is stationary only at α = 0."""
        return self.untrained(alpha)


class Committee(Model):
    """2 ≤ K < ∞ with k′(0) > 0. Each state takes one root in S."""

    def broken(self, t: Number, inner: Number = None) -> State:
        K, xp = self.K, self.xp
        Delta, e = specialization(xp, t)
        room = e * (1 + Delta)
        low, high = -Delta / K, room / (xp.sqrt(1 + (K - 1) * room) + Delta)  # u = 0, and b = 0
        if not self.kernel.regular:
            low, high = self._last_sign_change(Delta, e, low, high)
            inner = (low + high) / 2
        start = e / K if inner is None else xp.where((inner > low) & (inner < high), inner, e / K)
        _, finish = xp.root(lambda S: self._balance(S, Delta, e), start, low, high, last_step=1e-8)
        state: State = finish()
        return state

    def _last_sign_change(self, Delta: Array, e: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Of several roots, the curve takes the one with the largest u, which ends at R = 1."""
        reach = np.minimum(high, 2 * e / self.K)
        S = np.vstack([np.c_[1, 0.5, 0.1].T * low, np.linspace(0, 1, 25)[:-1, None] * reach, high])
        values = self._balance(*(x.ravel() for x in np.broadcast_arrays(S[:-1], Delta, e)))[0]
        negative = values.reshape(len(S) - 1, -1) < 0
        last, column = len(negative) - 1 - negative[::-1].argmax(axis=0), np.arange(Delta.size)
        return S[last, column].reshape(Delta.shape), S[last + 1, column].reshape(Delta.shape)

    def _balance(self, S: Number, Delta: Number, e: Number) -> tuple[Number, Number, Callable[[], State]]:
        """F = u [k′(C) + m/K] − p, dF/dS, and a function that completes the state."""
        K, kernel = self.K, self.kernel
        u, v, gap, room = Delta + K * S, e - K * S, e - S, e * (1 + Delta)
        first, second, m, m_R, m_S = chord(kernel, S, Delta, gap)
        p = kernel.slope + first + Delta * m / K
        ratio = m * u / (K * p)  # a/b
        share = K - 1 + ratio
        b = K * (gap * (2 - gap) - (K - 1) * S * S) / share
        C = ((m * S - kernel.slope - first) * room / p + K * S * (u + Delta)) / share
        first_C, second_C = kernel.slopes(C, 1 - C)

        def change(du: int, dm: Number, dp: Number) -> tuple[Number, Number]:
            """The derivatives of F and C by u (du = 1), or by Δ at fixed u (du = 0)."""
            dratio = ((u * dm + m * du) / K - ratio * dp) / p
            dC = (b * dratio + (2 * u if du else -2 * ratio * Delta)) / share
            return du * (kernel.slope + first_C + m / K) + u * (second_C * dC + dm / K) - dp, dC

        m_u = (m_R + m_S) / K
        F_u, C_u = change(1, m_u, (second + Delta * m_u) / K)

        def finish() -> State:
            m_Delta = ((K - 1) * m_R - m_S) / K
            F_Delta, C_Delta = change(0, m_Delta, (K - 1) / K * Delta * m_u)
            du = -F_Delta / F_u  # this and the next two are derivatives in Δ along the curve
            dC, dm = C_Delta + C_u * du, m_Delta + m_u * du
            deps = (K - 1) * ((kernel.slope + first_C) * dC / 2 - Delta * m / K) - p * du
            a = ratio * b
            eps, s = error(kernel, K, gap, S, C, a, v), entropy(self.xp, K, Delta, u, C, a, b)
            slope = room * ((2 * Delta + dC) / b - dm / m)
            return self._annealed(
                State(1 / (b * m), eps, eps, s, Delta, S, C, a, b, slope=slope, inner=S), room * deps
            )

        return u * first_C - v * kernel.slope + S * m - first, K * F_u, finish

    def symmetric(self, alpha: Number, near: State | None = None) -> State:
        xp, beta, inner = self.xp, self.beta, near and near.Delta + self.K * near.S
        if not beta:
            return self._symmetric(alpha, inner)

        # The root is unique: for K >= 2 and every regular kernel, α₀ ε_g rises along this state.
        def excess(alpha0: Number) -> tuple[Number, None, State]:
            state = self._symmetric(alpha0, inner)
            return alpha0 * (1 + 2 * beta * state.eps) / alpha - 1, None, state

        start = alpha / (1 + 2 * beta * (near or self._symmetric(alpha, None)).eps)
        _, state = xp.root(excess, start, 0 * alpha, alpha, last_step=1e-11, noise=4e-16)
        return State._replace(state, alpha=alpha, energy=annealed_energy(xp, beta, state.eps))

    def _symmetric(self, alpha: Number, inner: Number) -> State:
        K, kernel, xp = self.K, self.kernel, self.xp
        load = alpha * K

        def balance(u: Number) -> tuple[Number, Number, tuple[Number, ...]]:
            first, second = kernel.slopes(u / K, 1 - u / K)
            a = u / (load * (kernel.slope + first))
            C = (a - (1 - u) * (1 + u)) / (K - 1)
            b = xp.where(C < 1, 1 - C, math.nan)
            first_C, second_C = kernel.slopes(C, b)
            dC = (a / u - a * second / (K * (kernel.slope + first)) + 2 * u) / (K - 1)
            value = load * (u * first_C - (1 - u) * kernel.slope - first) + u / b
            slope = load * (kernel.slope + first_C + u * second_C * dC - second / K) + (1 + u * dC / b) / b
            return value, slope, (a, b, C, second)

        linear = load * kernel.slope / (1 + load * kernel.slope)  # exact for a linear kernel as K → ∞
        u, (a, b, C, second) = xp.root(balance, linear if inner is None else inner, 0 * load, xp.sqrt(K))
        S = u / K
        eps, s = error(kernel, K, 1 - S, S, C, a, 1 - u), entropy(xp, K, 0, u, C, a, b)
        return State(alpha, eps, eps, s, 0.0, S, C, a, b, unstable=alpha * b * second > 1)
