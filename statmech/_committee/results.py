"""What a machine returns: its transitions and its learning curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from statmech._activations.base import Activation
from statmech._committee.caution import BROKEN_SYMMETRY, annealed_caution, annealed_depth
from statmech._committee.curve_lines import curve_lines
from statmech._committee.plots import LABELS, MARKS, Picture, around, names
from statmech._core import checks
from statmech._core.display import table
from statmech._core.result import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRANSITION_FIELDS = ("alpha_s", "alpha_c", "alpha_d", "jump", "continuous", "onset_slope")


class Machine(Protocol):
    """The `SoftCommittee` that made a result."""

    # fmt: off
    @property
    def g(self) -> Activation: ...
    @property
    def K(self) -> float: ...
    @property
    def beta(self) -> float: ...
    @property
    def approximation(self) -> str | None: ...
    @property
    def label_noise(self) -> float: ...
    @property
    def label(self) -> str: ...
    @property
    def _report(self) -> Any: ...
    def transition(self, *, dps: int | None = None) -> Transition: ...
    def transitions(self) -> tuple[Transition, ...]: ...
    def learning_curve(self, alpha: ArrayLike, branch: str = "equilibrium") -> LearningCurve: ...
    # fmt: on


def aligned(rows: Sequence[tuple[str, str]]) -> list[str]:
    """Indented lines of a number and its meaning."""
    width = max(len(left) for left, _ in rows)
    return [f"  {left:<{width}}  {right}" for left, right in rows]


@dataclass(frozen=True, repr=False)
class Transition(Table):
    r"""A transition of a machine's equilibrium.

    Attributes
    ----------
    alpha_s : float
        Where the new state appears. For the specialization transition, where any specialized state does.
    alpha_c : float
        Where it becomes the equilibrium. With no specialization (K = 1, or a linear g) all three α are inf.
    alpha_d : float
        Where the old state ends or turns unstable; inf if it never does.
    jump : float
        The change of $\Delta = R - S$ at `alpha_c`. It is negative where specialization is lost.
    continuous : bool
        Whether there is no jump. This follows from the shape of $\alpha(\Delta)$, so a jump of 1e-11 counts.
    onset_slope : float
        $d\alpha/d\Delta$ at Δ = 0. A negative one makes the transition first order. NaN for any transition
        but the specialization.
    jump_from : float
        Δ just before `alpha_c`.
    order_parameter : {"Delta", "R"}
        What `jump` refers to. It is R only for a single unit, and between two states with R = S.
    machine : SoftCommittee
    """

    alpha_s: Any
    alpha_c: Any
    alpha_d: Any
    jump: Any
    continuous: bool
    onset_slope: Any
    machine: Machine
    _dps: int | None = field(default=None, compare=False)
    jump_from: float = 0.0
    order_parameter: str = "Delta"

    @property
    def jump_to(self) -> Any:
        """Δ just after `alpha_c`."""
        return self.jump_from + self.jump if self.jump_from else self.jump

    @property
    def coexistence(self) -> tuple[Any, Any]:
        """The range of α in which both of its states are local minima."""
        if self.continuous:
            return self.alpha_c, self.alpha_c
        appears = self.machine._report.appears(float(self.alpha_c))
        return appears if appears > self.alpha_s * (1 + 1e-9) else self.alpha_s, self.alpha_d

    @property
    def several(self) -> bool:
        """Whether the machine has further transitions, which its `transitions()` lists."""
        return bool(self._others())

    @property
    def caution(self) -> str:
        """Why the approximation is unreliable at this transition, or "" if no reason is known."""
        return str(self.machine._report.caution_at([float(self.alpha_c)]))

    def _others(self) -> list[float]:
        found = [other.alpha_c for other in self.machine._report.transitions]
        return [alpha for alpha in found if abs(alpha / float(self.alpha_c) - 1) > 1e-9]

    def to_dict(self) -> dict[str, Any]:
        """The numbers by name: a `pandas.Series`, or one row of a `DataFrame`."""
        return {name: getattr(self, name) for name in (*TRANSITION_FIELDS, "several")}

    def _table(self) -> dict[str, Any]:
        """With every digit that `dps` asked for."""
        return {
            name: self._text(x) if self._dps and not isinstance(x, bool) else x
            for name, x in self.to_dict().items()
        }

    def _text(self, x: Any) -> str:
        if self._dps and math.isfinite(x):
            import mpmath

            return str(mpmath.nstr(x, self._dps))
        return f"{float(x):.6g}"

    def __repr__(self) -> str:
        others = self._others()
        if self.alpha_c == math.inf:
            lines = [f"{self.machine}: no {'specialization' if others else 'transition'} (α_c = inf)"]
        elif self.continuous:
            lines = [f"{self.machine}: continuous transition at α_c = {self._text(self.alpha_c)}"]
        else:
            lines = [f"{self.machine}: first-order transition (discontinuous)", *self._jump_lines()]
        if others:
            more = "is one more transition" if len(others) == 1 else f"are {len(others)} more transitions"
            lines.append(
                f"  There {more}, at α = {', '.join(f'{x:.6g}' for x in others)}: see transitions()."
            )
        if caution := self.caution:
            lines.append(f"  Caution: {caution}.")
        return "\n".join(lines)

    def _jump_lines(self) -> list[str]:
        specializes, overlap = (
            not math.isnan(self.onset_slope),
            self.order_parameter.replace("Delta", "R − S"),
        )
        new, old = ("a specialized", "the unspecialized") if specializes else ("a new", "the old")
        start = "" if specializes else f"from {self.jump_from:.6g} "
        ending = "never turns unstable" if self.alpha_d == math.inf else "turns unstable"
        rows = [
            (f"α_s = {self._text(self.alpha_s)}", f"{new} state appears"),
            (
                f"α_c = {self._text(self.alpha_c)}",
                f"it takes over, and {overlap} jumps {start}to {self._text(self.jump_to)}",
            ),
            (f"α_d = {self._text(self.alpha_d)}", f"{old} state {ending}"),
        ]
        fades = specializes and self.jump < 0.1 and self.machine._report.jump_fades()
        return aligned(rows) + ["  The jump is weak, and vanishes as K grows."] * fades

    def plot(self, y: str | Sequence[str] = "R", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        r"""Draw the learning curve close around all transitions of the machine; see `LearningCurve.plot`.

        $\alpha_s$ and $\alpha_d$ are marked too, unless `marks` says otherwise.
        """
        found = [(t.alpha_s, t.alpha_c, t.alpha_d) for t in self.machine._report.transitions]
        if not found:
            raise ValueError(f"{self.machine} has no transition to plot; plot its learning_curve")
        curve: LearningCurve = self.machine._report.curve(around(found))
        options: dict[str, Any] = {"marks": MARKS} | line_options
        return curve.plot(y, ax=ax, **options)


@dataclass(frozen=True, repr=False, eq=False)
class LearningCurve(Table):
    r"""States against the size of the data set. Each array has the shape of `alpha`.

    Attributes
    ----------
    alpha : array
        $\beta P/(KN)$.
    R, S, C : array
        The overlaps of a student's unit with its teacher's unit, with the teacher's other units, and
        with the student's other units. S and C are 0 for K = 1 and K = ∞.
    eps_g : array
        The generalization error, against the teacher's output without noise.
    free_energy : array
        $\beta f/K$.
    stable : bool array
        Whether the state is a local minimum within the ansatz. See also `SoftCommittee.unstable_modes`.
    phase : str array
        "unspecialized", "specialized" or "antispecialized". Where the branch has no state it is
        "none", and the numbers are NaN.
    q : array or None
        The overlap of two replicas, under that approximation.
    machine : SoftCommittee
    branch : str
    """

    alpha: Any
    R: Any
    S: Any
    C: Any
    eps_g: Any
    free_energy: Any
    stable: Any
    phase: Any
    q: Any
    machine: Machine
    branch: str

    @cached_property
    def Delta(self) -> Any:
        """$R - S$, the specialization."""
        return _frozen(self.R - self.S)

    @cached_property
    def training_error(self) -> Any:
        """Half the mean squared difference between the student's outputs and the labels it was trained on."""
        return _frozen(self.machine._report.training_error(self))

    @cached_property
    def load(self) -> Any:
        r"""$P/(KN) = \alpha/\beta$, the examples per weight. None at β = 0, where it is infinite."""
        return _frozen(self.alpha / self.machine.beta) if self.machine.beta else None

    @cached_property
    def replica_stable(self) -> Any:
        """Whether replica symmetry is locally stable. None unless that is the approximation."""
        return None if self.q is None else _frozen(self.machine._report.replica_stable(self))

    @property
    def caution(self) -> str:
        """Why the approximation is unreliable for some of these states, or "" if no reason is known."""
        machine = self.machine
        if self.q is not None:
            return BROKEN_SYMMETRY if np.any(~self.replica_stable & np.isfinite(self.R)) else ""
        if not machine.beta:
            return ""
        return annealed_caution(
            annealed_depth(machine.beta, self.eps_g, machine.label_noise) * (self.alpha > 0)
        )

    def to_dict(self) -> dict[str, Any]:
        """The arrays by name, flattened: the columns of a `pandas.DataFrame`."""
        return self._columns("Delta", "training_error", "load", "replica_stable")

    def _columns(self, *more: str) -> dict[str, Any]:
        chosen = ("alpha", "R", "S", "C", "q", "eps_g", "free_energy", "stable", "phase", *more)
        return {
            name: np.ravel(getattr(self, name)).copy() for name in chosen if getattr(self, name) is not None
        }

    def __repr__(self) -> str:
        columns = self._columns("training_error") if self.machine.label_noise else self._columns()
        caution = f"\nCaution: {text}." if (text := self.caution) else ""
        return f"{self.machine}: the {self.branch} branch\n{table(columns)}{caution}"

    def plot(
        self,
        y: str | Sequence[str] = "eps_g",
        *,
        ax: Axes | None = None,
        x: str = "alpha",
        marks: str | Sequence[str] = "alpha_c",
        **line_options: Any,
    ) -> Axes:
        """Draw `y` against the size of the data set, and return the axes.

        The equilibrium is solid, metastable states are dashed and unstable ones dotted, and no line crosses
        a jump. The equilibrium branch comes with the metastable states of all its transitions. Where an
        error falls far before the first transition, a linear axis leaves out the start of that fall.

        Parameters
        ----------
        y : str, or a list of them
            "eps_g", "training_error", "R", "S", "C", "Delta", "q" or "free_energy".
        ax : matplotlib.axes.Axes, optional
        x : {"alpha", "load"}
            "load" is P/(KN), the axis of `BayesOptimal`. It needs β > 0.
        marks : str, or a list of them
            Which of "alpha_s", "alpha_c" and "alpha_d" get a thin vertical line at each transition.
        **line_options
            Passed to `Axes.plot`, such as `color` and `label`.
        """
        ys = names("y", y, [name for name in LABELS if name != "q" or self.q is not None])
        marks = names("marks", marks, MARKS, may_be_empty=True)
        if checks.choice("x", x, ("alpha", "load")) == "load" and not self.machine.beta:
            raise ValueError("x='load' needs beta > 0: at high temperature P/(KN) is infinite")
        report, label = self.machine._report, self.machine.label
        found = [(*t.coexistence, t.alpha_c, t.continuous) for t in report.transitions]
        picture = Picture(
            curve_lines(report, self.branch, self.alpha, found),
            [(low, alpha_c, high) for low, high, alpha_c, _ in found],
            label if self.branch == "equilibrium" else f"{label}, {self.branch}",
            x,
            self.machine.beta if x == "load" else 1.0,
        )
        return picture.draw(ys, marks, ax, line_options)


def _frozen(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        values.flags.writeable = False
    return values
