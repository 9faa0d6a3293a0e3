"""What the Bayes-optimal learner returns: its transitions and its learning curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from statmech._activations.base import Activation
from statmech._committee.plots import Line, Picture, around, names, with_landmarks
from statmech._committee.results import aligned
from statmech._core.display import table
from statmech._core.result import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKS = ("load_s", "load_c", "load_d")


class Learner(Protocol):
    """The `BayesOptimal` that made a result."""

    # fmt: off
    @property
    def g(self) -> Activation: ...
    @property
    def label_noise(self) -> float: ...
    @property
    def label(self) -> str: ...
    @property
    def _equilibrium(self) -> Any: ...
    @property
    def _uninformed(self) -> Any: ...
    def _curve(self, states: Any, load: Any, branch: str) -> BayesCurve: ...
    def transitions(self) -> tuple[BayesTransition, ...]: ...
    def learning_curve(self, load: ArrayLike, branch: str = "equilibrium") -> BayesCurve: ...
    # fmt: on


@dataclass(frozen=True, repr=False)
class BayesTransition(Table):
    """A transition of the Bayes-optimal learner.

    Attributes
    ----------
    load_s, load_c, load_d : float
        The P/(KN) at which the new state appears, takes over, and at which the old one ends. The two
        coexist between `load_s` and `load_d`, which may be inf.
    jump : float
        The change of q at `load_c`.
    continuous : bool
    jump_from : float
        q just before `load_c`.
    learner : BayesOptimal
    """

    load_s: float
    load_c: float
    load_d: float
    jump: float
    continuous: bool
    jump_from: float
    learner: Learner

    @property
    def jump_to(self) -> float:
        """q just after `load_c`."""
        return self.jump_from + self.jump

    def to_dict(self) -> dict[str, Any]:
        """The numbers by name: a `pandas.Series`, or one row of a `DataFrame`."""
        return {name: getattr(self, name) for name in (*_MARKS, "jump", "continuous", "jump_from")}

    def __repr__(self) -> str:
        if self.continuous:
            what = "reaches 1" if self.jump_from else "leaves 0"
            return f"{self.learner}: continuous transition at P/KN = {self.load_c:.6g}, where q {what}"
        rows = [
            (f"load_s = {self.load_s:.6g}", "a better state appears"),
            (
                f"load_c = {self.load_c:.6g}",
                f"it takes over, and q jumps from {self.jump_from:.6g} to {self.jump_to:.6g}",
            ),
            (f"load_d = {self.load_d:.6g}", f"the old state {'never ' * (self.load_d == math.inf)}ends"),
        ]
        return "\n".join([f"{self.learner}: first-order transition (discontinuous)", *aligned(rows)])

    def plot(self, y: str | Sequence[str] = "q", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw the learning curve close around all transitions of the learner; see `BayesCurve.plot`."""
        load = around([(t.load_s, t.load_c, t.load_d) for t in self.learner.transitions()])
        options: dict[str, Any] = {"marks": _MARKS} | line_options
        return self.learner.learning_curve(load).plot(y, ax=ax, **options)


@dataclass(frozen=True, repr=False, eq=False)
class BayesCurve(Table):
    """The Bayes-optimal learner against the size of the data set. Each array has the shape of `load`.

    Attributes
    ----------
    load : array
        P/(KN), the examples per weight.
    q : array
        The overlap of a sample of the posterior with the teacher, and of two samples with each other.
    eps_g : array
        The generalization error of the posterior's mean, against the teacher's output without noise.
    learner : BayesOptimal
    branch : str
    """

    load: Any
    q: Any
    eps_g: Any
    learner: Learner
    branch: str

    def to_dict(self) -> dict[str, Any]:
        """The arrays by name, flattened: the columns of a `pandas.DataFrame`."""
        return {name: np.ravel(getattr(self, name)).copy() for name in ("load", "q", "eps_g")}

    def __repr__(self) -> str:
        return f"{self.learner}: the {self.branch} branch\n{table(self.to_dict())}"

    def plot(
        self,
        y: str | Sequence[str] = "eps_g",
        *,
        ax: Axes | None = None,
        marks: str | Sequence[str] = "load_c",
        **line_options: Any,
    ) -> Axes:
        """Draw `y` against P/(KN), and return the axes. The equilibrium is solid, and other states dashed.

        Parameters
        ----------
        y : {"eps_g", "q"}, or a list of them
        ax : matplotlib.axes.Axes, optional
        marks : str, or a list of them
            Which of "load_s", "load_c" and "load_d" get a thin vertical line at each transition.
        **line_options
            Passed to `Axes.plot`, such as `color` and `label`.
        """
        ys, marks = names("y", y, ("eps_g", "q")), names("marks", marks, _MARKS, may_be_empty=True)
        found, label = self.learner.transitions(), self.learner.label
        picture = Picture(
            self._lines(found),
            [(t.load_s, t.load_c, t.load_d) for t in found],
            label if self.branch == "equilibrium" else f"{label}, {self.branch}",
            "load",
        )
        return picture.draw(ys, [name.replace("load", "alpha") for name in marks], ax, line_options)

    def _lines(self, found: Sequence[BayesTransition]) -> list[Line]:
        learner, landmarks = self.learner, [(t.load_s, t.load_d, t.load_c, t.continuous) for t in found]
        if self.branch == "equilibrium":
            load, before_jump = with_landmarks(self.load, landmarks)
            lines = [Line("-", load, learner.learning_curve(load), breaks=np.isin(load, before_jump))]
            parts = [part for change in learner._equilibrium.changes for part in change.metastable(load)]
            return lines + [Line("--", span, learner._curve(part, span, self.branch)) for part, span in parts]
        ends = [(math.nan, math.nan, end.alpha_c, end.continuous) for end in learner._uninformed.changes]
        load, _ = with_landmarks(self.load, landmarks + ends)
        curve, breaks = (
            learner.learning_curve(load, self.branch),
            np.isin(load, with_landmarks(load, ends)[1]),
        )
        best = np.abs(curve.q - learner.learning_curve(load).q) < 1e-9
        return [Line("-", load, curve, best, breaks), Line("--", load, curve, ~best, breaks)]
