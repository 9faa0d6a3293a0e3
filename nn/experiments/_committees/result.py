"""The result of `simulate`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from statmech import SoftCommittee
from statmech._committee.plots import ALPHA_LABEL, LABELS
from statmech._core import checks, display
from statmech._core.checks import Array
from statmech._core.result import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEASURED = ("R", "S", "C", "eps_g", "eps_t")
_LABELS = LABELS | {"eps_t": r"training error $\epsilon_t$"}


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Table):
    """Averages over students sampled from exp(−βE). Each array has the shape of `alpha`.

    Attributes
    ----------
    alpha : array
        The size of the data set, as it was asked for.
    P : int array
        The number of examples: αKN/β, rounded.
    R, S, C : array
        The mean overlap of a student's unit with its teacher's unit, with the teacher's other units, and
        with the student's other units. S and C are 0 for K = 1. **R > S does not show specialization**:
        each sample's units are paired with the teacher's so that R is largest. See `matching_bias`.
    eps_g, eps_t : array
        The generalization error, exact for each sample, and the training error E/P (0 without examples).
        Neither depends on the pairing.
    R_err, S_err, C_err, eps_g_err, eps_t_err : array
        Standard errors. They allow for autocorrelation, and with `repeats` > 1 for the spread between
        data sets.
    drifting : bool array
        Whether a chain had not settled, which makes its error bars too small.
    acceptance : array
        The fraction of trajectories accepted after the burn-in.
    matching_bias : float
        The R − S that pairing alone gives to random students of this K and N. On the plateau the bias
        is larger, the nearer the transition. It falls as 1/√N, which specialization does not.
    history : dict of str to array
        Every sample of "R", "S", "C", "eps_g" and "eps_t", of shape (*alpha.shape, repeats, time).
        The first `burn_in` are not in the averages.
    machine : statmech.SoftCommittee
    N, beta, start, repeats, burn_in
        As in `simulate`.

    Examples
    --------
    >>> import statmech as sm
    >>> from nn import experiments as ex
    >>> machine = sm.SoftCommittee(sm.GELU(), K=2)
    >>> run = ex.simulate(machine, [1, 2], N=10)
    >>> run.P, run.history["R"].shape
    (array([ 80, 160]), (2, 1, 750))
    >>> ax = run.plot(ax=machine.learning_curve([0.5, 1, 2, 3]).plot())
    """

    alpha: Any
    P: Any
    R: Any
    R_err: Any
    S: Any
    S_err: Any
    C: Any
    C_err: Any
    eps_g: Any
    eps_g_err: Any
    eps_t: Any
    eps_t_err: Any
    drifting: Any
    acceptance: Any
    matching_bias: float
    history: Mapping[str, Array]
    machine: SoftCommittee
    N: int
    beta: float
    start: str
    repeats: int
    burn_in: int

    def to_dict(self) -> dict[str, Any]:
        """The arrays over `alpha` by name, flattened: the columns of a `pandas.DataFrame`."""
        measured = (name + suffix for name in MEASURED for suffix in ("", "_err"))
        names = ("alpha", "P", *measured, "drifting", "acceptance")
        return {name: np.ravel(getattr(self, name)).copy() for name in names}

    def __repr__(self) -> str:
        data = self.to_dict()
        columns = {"alpha": data["alpha"], "P": data["P"]}
        for name in ("R", "S", "C", "eps_g"):
            columns[name] = list(map(_with_error, data[name], data[f"{name}_err"]))
        if data["drifting"].any():
            columns["drifting"] = np.where(data["drifting"], "yes", "no")
        sets = f"{self.repeats} data sets" if self.repeats > 1 else "one data set"
        lines = [
            f"{self.machine.g}, K = {self.machine.K}, {self._setting()}, {sets}",
            display.table(columns),
        ]
        if self.machine.K > 1:
            lines.append(
                f"Matching units to the teacher's alone gives R − S ≈ {self.matching_bias:.2f}, and more as "
                "the transition nears.\nIt is specialization only if it does not fall as 1/√N."
            )
        return "\n".join(lines)

    def plot(self, y: str = "eps_g", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Draw `y` against α as points with error bars, and return the axes.

        Pass the axes of `LearningCurve.plot` to put them on the theory's curve. Points whose chain was
        still drifting are hollow. For R and S, the legend's title states the matching bias.

        Parameters
        ----------
        y : {"eps_g", "R", "S", "C", "eps_t"}
        ax : matplotlib.axes.Axes, optional
        **line_options
            Passed to `Axes.errorbar`, such as `color`, `marker` and `label`.
        """
        checks.choice("y", y, MEASURED)
        data = self.to_dict()
        order = np.argsort(data["alpha"])
        alpha, values, errors, hollow = (data[name][order] for name in ("alpha", y, f"{y}_err", "drifting"))
        ax = display.axes(ax, ALPHA_LABEL, _LABELS[y])
        options = {
            "marker": "o",
            "markersize": 5,
            "linestyle": "none",
            "capsize": 2,
            "label": self._setting(),
        }
        options |= display.spelled_out(line_options)
        points = ax.errorbar(alpha, values, errors, **options).lines[0]  # type: ignore[arg-type]
        if hollow.any():
            ax.plot(
                alpha[hollow],
                values[hollow],
                linestyle="none",
                color=points.get_color(),
                markerfacecolor="white",
                zorder=points.get_zorder() + 0.1,
                marker=points.get_marker(),
                markersize=points.get_markersize(),
            )
        if ax.get_legend_handles_labels()[0]:
            earlier = ax.get_legend()
            title = earlier.get_title().get_text() if earlier else None
            if y in ("R", "S") and self.machine.K > 1:
                title = f"matching alone, N = {self.N}:\n$R - S$ ≳ {self.matching_bias:.2f}"
            ax.legend(title=title)
        return ax

    def _setting(self) -> str:
        return f"N = {self.N}, β = {self.beta:g}, {self.start} start"


def _with_error(value: float, error: float) -> str:
    """Both to the error's second digit."""
    if not error:
        return f"{value:.6g}"
    decimals = max(1 - int(np.floor(np.log10(error))), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
