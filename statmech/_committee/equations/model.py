"""What the solver asks of a machine's equations. Numbers in brackets are those of docs/equations.md."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from statmech._committee.equations.ansatz import State, no_state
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
    """Δ = tanh t, and e = 1 − Δ."""
    return xp.tanh(t), 2 / (1 + xp.exp(2 * t))


@dataclass(frozen=True)
class Model(ABC):
    """A machine, or a batch of them: K and the kernel's parameters may have an entry per cell.

    Its stationary states have Δ = 0, or lie on a curve μ = m that does not involve α, by (9). A model
    gives both. `s2` is s², the variance of the label noise.
    """

    kernel: Kernel
    K: Number
    beta: Number = 0.0
    s2: Number = 0.0

    curve_is_unspecialized: ClassVar[bool] = False
    """Whether the curve starts at α = 0, and so is itself the unspecialized branch."""
    last_step: ClassVar[float] = 3e-8
    """After a Newton step along the curve that is this small, the next would be lost in rounding."""

    @property
    def xp(self) -> Floats:
        return self.kernel.xp

    def dilation(self, eps: Number) -> Number:
        """α/α₀ of (5)."""
        return 1 + self.beta * (2 * eps + self.s2)

    def energy(self, eps: Number) -> Number:
        """What multiplies α in (4), less the `noise_energy`."""
        beta = self.beta
        return self.xp.log1p(2 * beta * eps / self.dilation(0)) / (2 * beta) if beta else eps

    @property
    def noise_energy(self) -> Number:
        """What noise adds to the energy of every state. States leave it out, or it would drown their gaps."""
        return math.log1p(self.beta * self.s2) / (2 * self.beta) if self.beta else self.s2 / 2

    def training_error(self, eps: Number, q: Number) -> Number:
        """Equation (38)."""
        return (eps + self.s2 / 2) / self.dilation(eps)

    def nodes(self, fine: bool) -> Array:
        """Values of t that show every turn of α(t): for a regular kernel, even if they are not `fine`."""
        return _nodes(5 if fine else 1)

    def take(self, cells: Any) -> Self:
        """The machines of the given cells of a batch."""
        return replace(self, kernel=self.kernel.take(cells), K=self.K[cells] if np.ndim(self.K) else self.K)

    @abstractmethod
    def curve(self, t: Number, root: Number = None) -> State:
        """The state at t on the curve μ = m. `root` is that of a state nearby, as a guess."""

    def sharpened(self, alpha: Array, t: Array, root: Array) -> State:
        """The states on the curve at α, by a shortcut from a close guess. Their α is NaN where it fails."""
        return no_state(alpha)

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
        return State(alpha, eps, self.energy(eps))

    def plateau_end(self, foot: Number, near: Number = None) -> Number:
        """α_d, given the α at which the curve meets Δ = 0, and perhaps a guess."""
        return foot

    def mirrored(self) -> Model:
        """The model whose curve runs to Δ < 0. Every model of K = ∞ has one."""
        raise NotImplementedError("at finite K, the states with Δ < 0 are found by a search")

    def free_energy(self, alpha: Array, R: Array, eps: Array, s: Array) -> Any:
        """φ of (4) without the `noise_energy`, at any overlaps, given their ε_g and s/K as 1-D arrays."""
        return alpha * self.energy(eps) - s

    def _annealed(self, state: State, deps_dt: Number) -> State:
        """Move a state on the curve from α₀ to α, by (5) and (16)."""
        if not self.beta:
            return state
        factor = self.dilation(state.eps)
        slope = state.slope + 2 * self.beta * deps_dt / factor
        slope = self.xp.where((state.slope < 0) & (slope > 0), state.slope, slope)  # a saddle stays one
        energy = self.energy(state.eps)
        return state._replace(alpha=state.alpha * factor, energy=energy, slope=slope)
