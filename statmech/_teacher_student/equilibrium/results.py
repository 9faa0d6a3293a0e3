"""What a pair returns of its equilibrium: states, curves and transitions."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from statmech._core import checks, display
from statmech._core.checks import Array
from statmech._core.result import Layout, Result
from statmech._teacher_student.equilibrium import words
from statmech._teacher_student.equilibrium.phases import States, equilibrium
from statmech._teacher_student.equilibrium.plots import plot_curve, plot_map
from statmech._teacher_student.networks import Networks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNITS = {"alpha": (), "eps_g": (), "free_energy": (), "Q": ("i", "k"), "R": ("i", "m")}
"""The fields of a state, with their axes over units."""


def wrapped(*lines: str) -> str:
    """Lines of a print, folded so that a long one hangs under its own start."""
    folded = (textwrap.fill(x, 110, subsequent_indent=" " * (len(x) - len(x.lstrip()) + 4)) for x in lines)
    return "\n".join(folded)


@dataclass(frozen=True, eq=False, repr=False)
class _States(Result):
    alpha: Any
    eps_g: Any
    free_energy: Any
    Q: Array
    R: Array
    pair: Networks

    @property
    def floor(self) -> float:
        """The part of `eps_g` that comes from unequal means, and that no data lower."""
        return self.pair.floor

    def to_dict(self) -> dict[str, Any]:
        """The numbers by name."""
        return {name: getattr(self, name) for name in UNITS}

    def _flat(self) -> States:
        count, leading = np.size(self.alpha), np.ndim(self.alpha)
        return States(*(np.reshape(x, (count, *np.shape(x)[leading:])) for x in self.to_dict().values()))

    def _layout(self) -> Layout:
        return {name: (("alpha", *UNITS[name]), values) for name, values in self._flat()._asdict().items()}


@dataclass(frozen=True, eq=False, repr=False)
class PairState(_States):
    r"""A minimum of a pair's free energy.

    Attributes
    ----------
    alpha, eps_g, free_energy : float
        $\beta P/(KN)$, the generalization error, and $\beta f/K$.
    Q, R : array, shapes (K, K) and (K, M)
        The overlaps of the student's vectors with each other and with the teacher's.
    pair : TeacherStudent
    """

    @property
    def description(self) -> str:
        """Who learned what, in words. Units count from 1."""
        return words.who_learned_what(self.pair, self.Q, self.R)

    def __repr__(self) -> str:
        numbers = f"α = {self.alpha:.6g}: ε_g = {self.eps_g:.6g}, βf/K = {self.free_energy:.10g}"
        floor = words.floor_and_remedy(self.pair, self.eps_g)
        return wrapped(str(self.pair), numbers, self.description, *floor)

    def plot(self, y: str = "R", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw the matrix `y`, "R" or "Q", as a map, and return the axes. Options go to `Axes.imshow`."""
        return plot_map(getattr(self, checks.choice("y", y, ("R", "Q"))), y, self.alpha, ax, line_options)


def states(pair: Networks, found: States) -> list[PairState]:
    """One result for each of the states."""
    rows = zip(*found, strict=True)
    return [PairState(float(alpha), float(eps), float(f), Q, R, pair) for alpha, eps, f, Q, R in rows]


@dataclass(frozen=True, eq=False, repr=False)
class PairTransition(Result):
    """A transition of a pair's equilibrium.

    Attributes
    ----------
    alpha_c : float
    continuous : bool
        Whether the overlaps pass through it without a jump.
    jump : float
        The largest change in an overlap; 0 if the transition is continuous.
    before, after : PairState
        The two phases at `alpha_c`.
    description : str
        The new phase in words.
    effort : int
        Of the search that found it.
    """

    alpha_c: float
    continuous: bool
    jump: float
    before: PairState
    after: PairState
    description: str
    effort: int

    def to_dict(self) -> dict[str, Any]:
        """The numbers and the description by name: one row of a table."""
        first = {"alpha_c": self.alpha_c, "continuous": self.continuous, "jump": self.jump}
        errors = {"eps_g_before": self.before.eps_g, "eps_g_after": self.after.eps_g}
        return first | errors | {"description": self.description}

    def _lines(self) -> list[str]:
        kind = f"continuous, at ε_g = {self.after.eps_g:.6g}"
        if not self.continuous:
            drop = f"ε_g from {self.before.eps_g:.6g} to {self.after.eps_g:.6g}"
            kind = f"first order, an overlap jumps by {self.jump:.3g} and {drop}"
        return [f"α_c = {self.alpha_c:.8g}: {kind}", f"  then {self.description}"]

    def __repr__(self) -> str:
        heading, after = self._lines()
        return wrapped(str(self.before.pair), heading, f"  first {self.before.description}", after)

    def plot(self, y: str = "eps_g", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw the learning curve around the transition; see `PairCurve.plot`."""
        reach = 0.2 if self.continuous else min(0.3, 4 * self.jump**2)  # a weak jump has a narrow loop
        alpha = self.alpha_c * np.linspace(1 - reach, 1 + reach, 200)
        ax = plot_range(self.before.pair, self.effort, alpha, y, ax, line_options)
        if ax.get_xscale() == "linear":
            ax.locator_params("x", nbins=5)  # its ticks can have many digits
        return ax


def plot_range(
    pair: Networks, effort: int, alpha: Array, y: str, ax: Axes | None, line_options: dict[str, Any]
) -> Axes:
    """Work out the equilibrium at ascending α, and draw it."""
    solver = equilibrium(pair, effort)
    curve = solver.curve(solver.phases(alpha[-1], True), alpha, True)
    return plot_curve(pair, effort, curve, y, ax, line_options)


@dataclass(frozen=True, eq=False, repr=False)
class PairCurve(_States):
    r"""A pair's equilibrium against the size of the data set. Its units keep their labels along it.

    Attributes
    ----------
    alpha, eps_g, free_energy : array
        $\beta P/(KN)$ as it was given, the generalization error, and $\beta f/K$.
    Q, R : array, shapes (*alpha.shape, K, K) and (*alpha.shape, K, M)
    pair : TeacherStudent
    transitions : tuple of PairTransition
        All up to the largest α.
    effort : int
        Of the search that found it.
    """

    transitions: tuple[PairTransition, ...]
    effort: int

    def at(self, alpha: float) -> PairState:
        """The state of the curve that is nearest to `alpha`."""
        flat = self._flat()
        if not flat.alpha.size:
            raise ValueError("the curve must have at least one alpha to have a nearest state")
        nearest = np.abs(flat.alpha - checks.scalar("alpha", alpha)).argmin()
        return states(self.pair, States(*(values[[nearest]] for values in flat)))[0]

    def __repr__(self) -> str:
        flat = self._flat()
        table = display.table({name: getattr(flat, name) for name in ("alpha", "eps_g", "free_energy")})
        if not flat.alpha.size:
            return f"{self.pair}\n{table}"
        last = self.at(flat.alpha.max())
        lines = [line for t in self.transitions if t.alpha_c > flat.alpha.min() for line in t._lines()]
        lines += [f"At α = {last.alpha:.6g}, {last.description}."]
        return f"{self.pair}\n{table}\n{wrapped(*lines, *words.floor_and_remedy(self.pair, last.eps_g))}"

    def plot(self, y: str = "eps_g", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw `y` against α, and return the axes. For R at one α as a map, use ``curve.at(alpha).plot()``.

        A vertical line marks each transition. In the error and the free energy, dashed lines continue both
        phases of a jump for as long as they are metastable.

        Parameters
        ----------
        y : {"eps_g", "free_energy", "overlaps", "R", "Q"}
            "overlaps" is all of R and Q.
        ax : matplotlib.axes.Axes, optional
        **line_options
            Passed to `Axes.plot`, such as `color` and `label`.
        """
        return plot_curve(self.pair, self.effort, self._flat(), y, ax, line_options)
