"""What a machine returns: its transition and its learning curves."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from statmech._committee.plots import LABELS, plot_curve
from statmech._core import checks
from statmech._core.display import table
from statmech._core.files import PathLike, csv_bytes, write_all
from statmech._core.result import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRANSITION_FIELDS = ("alpha_s", "alpha_c", "alpha_d", "jump", "continuous", "onset_slope")


class Machine(Protocol):
    """What a result may ask of the `SoftCommittee` that made it."""

    def transition(self, *, dps: int | None = None) -> Transition:
        """The specialization transition."""

    def learning_curve(self, alpha: ArrayLike, branch: str = "equilibrium") -> LearningCurve:
        """The states of a branch."""

    def _jump_fades(self) -> bool:
        """Whether K is finite, and the transition turns continuous as it grows."""


@dataclass(frozen=True, repr=False)
class Transition(Table):
    """The specialization transition of a machine.

    Attributes
    ----------
    alpha_s : float
        Where a specialized state first exists.
    alpha_c : float
        Where it becomes the equilibrium. With no transition (K = 1, or a linear g) all three α are inf.
    alpha_d : float
        Where the unspecialized state turns unstable; inf if it never does.
    jump : float
        Δ = R − S of the specialized state at `alpha_c`.
    continuous : bool
        Whether Δ grows from 0. This follows from the shape of α(Δ), so a jump of 1e-11 still is one.
    onset_slope : float
        dα/dΔ at Δ = 0. A negative one makes the transition first order. NaN with no transition.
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

    def to_dict(self) -> dict[str, Any]:
        """The numbers by name: a `pandas.Series`, or one row of a `DataFrame`."""
        return {name: getattr(self, name) for name in TRANSITION_FIELDS}

    def to_csv(self, path: PathLike) -> None:
        """Write one row, with every digit. If that fails, an existing file stays whole."""
        row = {
            name: self._text(x) if self._dps and name != "continuous" else x
            for name, x in self.to_dict().items()
        }
        write_all({path: csv_bytes(row)})

    def _text(self, x: Any) -> str:
        if self._dps and math.isfinite(x):
            import mpmath

            return str(mpmath.nstr(x, self._dps))
        return f"{float(x):.6g}"

    def __repr__(self) -> str:
        if self.alpha_c == math.inf:
            return f"{self.machine}: no transition (α_c = inf)"
        if self.continuous:
            return f"{self.machine}: continuous transition at α_c = {self._text(self.alpha_c)}"
        rows = [
            (f"α_s = {self._text(self.alpha_s)}", "a specialized state appears"),
            (
                f"α_c = {self._text(self.alpha_c)}",
                f"it takes over, and R − S jumps to {self._text(self.jump)}",
            ),
            (
                f"α_d = {self._text(self.alpha_d)}",
                f"the unspecialized state {'never turns' if self.alpha_d == math.inf else 'turns'} unstable",
            ),
        ]
        width = max(len(left) for left, _ in rows)
        lines = [f"{self.machine}: first-order transition (discontinuous)"]
        lines += [f"  {left:<{width}}  {right}" for left, right in rows]
        if self.jump < 0.1 and self.machine._jump_fades():
            lines.append("  The jump is weak, and vanishes as K grows.")
        return "\n".join(lines)

    def plot(self, y: str = "R", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw the learning curve close around the transition; see `LearningCurve.plot`."""
        low, middle, high = float(self.alpha_s), float(self.alpha_c), float(self.alpha_d)
        if middle == math.inf:
            raise ValueError(f"{self.machine} has no transition to plot; plot its learning_curve")
        margin = 0.2 * low if self.continuous else max(min(high, 2 * middle) - low, 1e-9 * low) / 2
        alpha = np.linspace(max(low - margin, 0), min(high, 2 * middle) + margin, 400)
        return self.machine.learning_curve(alpha).plot(y, ax=ax, **line_options)


@dataclass(frozen=True, repr=False, eq=False)
class LearningCurve(Table):
    """States against the size of the data set. Each array has the shape of `alpha`.

    Attributes
    ----------
    alpha : array
        βP/(KN).
    R, S, C : array
        The overlaps of a student's unit with its teacher's unit, with the teacher's other units, and
        with the student's other units. S and C are 0 for K = 1 and K = ∞.
    eps_g : array
        The generalization error.
    free_energy : array
        βf/K.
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

    def to_dict(self) -> dict[str, Any]:
        """The arrays by name, flattened: the columns of a `pandas.DataFrame`."""
        names = ("alpha", "R", "S", "C", "q", "eps_g", "free_energy", "stable", "phase")
        return {
            name: np.ravel(getattr(self, name)).copy() for name in names if getattr(self, name) is not None
        }

    def __repr__(self) -> str:
        return f"{self.machine}: the {self.branch} branch\n{table(self.to_dict())}"

    def plot(self, y: str = "eps_g", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw `y` against α, and return the axes.

        The equilibrium is solid, metastable states are dashed and unstable ones dotted. A thin vertical
        line marks α_c, and no line crosses a jump. The equilibrium branch comes with the metastable
        states that continue it.

        Parameters
        ----------
        y : {"eps_g", "R", "S", "C", "free_energy", "q"}
        ax : matplotlib.axes.Axes, optional
        **line_options
            Passed to `Axes.plot`, such as `color` and `label`.
        """
        checks.choice("y", y, [name for name in LABELS if getattr(self, name) is not None])
        return plot_curve(self.machine, self.branch, self.alpha, y, ax, line_options)
