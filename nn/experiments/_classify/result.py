"""The result of `compare`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from statmech._core import checks, display
from statmech._core.checks import Array
from statmech._core.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Scores on the validation split, by scheme, seed and epoch.

    Attributes
    ----------
    accuracy : dict of str to ndarray
        For each scheme, the fraction classified correctly after each epoch, of shape (seeds, epochs).
    loss : dict of str to ndarray
        The mean cross-entropy, likewise. Both are NaN for a run whose weights have overflowed.
    hidden : tuple of int
        The widths of the hidden layers.
    seeds : tuple of int
        The run in each row.

    Examples
    --------
    >>> import numpy as np
    >>> from nn import experiments as ex
    >>> accuracy, loss = np.array([[0.5, 0.7], [0.6, 0.9]]), np.array([[0.9, 0.5], [0.8, 0.3]])
    >>> ex.Comparison({"xavier": accuracy}, {"xavier": loss}, hidden=(8, 8), seeds=(0, 1))
    hidden layers 2 × 8, seeds 2, epochs 2: validation mean ± s.d. over seeds at the best epoch
    scheme   accuracy (%)  epoch           loss  epoch of loss
    xavier  80.00 ± 14.14      2  0.400 ± 0.141              2
    """

    accuracy: dict[str, Array]
    loss: dict[str, Array]
    hidden: tuple[int, ...]
    seeds: tuple[int, ...]

    @classmethod
    def join(cls, parts: Iterable[Comparison]) -> Comparison:
        """Stack comparisons that differ only in their `seeds`, such as the runs of a sweep."""
        parts = list(parts)
        if not parts or not all(isinstance(part, Comparison) for part in parts):
            raise TypeError(f"parts must be one or more results of compare, got {parts!r:.60}")
        first = parts[0]
        if len({(part.hidden, frozenset(part.loss), part._epochs) for part in parts}) > 1:
            raise ValueError("parts must all have the same hidden layers, schemes and epochs")
        seeds = tuple(seed for part in parts for seed in part.seeds)
        if len(set(seeds)) < len(seeds):
            raise ValueError(f"parts must hold no seed twice, got {seeds}")
        accuracy = {name: np.vstack([part.accuracy[name] for part in parts]) for name in first.accuracy}
        loss = {name: np.vstack([part.loss[name] for part in parts]) for name in first.loss}
        return cls(accuracy, loss, first.hidden, seeds)

    def best(self, y: str = "accuracy") -> dict[str, Array]:
        """Each seed's "accuracy" or "loss" at the epoch where the mean over seeds is best, by scheme.

        The mean of these values is what the tanh paper's Tables 1 and 2 report.
        """
        return {name: scores[:, self._best_epoch(y, name)] for name, scores in self._scores(y).items()}

    def plot(self, y: str = "accuracy", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Plot the mean "accuracy" or "loss" of each scheme by epoch, in a band of ± one s.d. over seeds.

        A `label` goes in front of each scheme's name. Returns the axes.
        """
        from matplotlib.ticker import MaxNLocator

        by_scheme = self._scores(y)
        ax = display.axes(ax, "epoch", f"validation {y}")
        epochs = np.arange(1, self._epochs + 1)
        prefix = line_options.pop("label", None)
        marker: dict[str, Any] = {"marker": "o"} if len(epochs) == 1 else {}
        for name, scores in by_scheme.items():
            label = name if prefix is None else f"{prefix}, {name}"
            mean = scores.mean(0)
            (line,) = ax.plot(epochs, mean, label=label, **marker | line_options)
            if len(scores) > 1:
                spread = scores.std(0, ddof=1)
                ax.fill_between(epochs, mean - spread, mean + spread, color=line.get_color(), alpha=0.2, lw=0)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        ax.legend()
        return ax

    def __repr__(self) -> str:
        columns = {
            "scheme": list(self.accuracy),
            "accuracy (%)": [_summary(100 * values, 2) for values in self.best("accuracy").values()],
            "epoch": [self._best_epoch("accuracy", name) + 1 for name in self.accuracy],
            "loss": [_summary(values, 3) for values in self.best("loss").values()],
            "epoch of loss": [self._best_epoch("loss", name) + 1 for name in self.loss],
        }
        what = "mean ± s.d. over seeds" if len(self.seeds) > 1 else "scores"
        title = f"hidden layers {_shape(self.hidden)}, seeds {len(self.seeds)}, epochs {self._epochs}"
        return f"{title}: validation {what} at the best epoch\n{display.table(columns)}"

    @property
    def _epochs(self) -> int:
        return next(iter(self.loss.values())).shape[1]

    def _scores(self, y: str) -> dict[str, Array]:
        return self.accuracy if checks.choice("y", y, ("accuracy", "loss")) == "accuracy" else self.loss

    def _best_epoch(self, y: str, scheme: str) -> int:
        badness = self._scores(y)[scheme].mean(0) * (-1 if y == "accuracy" else 1)
        return int(np.argmin(np.nan_to_num(badness, nan=np.inf)))


def _summary(values: Array, decimals: int) -> str:
    mean = f"{values.mean():.{decimals}f}"
    return f"{mean} ± {values.std(ddof=1):.{decimals}f}" if len(values) > 1 else mean


def _shape(hidden: tuple[int, ...]) -> str:
    """Widths in short, as in "20 × 8" or "30 × (32, 16)"."""
    if len(hidden) > 2 and hidden[0] != hidden[1] and hidden == hidden[:2] * (len(hidden) // 2):
        return f"{len(hidden) // 2} × {hidden[:2]}"
    return " + ".join(f"{len(list(run))} × {width}" for width, run in groupby(hidden)) or "none"
