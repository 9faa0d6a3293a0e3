"""One machine's transition and its four branches, put together from curves and searches."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ._ansatz import State, no_state
from ._checks import Array
from ._kernel import Kernel
from ._model import NEGLIGIBLE, Committee, Model, SingleUnit, Wide, annealed_energy
from ._replica import Replica
from ._roots import ConvergenceError
from ._search import REACH, Irregular, Search, lowest_at
from ._segments import Segments
from ._transition import NO_TRANSITION, Landmarks, locate

BRANCHES = ("equilibrium", "unspecialized", "specialized", "antispecialized")


def make_model(kernel: Kernel, K: Any, beta: Any, approximation: str | None) -> Model:
    """The formulas that suit a machine. The cells of a batch must all need the same."""
    if approximation == "replica" and beta:
        return Replica(kernel, K, beta)
    if np.all(K == math.inf):
        return Wide(kernel, K, beta)
    kind = Wide if np.all(kernel.slope == 0) else SingleUnit if np.all(K == 1) else Committee
    plain = kind(kernel, K, beta)
    return plain if kernel.regular or K == 1 else Irregular(kernel, K, beta, plain=plain)


class Branches:
    """The states of one machine, for 1-D arrays of α that have been checked."""

    def __init__(self, model: Model) -> None:
        self.model, self.kernel, self.K = model, model.kernel, model.K
        self._can_break = self.K > 1 and self.kernel.total > 0
        self._irregular = isinstance(model, Irregular)

    @cached_property
    def _segments(self) -> Segments:
        return Segments(self.model)

    @cached_property
    def _search(self) -> Search:
        foot = self._segments.foot.take(
            0
        )  # the anti-specialized state branches off here, perhaps only briefly
        return Search(self.model, "broken", extra=np.c_[-0.02, self.K * foot.S, foot.a].T)

    @cached_property
    def transition(self) -> Landmarks:
        if not self._can_break:
            return NO_TRANSITION
        marks = Landmarks(*(field.item() for field in locate(self._segments)))
        if self._irregular or isinstance(self.model, Replica):
            marks = self._revised(marks)
        if not math.isfinite(marks.alpha_c):
            raise ConvergenceError(
                "no transition was found; the activation or its parameters are too extreme"
            )
        return marks

    def _revised(self, marks: Landmarks) -> Landmarks:
        """Hold the transition along the curve against the states that lie off it."""
        model = self.model
        grid = np.geomspace(1e-3 / self.kernel.variance, 1e12 / self.kernel.total, 300)
        alpha_d = _threshold(lambda alpha: model.unspecialized(alpha).unstable != 0, grid, marks.alpha_d)
        marks = marks._replace(alpha_d=alpha_d)
        if not self._irregular:
            return marks

        def exists(alpha: Array) -> Any:
            return (alpha >= marks.alpha_s) | np.isfinite(self._search.lowest(alpha, 1).alpha)

        def leads(alpha: Array) -> Any:
            rival = model.symmetric(alpha).free_energy
            return (alpha >= marks.alpha_c) | (self._specialized(alpha).free_energy < rival * (1 - 1e-11))

        alpha_s = _threshold(exists, grid[grid < marks.alpha_s], marks.alpha_s)
        alpha_c = _threshold(leads, grid[grid < marks.alpha_c], marks.alpha_c)
        if alpha_c != marks.alpha_c:
            marks = marks._replace(jump=self._specialized(np.array([alpha_c])).Delta.item(), continuous=False)
        return marks._replace(alpha_s=alpha_s, alpha_c=alpha_c)

    def solve(self, branch: str, alpha: Array) -> State:
        """The states of a branch."""
        learned = alpha * self.kernel.variance > NEGLIGIBLE
        state: State = getattr(self, f"_{branch}")(alpha[learned]) if learned.any() else no_state(alpha[:0])
        if not learned.all():
            start = self._untrained(alpha) if branch in ("equilibrium", "unspecialized") else no_state(alpha)
            state = state.spread(learned, alpha.size).where(learned, start)
        if branch == "equilibrium" and np.isnan(state.free_energy).any():
            raise ConvergenceError("no equilibrium was found; alpha or the activation is too extreme")
        return state

    def _untrained(self, alpha: Array) -> State:
        if self.K == math.inf:  # there α = 0 stands for α → 0⁺, where the linear part has been learned
            return self.model.symmetric(alpha)
        eps = self.kernel.variance
        return State(alpha, eps, annealed_energy(self.model.xp, self.model.beta, eps))

    def _unspecialized(self, alpha: Array) -> State:
        if isinstance(self.model, SingleUnit):
            return self._segments.solve(0, alpha)
        return self.model.unspecialized(alpha)

    def _specialized(self, alpha: Array) -> State:
        if not self._can_break:
            return no_state(alpha)
        state = self._segments.lowest(alpha)
        if self._irregular:  # the curve has more digits, so a rival must be a different state
            rival = self._search.lowest(alpha, 1)
            same = np.hypot(rival.Delta - state.Delta, rival.S - state.S) < 1e-5
            state = state.where(same, state.or_lower(rival))
        return state

    def _antispecialized(self, alpha: Array) -> State:
        if not self._can_break:
            return no_state(alpha)
        if self._mirrors:
            state = self._specialized(alpha)
            return state._replace(Delta=-state.Delta, S=state.S + state.Delta if self.K == 2 else -state.S)
        if self.K == math.inf:
            return self._mirror_segments.lowest(alpha)
        limit = REACH / self.kernel.total
        if alpha.max() > limit:
            raise ValueError(
                f"alpha must be at most {limit:.3g} on the antispecialized branch, got {alpha.max()}"
            )
        return self._search.lowest(alpha, -1)

    @property
    def _mirrors(self) -> bool:
        """Whether each state has a twin at −Δ: two students swap, or all flip their sign unnoticed."""
        return bool(self.K == 2 or (self.kernel.even and (self.K == math.inf or self.kernel.slope == 0)))

    @cached_property
    def _mirror_segments(self) -> Segments:
        assert isinstance(self.model, Wide)
        return Segments(replace(self.model, side=-1))

    def _equilibrium(self, alpha: Array) -> State:
        if self.K == 1:
            state = self._segments.lowest(alpha)
            return state if self.kernel.slope else state.or_lower(self.model.symmetric(alpha))
        marks = self.transition
        # α_c decides: across a weak jump the free energies differ by less than their rounding.
        past = alpha > marks.alpha_c if marks.continuous else alpha >= marks.alpha_c
        if self._irregular:
            symmetric, specialized = self.model.symmetric(alpha), self._specialized(alpha)
            state = specialized.or_lower(symmetric).where(past, symmetric.or_lower(specialized))
        else:
            rows = np.empty((len(State._fields), alpha.size))
            for part, solve in ((past, self._specialized), (~past, self.model.symmetric)):
                if part.any():
                    rows[:, part] = solve(alpha[part]).rows()
            state = State(*rows)
        return state._replace(unstable=0.0)

    def alpha_at(self, Delta: Array) -> Array:
        """The α of the lowest stationary state with each Δ on a curve of broken symmetry."""
        alpha = np.full(Delta.size, math.nan)
        if not self._can_break:
            return alpha
        Delta = np.abs(Delta) if self._mirrors else Delta
        on_curve = (Delta >= 0) & (Delta < 1)
        if on_curve.any():
            state = self.model.broken(np.arctanh(Delta[on_curve]))
            if self._irregular:
                rival = lowest_at(self.model, Delta[on_curve])
                state = state.where(np.abs(rival.S - state.S) < 1e-6, state.or_lower(rival))
            alpha[on_curve] = state.alpha
        off_curve = ~on_curve & (Delta != 1)
        if off_curve.any() and self.K == math.inf:
            found = self._mirror_segments.model.broken(np.arctanh(-Delta[off_curve])).alpha
            alpha[off_curve] = np.where(np.isfinite(found), found, math.nan)
        elif off_curve.any():
            alpha[off_curve] = lowest_at(self.model, Delta[off_curve]).alpha
        alpha[Delta == 1] = math.inf
        return alpha


def _threshold(holds: Callable[[Array], Any], grid: Array, expected: float) -> float:
    """The first α at which `holds` turns true. If that is `expected`, it comes back with all its digits."""
    around = expected * np.array([1 - 1e-7, 1 + 1e-7]) if math.isfinite(expected) else np.empty(0)
    grid = np.union1d(grid[np.abs(grid / expected - 1) > 1e-7], around)
    result = holds(grid)
    if not result.any():
        return math.inf
    low, high = grid[max(result.argmax() - 1, 0)], grid[result.argmax()]
    while high > low * (1 + 1e-13) and not (around.size and low == around[0]):
        grid = np.linspace(low, high, 33)
        first = np.append(holds(grid[1:-1]), True).argmax()
        low, high = grid[first], grid[first + 1]
    return expected if low <= expected <= high else float(high)
