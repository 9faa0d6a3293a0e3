"""The lines of a `PDESolution`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from statmech._core import display
from statmech._core.checks import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def history(
    loss: Array, parts: dict[str, Array], adam_steps: int, ax: Axes | None, line_options: dict[str, Any]
) -> Axes:
    """The loss by step, a dot where L-BFGS starts, and those `parts` that are not zero throughout."""
    prefix = f"{line_options['label']}, " if line_options.get("label") else ""
    total = {"label": "total", "linewidth": 2.5} if parts else {}
    options = total | display.spelled_out(line_options)
    ax = display.draw(ax, range(len(loss)), loss, "step", "loss", options)
    ax.set_yscale("log")
    if adam_steps < len(loss) - 1:
        ax.plot(loss, "ko", markersize=4, zorder=3, markevery=[adam_steps], label=_once(ax, "L-BFGS starts"))
    for name, values in parts.items():
        if values.any():
            ax.plot(values, linewidth=1, marker="." if len(values) == 1 else "", label=prefix + name)
    return ax


def profiles(
    x: Array, times: Array, u: Array, reference: Array | None, ax: Axes | None, line_options: dict[str, Any]
) -> Axes:
    """u against x at each of the `times`, which are its columns, over the dotted reference."""
    ax = display.axes(ax, "$x$", "$u$")
    prefix = f"{line_options.pop('label')}, " if "label" in line_options else ""
    for k, time in enumerate(times):
        ax.plot(x, u[:, k], label=f"{prefix}$t = {display.tex(time, 3)}$", **line_options)
        if reference is not None:
            ax.plot(
                x, reference[:, k], ":", color="black", linewidth=1, zorder=3, label=_once(ax, "reference")
            )
    return ax


def _once(ax: Axes, label: str) -> str | None:
    """`label`, unless the legend has it already."""
    return None if label in ax.get_legend_handles_labels()[1] else label
