"""Drawing a learning curve: which line style each state gets, and where lines break."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from statmech._core.checks import Array
from statmech._core.display import axes, spelled_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALPHA_LABEL = r"size of the data set $\alpha$"
LABELS = {
    "eps_g": r"generalization error $\epsilon_g$",
    "R": "overlap $R$",
    "S": "overlap $S$",
    "C": "overlap $C$",
    "free_energy": r"free energy $\beta f/K$",
    "q": "replica overlap $q$",
}
_MARK = r"$\alpha_c$"
_LEAP = 0.02  # a change in the overlaps that is a jump, if it survives bisection


class CurveSource(Protocol):
    """What a plot asks of a machine, to place the jumps and add the metastable states."""

    def transition(self) -> Any:
        """A record with `alpha_s`, `alpha_c`, `alpha_d` and `continuous`."""

    def learning_curve(self, alpha: Array, branch: str = "equilibrium") -> Any:
        """A record with `phase`, `stable` and the arrays that `LABELS` names."""


def plot_curve(
    machine: CurveSource, branch: str, alpha: Array, y: str, ax: Axes | None, line_options: dict[str, Any]
) -> Axes:
    """See `LearningCurve.plot`."""
    alpha = np.unique(alpha)
    if not alpha.size:
        raise ValueError("the curve must have at least one alpha to be plotted")
    transition = machine.transition()
    alpha_c, before = transition.alpha_c, np.nextafter(transition.alpha_c, 0)
    marks = np.array([transition.alpha_s, before, alpha_c, transition.alpha_d * (1 - 1e-12)])
    alpha = np.union1d(alpha, marks[(marks > alpha[0]) & (marks < alpha[-1])])

    lines = _lines(
        machine, branch, alpha, y, [] if transition.continuous or branch != "equilibrium" else [before]
    )
    if branch == "equilibrium" and not transition.continuous:
        for other, part in (("unspecialized", alpha >= before), ("specialized", alpha <= alpha_c)):
            lines += [line for line in _lines(machine, other, alpha[part], y, []) if line[0] == "--"]

    ax = axes(ax, ALPHA_LABEL, LABELS[y])
    options: dict[str, Any] = {"label": str(machine) if branch == "equilibrium" else f"{machine}, {branch}"}
    options |= {"marker": "o"} if alpha.size == 1 else {}
    options |= spelled_out(line_options)
    for style, x, values in lines:
        own: dict[str, Any] = (
            {"linestyle": style} | options if style == "-" else options | {"linestyle": style}
        )
        (line,) = ax.plot(x, values, **own)
        options |= {"color": line.get_color(), "label": "_nolegend_"}
    if alpha[0] <= alpha_c <= alpha[-1]:
        ax.axvline(alpha_c, color=options.get("color", "gray"), linewidth=0.6, alpha=0.6, label="_alpha_c")
        if _MARK not in [text.get_text() for text in ax.texts]:  # once, or those of close curves overprint
            place = ax.get_xaxis_transform()
            ax.annotate(_MARK, (alpha_c, 1), (3, -3), xycoords=place, textcoords="offset points", va="top")
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def _lines(
    machine: CurveSource, branch: str, alpha: Array, y: str, known: list[float]
) -> list[tuple[str, Array, Array]]:
    """A branch's style, α and y for each style that it needs. NaN breaks a line after each jump."""
    if not alpha.size:
        return []
    before_jump, after_jump = _jumps(machine, branch, alpha)
    alpha = np.union1d(alpha, [*before_jump, *after_jump])
    curve = machine.learning_curve(alpha, branch)
    best = curve if branch == "equilibrium" else machine.learning_curve(alpha)
    lowest = (curve.phase == best.phase) & (curve.free_energy <= best.free_energy * (1 + 1e-10))
    if branch == "antispecialized":  # a twin of the specialized state is an equilibrium too
        lowest = (best.phase == "specialized") & (curve.free_energy <= best.free_energy * (1 + 1e-14))
    breaks = np.flatnonzero(np.isin(alpha, [*before_jump, *known])) + 1
    result = []
    for style, shown in (("-", lowest), ("--", curve.stable & ~lowest), (":", ~curve.stable)):
        values = np.where(shown, getattr(curve, y), math.nan)
        if np.isfinite(values).any():
            result.append((style, np.insert(alpha, breaks, math.nan), np.insert(values, breaks, math.nan)))
    return result


def _jumps(machine: CurveSource, branch: str, alpha: Array) -> tuple[Array, Array]:
    """The α just before and just after each jump of a branch."""

    def overlaps(alpha: Array) -> Array:
        curve = machine.learning_curve(alpha, branch)
        return np.array([curve.R, curve.S, curve.C, curve.R if curve.q is None else curve.q])

    values = overlaps(alpha)
    low, high, left, right = alpha[:-1], alpha[1:], values[:, :-1], values[:, 1:]
    for _ in range(30):
        suspect = np.abs(right - left).max(axis=0) > _LEAP
        low, high, left, right = low[suspect], high[suspect], left[:, suspect], right[:, suspect]
        if not low.size:
            break
        middle = np.where(low > 0, np.sqrt(low * high), high / 4)
        centre = overlaps(middle)
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
        left, right = np.hstack([left, centre]), np.hstack([centre, right])
    suspect = np.abs(right - left).max(axis=0) > _LEAP
    return low[suspect], high[suspect]
