"""Drawing curves that have transitions: their lines, marks, legend and range."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from statmech._core import checks
from statmech._core.checks import Array
from statmech._core.display import axes, explain, legend, spelled_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

X_LABELS = {"alpha": r"size of the data set $\alpha$", "load": "examples per weight $P/KN$"}
_QUANTITIES = {
    "eps_g": ("generalization error", r"$\varepsilon_g$"),
    "training_error": ("training error", r"$\varepsilon_t$"),
    "R": ("overlap", "$R$"),
    "S": ("overlap", "$S$"),
    "C": ("overlap", "$C$"),
    "Delta": ("specialization", r"$\Delta$"),
    "free_energy": ("free energy", r"$\beta f/K$"),
    "q": ("replica overlap", "$q$"),
}
LABELS = {name: " ".join(words) for name, words in _QUANTITIES.items()}
MARKS = ("alpha_s", "alpha_c", "alpha_d")
_KEYS = {"--": "metastable", ":": "unstable"}
_SIDE = 1e-9  # how far from α_c, relative to it, the equilibrium is sure to be on one side


def names(argument: str, given: object, choices: Collection[str], *, may_be_empty: bool = False) -> list[str]:
    """One of `choices`, or a list of them, as a list."""
    several = isinstance(given, Collection) and not isinstance(given, str) and (may_be_empty or len(given))
    chosen: Any = given if several else [given]
    return [checks.choice(argument, name, choices) for name in chosen]


def around(transitions: Sequence[tuple[float, float, float]]) -> Array:
    """Sizes of the data set close around transitions, each given as (α_s, α_c, α_d)."""
    alpha_s, alpha_c, alpha_d = np.array(transitions, dtype=float).T
    low, high = alpha_s.min(), np.minimum(alpha_d, 2 * alpha_c).max()
    low = max(low, alpha_c.min() / 4)
    margin = max(high - low, 1e-9 * low) / 2 if high > low else 0.2 * low
    return np.linspace(max(low - margin, 0), high + margin, 400)


def with_landmarks(x: Any, transitions: Sequence[tuple[float, float, float, bool]]) -> tuple[Array, Array]:
    """x sorted, with the points at which lines should end; and the last point before each jump."""
    x = np.unique(x)
    if not x.size:
        raise ValueError("the curve must have at least one point to be plotted")
    start, stop, at, continuous = np.array(transitions, dtype=float).reshape(-1, 4).T
    before = at * (1 - _SIDE)
    points = np.concatenate([x, start * (1 + 1e-12), stop * (1 - 1e-12)])
    clear = ~(np.abs(points[:, None] / at - 1) < _SIDE).any(axis=1)
    points = np.concatenate([x[[0, -1]], points[clear], before, at * (1 + _SIDE)])
    return np.unique(points[(points >= x[0]) & (points <= x[-1])]), before[continuous == 0]


class Line(NamedTuple):
    """The states of `curve` that are `shown` in one style. The line is cut after each of the `breaks`."""

    style: str
    x: Array
    curve: Any
    shown: Any = True
    breaks: Any = False

    def points(self, y: str) -> tuple[Array, Array]:
        values, cuts = np.where(self.shown, getattr(self.curve, y), math.nan), np.flatnonzero(self.breaks) + 1
        return np.insert(self.x, cuts, math.nan), np.insert(values, cuts, math.nan)


class Picture(NamedTuple):
    """What a curve shows, the first of its lines being the branch itself. x is drawn divided by `unit`."""

    lines: Sequence[Line]
    transitions: Sequence[tuple[float, float, float]]
    label: str
    x: str
    unit: float = 1.0

    def draw(self, ys: list[str], marks: list[str], ax: Axes | None, line_options: dict[str, Any]) -> Axes:
        """See `LearningCurve.plot`."""
        symbols = [_QUANTITIES[y][1] for y in ys]
        ax = axes(ax, X_LABELS[self.x], LABELS[ys[0]] if len(ys) == 1 else ", ".join(symbols))
        given = ({"marker": "o"} if self.lines[0].x.size == 1 else {}) | spelled_out(line_options)
        label, earlier, colour = given.pop("label", self.label), ax.dataLim.frozen(), "gray"
        one_colour, drawn = len(ys) == 1 or "color" in given, []
        for y, symbol in zip(ys, symbols, strict=True):
            hidden = label is None or str(label).startswith("_") or (one_colour and y != ys[0])
            own = "_nolegend_" if hidden else label if one_colour else f"{symbol}, {label}"
            lines = self._draw_lines(ax, y, given | {"label": own})
            drawn += [line.get_xydata() for line in lines]
            colour = lines[0].get_color() if lines and one_colour else colour
            if lines and one_colour and len(ys) > 1:
                _name_line(ax, lines[0].get_xydata(), symbol)
        if drawn and set(ys) <= {"eps_g", "training_error"} and ax.get_yscale() == "linear":
            self._skip_first_fall(ax, earlier, np.vstack(drawn))
        self._mark(ax, marks, colour)
        legend(ax)
        return ax

    def _draw_lines(self, ax: Axes, y: str, options: dict[str, Any]) -> list[Any]:
        drawn = []
        for line in self.lines:
            x, values = line.points(y)
            if not np.isfinite(values).any():
                continue
            style: dict[str, Any] = {"linestyle": line.style}
            drawn += ax.plot(
                x / self.unit, values, **(style | options if line.style == "-" else options | style)
            )
            options = options | {"color": drawn[0].get_color(), "label": "_nolegend_"}
            if line.style in _KEYS and ax.get_legend_handles_labels()[1]:
                explain(ax, _KEYS[line.style], **style)
        return drawn

    def _skip_first_fall(self, ax: Axes, earlier: Any, points: Array) -> None:
        """Keep an error's fall to the plateau out of the automatic limits, if it dwarfs the transition."""
        x, error = points[np.isfinite(points).all(axis=1)].T
        past = x >= min((alpha_c for _, alpha_c, _ in self.transitions), default=math.inf) / self.unit * 0.99
        if past.any() and error.max() > 4 * error[past].max() > 0:
            ax.dataLim.set(earlier)
            ax.update_datalim(np.c_[x, np.minimum(error, 2 * error[past].max())])
            ax.autoscale_view()

    def _mark(self, ax: Axes, marks: list[str], colour: Any) -> None:
        low, high = self.lines[0].x[[0, -1]] / self.unit
        for name in sorted(marks, key=lambda name: name != "alpha_c"):
            for transition in self.transitions:
                place = transition[MARKS.index(name)] / self.unit
                if not low <= place <= high or (name != "alpha_c" and transition[0] == transition[2]):
                    continue
                faint = 0.6 if name == "alpha_c" else 0.3
                ax.axvline(place, color=colour, linewidth=0.6, alpha=faint, label=f"_{name}")
                text = rf"$\{name}$" if self.x == "alpha" else rf"$(P/KN)_{name[-1]}$"
                _name_mark(ax, text, place, 0.05 * len(text) / 10 * (high - low))


def _name_mark(ax: Axes, text: str, place: float, width: float) -> None:
    """Write beside a mark, below any names that are in the way, unless one of those says the same."""
    marks: list[Any] = [other for other in ax.texts if other.get_gid() == "mark"]
    near = [other.get_text() for other in marks if abs(other.xy[0] - place) <= width]
    if text not in near:
        where: dict[str, Any] = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points"}
        ax.annotate(text, (place, 1), (3, -3 - 12 * len(near)), va="top", gid="mark", **where)


def _name_line(ax: Axes, points: Any, symbol: str) -> None:
    """Write a quantity's symbol at the end of its line, once for all the curves on the axes."""
    if symbol not in [text.get_text() for text in ax.texts]:
        end = points[np.isfinite(points).all(axis=1)][-1]
        ax.annotate(symbol, tuple(end), (3, 0), textcoords="offset points", va="center")
