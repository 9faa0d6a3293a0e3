"""One machine's transition and its four branches, put together from curves and searches."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from statmech._committee.equations.ansatz import State, no_state
from statmech._committee.equations.finite_width import FiniteWidth
from statmech._committee.equations.model import NEGLIGIBLE, Model
from statmech._committee.equations.one_overlap import SingleUnit, Wide
from statmech._committee.equations.replica import Replica
from statmech._committee.solver.search import REACH, Irregular, Search, lowest_at
from statmech._committee.solver.segments import Segments
from statmech._committee.solver.transition import NO_TRANSITION, Landmarks, locate
from statmech._core.checks import Array
from statmech._core.errors import ConvergenceError
from statmech._gaussian.kernel import Kernel

BRANCHES = ("equilibrium", "unspecialized", "specialized", "antispecialized")


def make_model(kernel: Kernel, K: Any, beta: Any, approximation: str | None) -> Model:
    """The formulas that suit a machine. The cells of a batch must all need the same."""
    if approximation == "replica" and beta:
        return Replica(kernel, K, beta)
    if np.all(K == math.inf):
        return Wide(kernel, K, beta)
    kind = Wide if np.all(kernel.slope == 0) else SingleUnit if np.all(K == 1) else FiniteWidth
    plain = kind(kernel, K, beta)
    return plain if kernel.regular or K == 1 else Irregular(kernel, K, beta, plain=plain)


class Branches:
    """The states of one machine, for 1-D arrays of α that have been checked."""

    def __init__(self, model: Model) -> None:
        self.model, self.kernel, self.K = model, model.kernel, model.K
        self._can_break = self.K > 1 and self.kernel.total > 0

    @cached_property
    def _segments(self) -> Segments:
        return Segments(self.model)

    @cached_property
    def _search(self) -> Search:
        # The anti-specialized state branches off at the foot of the curve, and may not last long.
        foot = self._segments.foot.take(0)
        return Search(self.model, "curve", extra=np.c_[-0.02, self.K * foot.S, foot.a].T)

    @cached_property
    def transition(self) -> Landmarks:
        if not self._can_break:
            return NO_TRANSITION
        marks = Landmarks(*(field.item() for field in locate(self._segments)))
        if not self.model.plateau_ends_at_foot:
            marks = self._revised(marks)
        if not math.isfinite(marks.alpha_c):
            raise ConvergenceError(
                "no transition was found; the activation or its parameters are too extreme"
            )
        return marks

    @cached_property
    def jump_fades(self) -> bool:
        """Whether this machine, of finite K, has a continuous transition in the limit K → ∞."""
        return bool(Branches(Wide(self.kernel, math.inf, self.model.beta)).transition.continuous)

    def _revised(self, marks: Landmarks) -> Landmarks:
        """Hold the transition along the curve against the states that lie off it."""
        model = self.model
        grid = np.geomspace(1e-3 / self.kernel.variance, 1e12 / self.kernel.total, 300)
        alpha_d = model.plateau_end(marks.alpha_d)
        alpha_d = _threshold(lambda alpha: model.unspecialized(alpha).unstable != 0, grid, alpha_d)
        marks = marks._replace(alpha_d=alpha_d)
        if not self.model.has_minima_off_curve:
            self._specialized(np.array([marks.alpha_s, marks.alpha_c]))  # raises if q is no maximum
            return marks

        def exists(alpha: Array) -> Any:
            return (alpha >= marks.alpha_s) | np.isfinite(self._search.lowest(alpha, 1).alpha)

        def leads(alpha: Array) -> Any:
            result = alpha >= marks.alpha_c
            early = alpha[~result]
            rival = model.symmetric(early).free_energy
            result[~result] = self._specialized(early).free_energy < rival * (1 - 1e-11)
            return result

        alpha_s = _threshold(exists, grid, marks.alpha_s)
        alpha_c = _threshold(leads, grid, marks.alpha_c)
        if alpha_c != marks.alpha_c:
            marks = marks._replace(jump=self._specialized(np.array([alpha_c])).Delta.item(), continuous=False)
        return marks._replace(alpha_s=alpha_s, alpha_c=alpha_c)

    def solve(self, branch: str, alpha: Array) -> State:
        """The states of a branch, with an array in every field."""
        learned = alpha * self.kernel.variance > NEGLIGIBLE
        state: State = getattr(self, f"_{branch}")(alpha[learned]) if learned.any() else no_state(alpha[:0])
        if not learned.all():
            start = (
                self.model.untrained(alpha) if branch in ("equilibrium", "unspecialized") else no_state(alpha)
            )
            state = state.spread(learned, alpha.size).where(learned, start)
        if branch == "equilibrium" and np.isnan(state.free_energy).any():
            raise ConvergenceError("no equilibrium was found; alpha or the activation is too extreme")
        return State(*state.rows())

    def _unspecialized(self, alpha: Array) -> State:
        if self.model.curve_is_unspecialized:
            return self._segments.solve(0, alpha)
        return self.model.unspecialized(alpha)

    def _specialized(self, alpha: Array) -> State:
        if not self._can_break:
            return no_state(alpha)
        state = self._segments.lowest(alpha)
        if not self.kernel.regular:
            self._check_curve(self._segments, alpha, state)
        if self.model.has_minima_off_curve:  # the curve has more digits, so a rival must be a different state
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
        limit = REACH / self.kernel.total
        if alpha.max() > limit:
            raise ValueError(
                f"alpha must be at most {limit:.3g} on the antispecialized branch, got {alpha.max()}"
            )
        if self.K < math.inf:
            return self._search.lowest(alpha, -1)
        state = self._mirror_segments.lowest(alpha)
        self._check_curve(self._mirror_segments, alpha, state)
        return state

    def _check_curve(self, segments: Segments, alpha: Array, state: State) -> None:
        if segments.cell.size:
            self.model.check_curve(alpha, state, segments.ends[0].alpha.min())

    @property
    def _mirrors(self) -> bool:
        """Whether each state has a twin at −Δ: two students swap, or all flip their sign unnoticed."""
        return bool(self.K == 2 or (self.kernel.even and (self.K == math.inf or self.kernel.slope == 0)))

    @cached_property
    def _mirror_segments(self) -> Segments:
        return Segments(self.model.mirrored())

    def _equilibrium(self, alpha: Array) -> State:
        if self.K == 1:
            state = self._segments.lowest(alpha)
            return state if self.kernel.slope else state.or_lower(self.model.symmetric(alpha))
        marks = self.transition
        # α_c decides: across a weak jump the free energies differ by less than their rounding.
        past = alpha > marks.alpha_c if marks.continuous else alpha >= marks.alpha_c
        if self.model.has_minima_off_curve:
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
        """The α of the lowest stationary state with each Δ on a curve with μ = m."""
        alpha = np.full(Delta.size, math.nan)
        if not self._can_break:
            return alpha
        Delta = np.abs(Delta) if self._mirrors else Delta
        on_curve = (Delta >= 0) & (Delta < 1)
        if on_curve.any():
            state = self.model.curve(np.arctanh(Delta[on_curve]))
            if self.model.has_minima_off_curve:
                rival = lowest_at(self.model, Delta[on_curve])
                state = state.where(
                    (np.abs(rival.S - state.S) < 1e-6) | (rival.unstable_at_fixed_Delta != 0),
                    state.or_lower(rival),
                )
            alpha[on_curve] = state.alpha
        off_curve = ~on_curve & (Delta != 1)
        if off_curve.any() and self.K == math.inf:
            found = self.model.mirrored().curve(np.arctanh(-Delta[off_curve])).alpha
            alpha[off_curve] = np.where(np.isfinite(found), found, math.nan)
        elif off_curve.any():
            alpha[off_curve] = lowest_at(self.model, Delta[off_curve]).alpha
        alpha[Delta == 1] = math.inf
        return alpha


def _threshold(holds: Callable[[Array], Any], grid: Array, expected: float) -> float:
    """The least α at which `holds` turns true. If that is `expected`, it comes back with all its digits."""
    below, above = expected * (1 - 1e-7), expected * (1 + 1e-7)
    beyond = expected > grid[-1]
    grid = np.union1d(grid[(grid < below) | (grid > above)], [] if beyond else [below, above])
    result = holds(grid)
    if not result.any():
        return expected if beyond else math.inf
    low, high = grid[max(result.argmax() - 1, 0)], grid[result.argmax()]
    if low == below:
        return expected
    while high > low * (1 + 1e-13):
        grid = np.linspace(low, high, 33)
        index = np.append(holds(grid[1:-1]), True).argmax()
        low, high = grid[index], grid[index + 1]
    return float(high)
