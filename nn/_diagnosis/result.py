"""What `diagnose` found."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from statmech._core import checks, display
from statmech._core.checks import Array
from statmech._core.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {
    "variance": "variance of the activations",
    "saturation": "share of saturated units",
    "rank": "rank (participation ratio)",
    "gradient_norm": "norm of the weight's gradient",
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
    """The signal after each layer's activation, and the gradient of the layer's weight.

    Attributes
    ----------
    layer : ndarray of int
        The calls of layers in the order in which they ran, from 1. A layer that ran twice appears twice.
    name : tuple of str
        The name of each one's module.
    variance : ndarray
        Over all inputs and units.
    saturation : ndarray
        The share of a tanh's outputs with |x| > 0.9, or the same part of a sigmoid's range. It is 0 for
        other activations.
    rank : ndarray
        How many directions the inputs still span: the participation ratio (Σλ)²/Σλ² of the eigenvalues of
        their uncentred second moments. A signal that is exactly zero has rank 0.
    gradient_norm : ndarray
        The Frobenius norm of the gradient with respect to the layer's weight parameters, without its bias.
    warnings : tuple of str
        What is wrong, where, and the remedy. Empty for a healthy model.
    """

    layer: NDArray[np.int64]
    name: tuple[str, ...]
    variance: Array
    saturation: Array
    rank: Array
    gradient_norm: Array
    warnings: tuple[str, ...]

    def table(self, max_rows: int | None = None) -> str:
        """The measurements as text, by default of every layer. Printing the result shows at most 40."""
        columns = {key: getattr(self, key) for key in ("layer", "name", *_LABELS)}
        limit = None if max_rows is None else checks.integer("max_rows", max_rows, 2)
        return display.table(columns, max_rows=limit, digits=3)

    def __repr__(self) -> str:
        notes = [textwrap.fill(warning, 100, subsequent_indent="    ") for warning in self.warnings]
        return "\n".join([self.table(40), "", *(notes or ["No warnings."])])

    def plot(self, y: str = "variance", *, ax: Axes | None = None, **line_options: Any) -> Axes:
        """Plot "variance", "saturation", "rank" or "gradient_norm" against the layer, and return the axes."""
        values = getattr(self, checks.choice("y", y, _LABELS))
        ax = display.draw(ax, self.layer, values, "layer", _LABELS[y], line_options)
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=True)
        if y in ("variance", "gradient_norm") and np.any(values > 0):
            ax.set_yscale("log")
        return ax
