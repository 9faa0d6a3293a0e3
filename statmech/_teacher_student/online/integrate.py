"""Integrate the equations with long implicit steps, except where those would hide an instability.

LSODA's steps grow without limit once the state stops changing by more than the tolerance. That is how it
reaches t = 10⁶. But on a plateau whose symmetry is barely broken, such steps damp the very mode that should
end it. So each time that t has doubled, the steps are set against the fastest rate of growth. If they were
too long, DOP853 does the stretch again: it needs short steps to be stable, and follows that mode at any
amplitude.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.integrate import DOP853, LSODA

from statmech._core.checks import Array
from statmech._core.errors import ConvergenceError
from statmech._teacher_student.online.training import Training

EXACT_TOLERANCE, SAMPLED_TOLERANCE = 1e-13, 1e-8
_MAX_STEPS = 200_000
_LONGEST_STEP = 0.25
"""In units of the time in which the fastest growing mode grows by a factor e."""
_STRETCH, _PATIENCE = 5, 60
"""In the same units: one explicit stretch, and the time after which even rounding would have grown."""


class System(Protocol):
    """See `Equations`."""

    training: Training
    exact: bool
    start: Array
    last_error: float

    def __call__(self, t: float, state: Array, rough: bool = False) -> Array: ...
    def error(self, state: Array) -> float: ...
    def sizes(self, state: Array) -> Array: ...


class Path(NamedTuple):
    """The states at the times asked for, and (t, ε_g, the largest entry) after each of the solver's steps."""

    states: Array
    steps: Array


def integrate(equations: System, times: Array) -> Path:
    """Solve from t = 0 through `times`, which ascend."""
    return _Integration(equations, times).run()


class _Integration:
    def __init__(self, equations: System, times: Array) -> None:
        self.equations, self.times, self.end = equations, times, float(times.max(initial=0))
        self.tolerance = EXACT_TOLERANCE if equations.exact else SAMPLED_TOLERANCE
        start = equations.start
        self.states = np.tile(start, (len(times), 1))
        self.steps = [(0.0, equations.error(start), np.abs(start).max(initial=0))]
        self.sizes = equations.sizes(start)
        self.jacobian, self.jacobian_at, self.asked_at = np.zeros(0), np.full(len(start), np.inf), -math.inf

    def run(self) -> Path:
        training = self.equations.training
        t, state, solver, waited = 0.0, self.equations.start, None, 0
        rate = (
            training.learning_rate * np.sum(training.pair.readout**2)
            + training.weight_decay
            + training.readout_rate
        )
        while t < self.end and state.size:
            solver = solver or LSODA(
                self.equations,
                t,
                state,
                self.end,
                rtol=self.tolerance,
                atol=self.tolerance * self.sizes,
                jac=self._lazy_jacobian,
            )
            done = len(self.steps)
            longest, reached = self._advance(solver, max(2 * t, 1 / (rate + 1e-300)))
            growth = self._growth(reached)
            if growth * longest <= _LONGEST_STEP:
                waited = 0
            elif waited < _PATIENCE:
                del self.steps[done:]
                stop = min(t + _STRETCH / growth, self.end)
                solver = DOP853(
                    self.equations,
                    t,
                    state,
                    stop,
                    max_step=_LONGEST_STEP / growth,
                    rtol=self.tolerance,
                    atol=self.tolerance * self.sizes,
                )
                self._advance(solver, stop)
                t, state, solver, waited = solver.t, solver.y, None, waited + _STRETCH
                self.sizes = self.equations.sizes(state)
                continue
            at_rest = not growth and np.all(np.abs(solver.y - state) <= 30 * self.tolerance * self.sizes)
            t, state = solver.t, solver.y.copy()
            if at_rest and rate * t > 1e3:
                self.states[self.times > t] = state
                self.steps.append((self.end, *self.steps[-1][1:]))
                break
            sizes = self.equations.sizes(state)
            if np.any(np.abs(np.log(sizes / self.sizes)) > math.log(30)):
                self.sizes, solver = sizes, None
        return Path(self.states, np.array(self.steps))

    def _advance(self, solver: Any, stop: float) -> tuple[float, Array]:
        """Step until `stop` is passed. Return the longest step, and the state from which it was taken."""
        equations, times, steps, training = self.equations, self.times, self.steps, self.equations.training
        index, limit, stop = (
            int(np.searchsorted(times, solver.t, "right")),
            training.runaway_variance,
            min(stop, self.end),
        )
        longest, reached = 0.0, solver.y
        while solver.t < stop:
            before = solver.y
            solver.step()
            largest = np.abs(solver.y).max()
            if not largest < limit:
                raise training.diverged(solver.t)
            if solver.status == "failed" or len(steps) > _MAX_STEPS:
                raise ConvergenceError(f"the integration stalled at t = {solver.t:.4g}: {training.advice}")
            steps.append((solver.t, equations.last_error, largest))
            if solver.t - solver.t_old > longest:
                longest, reached = solver.t - solver.t_old, before
            if times[index] <= solver.t:
                passed = int(np.searchsorted(times, solver.t, "right"))
                self.states[index:passed] = solver.dense_output()(times[index:passed]).T
                index = passed
        return longest, reached

    def _growth(self, state: Array) -> float:
        """The fastest rate of growth near `state`, or 0 if the Jacobian's own error could explain it."""
        rates = np.linalg.eigvals(self._jacobian_near(state, 3e-3))
        return float(rates.real.max()) if rates.real.max() > 1e-6 * np.abs(rates).max() else 0.0

    def _lazy_jacobian(self, t: float, state: Array) -> Array:
        """LSODA asks whenever its step changes, but about an earlier time only after a failed step."""
        if t <= self.asked_at:
            self.jacobian_at = np.full(len(state), np.inf)
        self.asked_at = t
        return self._jacobian_near(state, 0.1).copy()  # It only steers Newton's method.

    def _jacobian_near(self, state: Array, distance: float) -> Array:
        sizes = self.equations.sizes(state)
        if np.any(np.abs(state - self.jacobian_at) > distance * sizes):
            steps, here = 1e-8 * sizes, self.equations(0, state, True)
            there = np.array([self.equations(0, other, True) for other in state + np.diag(steps)])
            self.jacobian, self.jacobian_at = (there - here).T / steps, state.copy()
        return self.jacobian
