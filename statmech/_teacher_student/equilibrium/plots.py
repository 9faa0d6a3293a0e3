"""Drawing a pair's equilibrium: its curves against α, and a matrix of overlaps as a map."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from statmech._core import checks, display
from statmech._core.checks import Array
from statmech._teacher_student.equilibrium.phases import States, equilibrium
from statmech._teacher_student.networks import Networks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALPHA = r"size of the data set $\alpha$"
LABELS = {
    "eps_g": r"generalization error $\varepsilon_g$",
    "free_energy": r"free energy $\beta f/K$",
    "overlaps": "overlaps $R_{im}$ and $Q_{ik}$",
    "R": "overlap $R_{im}$",
    "Q": "overlap $Q_{ik}$",
}
_MOST_NAMED = 6
"""Past this many units, the legend names only the kinds of lines."""


def plot_curve(
    pair: Networks, effort: int, curve: States, y: str, ax: Axes | None, line_options: dict[str, Any]
) -> Axes:
    """See `PairCurve.plot`."""
    checks.choice("y", y, LABELS)
    alpha, order = np.unique(curve.alpha, return_index=True)
    if not alpha.size:
        raise ValueError("the curve must have at least one alpha to be plotted")
    solver = equilibrium(pair, effort)
    phases = solver.phases(alpha[-1], True)
    # Each transition adds its two sides, with a gap between them, so that no line crosses a jump.
    curve, marks = States(*(values[order] for values in curve)), []
    for old, new in itertools.pairwise(phases):
        if alpha[0] < new.onset <= alpha[-1]:
            before, after = solver.show(old.nodes[-1:], old.labels), solver.show(new.nodes[:1], new.labels)
            place = int(np.searchsorted(curve.alpha, new.onset))
            sides = [np.concatenate([b, b * math.nan, a]) for b, a in zip(before, after, strict=True)]
            sides[0][1] = new.onset
            curve = States(
                *(np.insert(x, [place] * 3, side, 0) for x, side in zip(curve, sides, strict=True))
            )
            marks.append(new)

    ax = display.axes(ax, _ALPHA, LABELS[y])
    options: dict[str, Any] = ({"marker": "o"} if alpha.size == 1 else {}) | display.spelled_out(line_options)
    color: Any = "0.4"
    if y in ("eps_g", "free_energy"):
        options.setdefault("label", pair.label)
        (line,) = ax.plot(curve.alpha, getattr(curve, y), **options)
        color = line.get_color()
        for branch in solver.metastable(phases, alpha):
            dashed: dict[str, Any] = options | {"color": color, "linestyle": "--", "label": "_metastable"}
            ax.plot(branch.alpha, getattr(branch, y), **dashed)
            display.explain(ax, "metastable", linestyle="--")
    else:
        _overlaps(ax, curve, y, options)
    for phase in marks:
        style: dict[str, Any] = {"linestyle": ":" if phase.continuous else "-", "linewidth": 0.8}
        ax.axvline(phase.onset, color=color, alpha=0.6, label="_alpha_c", **style)
        display.explain(
            ax, "continuous transition" if phase.continuous else "first-order transition", **style
        )
    display.legend(ax, fontsize="small")
    return ax


def _overlaps(ax: Axes, curve: States, y: str, options: dict[str, Any]) -> None:
    """A line for each overlap. Those of R have the colour of their student's unit."""
    K, M = curve.R.shape[1:]
    lines: list[tuple[Array, dict[str, Any]]] = []
    if y != "Q":
        for i, m in np.ndindex(K, M):
            named = K <= _MOST_NAMED
            label = f"$R_{{{i + 1}m}}$" if named else "$R_{im}$"
            # Later units are thinner, so that lines which coincide all show.
            style = {"color": f"C{i}", "linewidth": 1 + 2 * (K - 1 - i) / K} if named else {"color": "C0"}
            lines.append((curve.R[:, i, m], style | {"label": label}))
    if y != "R":
        style = {"color": "k", "linewidth": 1, "linestyle": "-" if y == "Q" else "-."}
        lines += [
            (Q, style | {"label": r"$Q_{ik}$, $i \neq k$"}) for Q in curve.Q[:, *np.triu_indices(K, 1)].T
        ]
    for values, style in lines:
        style = style | options
        if style["label"] in ax.get_legend_handles_labels()[1]:
            style["label"] = "_nolegend_"
        ax.plot(curve.alpha, values, **style)


def plot_map(matrix: Array, y: str, alpha: float, ax: Axes | None, image_options: dict[str, Any]) -> Axes:
    """See `PairState.plot`."""
    from matplotlib.ticker import MaxNLocator

    rows, columns = matrix.shape
    ax = display.axes(ax, "teacher's unit $m$" if y == "R" else "student's unit $k$", "student's unit $i$")
    limit = max(1.0, float(np.abs(matrix).max()))
    options: dict[str, Any] = {
        "cmap": "RdBu_r",
        "vmin": -limit,
        "vmax": limit,
        "extent": (0.5, columns + 0.5, rows + 0.5, 0.5),
    }
    image = ax.imshow(matrix, **(options | image_options))
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label=LABELS[y])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_title(rf"$\alpha = {display.tex(alpha)}$")
    if max(rows, columns) <= 8:
        for (i, m), value in np.ndenumerate(matrix):
            color = "white" if abs(value) > 0.6 * limit else "black"
            text = f"{value:z.2f}".replace("-", "−")
            ax.text(m + 1, i + 1, text, ha="center", va="center", color=color, fontsize="small")
    return ax
