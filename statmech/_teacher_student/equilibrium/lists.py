"""The minima at one α and the transitions up to one: tuples that can show themselves."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from statmech._core import checks, display
from statmech._core.result import Layout, Result
from statmech._teacher_student.equilibrium import words
from statmech._teacher_student.equilibrium.phases import Equilibrium, Phase
from statmech._teacher_student.equilibrium.plots import LABELS
from statmech._teacher_student.equilibrium.results import (
    UNITS,
    PairState,
    PairTransition,
    plot_range,
    states,
    wrapped,
)
from statmech._teacher_student.networks import Networks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHOWN = 10


class _Listing:
    """The tables of a `Result`, for a tuple, which cannot be a dataclass."""

    to_frame, to_xarray, to_csv, _table = Result.to_frame, Result.to_xarray, Result.to_csv, Result._table

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is frozen")


class PairMinima(tuple[PairState, ...], _Listing):
    """The minima of a pair's free energy at one α: a tuple of `PairState`, lowest first."""

    def to_dict(self) -> dict[str, Any]:
        """The fields of the states by name, stacked along a first axis."""
        return {name: np.array([getattr(state, name) for state in self]) for name in UNITS}

    def _layout(self) -> Layout:
        layout = {name: (("rank", *UNITS[name]), values) for name, values in self.to_dict().items()}
        return {"rank": (("rank",), np.arange(len(self)))} | layout

    def __repr__(self) -> str:
        pair, count = self[0].pair, f"{len(self)} minim{'um' if len(self) == 1 else 'a'}"
        lines = [str(pair), f"{count} at α = {self[0].alpha:.6g}"]
        for n, state in enumerate(self[:_MOST_SHOWN]):
            kind = "metastable" if n else "equilibrium"
            lines += [f"[{n}] βf/K = {state.free_energy:.10g}, ε_g = {state.eps_g:.6g}: {kind}"]
            lines += [f"    {state.description}"]
        lines += [f"and {len(self) - _MOST_SHOWN} more"] * (len(self) > _MOST_SHOWN)
        return wrapped(*lines, *words.floor_and_remedy(pair, self[0].eps_g))

    def plot(self, y: str = "free_energy", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw "free_energy" or "eps_g" of each minimum; or "R" or "Q" of the lowest, as a map."""
        if checks.choice("y", y, ("free_energy", "eps_g", "R", "Q")) in ("R", "Q"):
            return self[0].plot(y, ax=ax, **line_options)
        options = {"marker": "o", "linestyle": "none"} | display.spelled_out(line_options)
        ax = display.draw(
            ax, range(len(self)), self.to_dict()[y], "minimum, from the lowest", LABELS[y], options
        )
        ax.locator_params("x", integer=True, min_n_ticks=1)
        return ax


class PairTransitions(tuple[PairTransition, ...], _Listing):
    """The transitions of a pair's equilibrium: a tuple of `PairTransition`, ascending.

    Attributes
    ----------
    pair : TeacherStudent
    alpha_max : float
    effort : int
    """

    pair: Networks
    alpha_max: float
    effort: int

    @classmethod
    def _between(cls, solver: Equilibrium, phases: list[Phase], alpha_max: float) -> Self:
        found = cls(
            _transition(solver, *two) for two in itertools.pairwise(phases) if two[1].onset <= alpha_max
        )
        vars(found).update(pair=solver.pair, alpha_max=alpha_max, effort=solver.effort)
        return found

    def to_dict(self) -> dict[str, Any]:
        """Columns by name, with a row for each transition."""
        names = ("alpha_c", "continuous", "jump", "eps_g_before", "eps_g_after", "description")
        return {name: np.array([transition.to_dict()[name] for transition in self]) for name in names}

    def _layout(self) -> Layout:
        return {name: (("alpha_c",), values) for name, values in self.to_dict().items()}

    def __repr__(self) -> str:
        count = f"{len(self) or 'no'} transition{'s' * (len(self) > 1)}"
        lines = [str(self.pair), f"{count} up to α = {self.alpha_max:.6g}"]
        lines += [f"  first {transition.before.description}" for transition in self[:1]]
        return wrapped(*lines, *(line for transition in self for line in transition._lines()))

    def plot(self, y: str = "eps_g", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw the learning curve up to `alpha_max`; see `PairCurve.plot`."""
        return plot_range(self.pair, self.effort, np.linspace(0, self.alpha_max, 400), y, ax, line_options)


def _transition(solver: Equilibrium, old: Phase, new: Phase) -> PairTransition:
    pair = solver.pair
    (before,) = states(pair, solver.show(old.nodes[-1:], old.labels))
    after, later = states(pair, solver.show([new.nodes[0], new.developed], new.labels))
    jump = (
        0.0
        if new.continuous
        else float(max(np.abs(after.R - before.R).max(), np.abs(after.Q - before.Q).max()))
    )
    # A phase that starts from nothing, or nearly, shows its nature only further on.
    description = (after if jump > 0.1 else later).description
    if description == before.description:
        description = "; ".join([description, *words.regrouping(before.Q, before.R, later.Q, later.R)])
    return PairTransition(new.onset, new.continuous, jump, before, after, description, solver.effort)
