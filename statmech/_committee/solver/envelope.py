"""Which of several stable states is the equilibrium at each α, and so every transition."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from statmech._committee.equations.ansatz import State, no_state
from statmech._core.checks import Array
from statmech._numerics.roots import bracketed_newton

TOUCHING = 1e-3  # states that end this close in Δ differ in free energy by little more than rounding
_SIGNIFICANT = 1e-14


class Stretch(NamedTuple):
    """A local minimum of the free energy, from the α at which it appears to that at which it ends."""

    start: State
    stop: State
    states: Callable[[Array], State]
    """The state at each α of a 1-D array, with NaN where there is none."""

    @classmethod
    def plateau(cls, states: Callable[[Array], State], low: float, high: float) -> Stretch:
        """States with Δ = 0, which are stable from α = `low` to `high`."""
        return cls(State(low, 0.0, 0.0), State(high, 0.0, 0.0), states)

    @property
    def is_plateau(self) -> bool:
        return bool(self.start.Delta == 0 and self.stop.Delta == 0)

    def at(self, alpha: float) -> State:
        return self.states(np.array([alpha])).take(0)


class Change(NamedTuple):
    """A transition of the equilibrium from one stretch to another."""

    alpha_c: float
    old: Stretch
    new: Stretch
    continuous: bool
    late: bool = False
    """Whether α_c itself still belongs to the old stretch."""

    def metastable(self, alpha: Array) -> Iterator[tuple[Stretch, Array]]:
        """Each of the two stretches, with those of the α at which it exists and the other one is lower."""
        spans = (self.old, self.alpha_c, self.old.stop.alpha), (self.new, self.new.start.alpha, self.alpha_c)
        for stretch, low, high in spans:
            if not self.continuous and (span := alpha[(alpha >= low) & (alpha <= high)]).size:
                yield stretch, span


class Envelope(NamedTuple):
    """The equilibrium: the stretch on which it starts, and its changes in ascending order."""

    first: Stretch
    changes: tuple[Change, ...]
    end: float = math.inf
    """Finite if the last stretch ends there and no other takes over."""

    def states(self, alpha: Array) -> State:
        """α_c decides: across a weak jump the free energies differ by less than their rounding."""
        piece = np.zeros(alpha.size, dtype=int)
        for change in self.changes:
            late = change.late or (change.continuous and not change.new.is_plateau)
            piece += alpha > change.alpha_c if late else alpha >= change.alpha_c
        stretches = enumerate([self.first, *(change.new for change in self.changes)])
        parts = [each.states(x).rows() for index, each in stretches if (x := alpha[piece == index]).size]
        place = piece.argsort(stable=True).argsort(stable=True)
        return State(*np.hstack(parts).take(place, axis=1)) if parts else no_state(alpha)


def lowest(stretches: Sequence[Stretch], alpha: Array) -> State:
    """Of the states at each α, the one with the lowest free energy."""
    best = None
    for stretch in stretches:
        state = stretch.states(alpha)
        best = state if best is None else state.or_lower(best)
    return no_state(alpha) if best is None else best


def walk(first: Stretch, stretches: Sequence[Stretch], known: Sequence[Change] = ()) -> Envelope:
    """Follow the equilibrium up in α, from `first` or from the last of the `known` changes."""
    changes = list(known)
    while True:
        old, since = (changes[-1].new, changes[-1].alpha_c) if changes else (first, 0.0)
        offers = [_takeover(old, new, since) for new in stretches if new is not old]
        later = [change for change in offers if change and change.alpha_c > since]
        if not later:
            learned = old.stop.Delta > 1 - 1e-5
            return Envelope(first, tuple(changes), math.inf if learned else float(old.stop.alpha))
        changes.append(min(later, key=lambda change: change.alpha_c))


def _takeover(old: Stretch, new: Stretch, since: float) -> Change | None:
    """Where `new` first falls below `old`, after α = `since`."""
    appears, ends = float(new.start.alpha), float(old.stop.alpha)
    gap = abs(new.start.Delta - old.stop.Delta)
    adjacent = abs(appears - ends) < 1e-4 * appears
    if adjacent and old.is_plateau != new.is_plateau and gap < TOUCHING:
        # The curve leaves the plateau as a parabola, and then equal areas give (45).
        share = 1 / 9 if old.is_plateau else 8 / 9
        return Change(appears + share * (ends - appears), old, new, bool(gap == 0))
    low = max(since, appears)
    high = min(ends, new.stop.alpha, 1e6 * low)
    if not low < high:
        return None

    def lead(alpha: Array) -> tuple[Array, Array, None]:
        """At a stationary state d(βf)/dα is the energy."""
        one, other = old.states(alpha), new.states(alpha)
        size = np.abs(alpha * one.energy) + np.abs(one.entropy) + np.abs(other.entropy)
        return (one.free_energy - other.free_energy) / size, (one.energy - other.energy) / size, None

    grid = np.clip(low * (high / low) ** np.linspace(0, 1, 25) ** 2, low, high)
    ahead = lead(grid)[0] > _SIGNIFICANT
    if ahead[1:].any():
        index = 1 + ahead[1:].argmax()
        low, high = grid[index - 1], grid[index]
        alpha, _ = bracketed_newton(lead, np.array([low + high]) / 2, low, high, noise=2e-16, last_step=1e-11)
        return Change(alpha.item(), old, new, False)
    if adjacent and gap < 0.05 and new.stop.alpha > ends:  # a loop too small to show in the free energy
        return Change((appears + ends) / 2, old, new, False)
    return None


def threshold(holds: Callable[[Array], Any], grid: Array, expected: float = math.inf) -> float:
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
