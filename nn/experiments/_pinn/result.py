"""The result of `solve_pde`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from statmech._core import checks, display
from statmech._core.checks import Array
from statmech._core.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ENDINGS = {
    "finished": "",
    "stalled": ", which found no lower loss",
    "diverged": ", then NaN or infinity: this is the last finite model",
}


@dataclass(frozen=True, eq=False, repr=False)
class PDESolution(Result):
    """How a physics-informed network trained, and what it found.

    Attributes
    ----------
    problem : str
        The equation.
    loss : float
        The trained model's loss on its own training points.
    error : float
        ‖u − reference‖ / ‖reference‖ over the grid; NaN without a reference, or if that is zero.
    status : {"finished", "stalled", "diverged"}
        Whether all steps were taken, L-BFGS found no lower loss, or a step was not finite.
    parts : dict of str to float
        The "residual", "initial" and "boundary" terms of `loss`.
    history : ndarray
        The loss at the start and after each step.
    adam_steps : int
        How many of those steps were Adam's.
    x, t : ndarray
        An even grid of 256 places and 101 times.
    u, reference : ndarray
        The model and the true solution (or None) on it, of shape (x, t).

    Examples
    --------
    >>> import nn as snn
    >>> from nn import experiments as ex
    >>> result = ex.solve_pde(ex.Burgers(), snn.mlp([2, 8, 1]), points=100, adam_steps=3, lbfgs_steps=2)
    >>> result.status, result.history.shape, result.u.shape
    ('finished', (6,), (256, 101))
    """

    problem: str
    loss: float
    error: float
    status: str
    parts: dict[str, float]
    history: Array
    adam_steps: int
    x: Array
    t: Array
    u: Array
    reference: Array | None

    def plot(
        self, y: str = "solution", *, t: ArrayLike | None = None, ax: Axes | None = None, **line_options: Any
    ) -> Axes:
        """Plot the "solution", the "error" or the "history", and return the axes.

        The solution is drawn against x over its dotted reference, at the grid's times nearest to `t` (by
        default the middle and the end). The error is the root mean square over x, against time. The history
        is the loss by step, with a dot where L-BFGS takes over.
        """
        checks.choice("y", y, ("solution", "error", "history"))
        if t is not None and y != "solution":
            raise ValueError(f"t must be None unless y is 'solution', got y={y!r}")
        if y == "history":
            ax = display.axes(ax, "step", "loss")
            ax.semilogy(self.history, **{"marker": "o", "markevery": [self.adam_steps], **line_options})
        elif y == "error":
            by_time = np.sqrt(np.mean(self._field("error") ** 2, axis=0))
            ax = display.axes(ax, "t", "root mean square error")
            ax.semilogy(self.t, by_time, **line_options)
        else:
            ax = self._profiles(self.t[[len(self.t) // 2, -1]] if t is None else t, ax, line_options)
        if ax.get_legend_handles_labels()[1]:
            ax.legend()
        return ax

    def plot_map(self, y: str = "solution", *, ax: Axes | None = None, **mesh_options: Any) -> Axes:
        """Colour the (t, x) plane by the "solution", the "reference" or the "error", and return the axes."""
        values = self._field(checks.choice("y", y, ("solution", "reference", "error")))
        ax = display.axes(ax, "t", "x")
        limit = np.abs(values).max()
        defaults = {} if "norm" in mesh_options else {"vmin": -limit, "vmax": limit}
        mesh = ax.pcolormesh(self.t, self.x, values, **{"cmap": "RdBu_r", **defaults, **mesh_options})
        ax.figure.colorbar(mesh, ax=ax, label={"solution": "u", "error": "u − reference"}.get(y, y))
        return ax

    def __repr__(self) -> str:
        lbfgs_steps = len(self.history) - 1 - self.adam_steps
        title = f"{self.problem}: {self.adam_steps} steps of Adam, {lbfgs_steps} of L-BFGS"
        error = "no reference" if self.reference is None else self.error
        columns = {"relative L2 error": error, "loss": self.loss, **self.parts}
        return f"{title}{_ENDINGS[self.status]}\n{display.table(columns, digits=3)}"

    def _field(self, name: str) -> Array:
        if name == "solution":
            return self.u
        if self.reference is None:
            raise ValueError(f"y can be {name!r} only if the PDE was given a solution")
        return self.reference if name == "reference" else self.u - self.reference

    def _profiles(self, t: ArrayLike, ax: Axes | None, line_options: dict[str, Any]) -> Axes:
        times = checks.array("t", t, checks.between(self.t[0], self.t[-1])).reshape(-1, 1)
        ax = display.axes(ax, "x", "u")
        prefix = f"{line_options.pop('label')}, " if "label" in line_options else ""
        for k in np.abs(times - self.t).argmin(1):
            ax.plot(self.x, self.u[:, k], label=f"{prefix}t = {self.t[k]:.3g}", **line_options)
            if self.reference is not None:
                label = None if "reference" in ax.get_legend_handles_labels()[1] else "reference"
                ax.plot(self.x, self.reference[:, k], ":", color="black", linewidth=1, zorder=3, label=label)
        return ax
