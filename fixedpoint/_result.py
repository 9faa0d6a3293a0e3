"""What the results of this package share: read-only fields, `to_dict` and the drawing of one line."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from statmech import _display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A frozen record whose arrays are read-only too."""

    def __post_init__(self) -> None:
        for value in self.to_dict().values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def to_dict(self) -> dict[str, Any]:
        """The fields by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def draw(ax: Axes | None, x: Any, y: Any, xlabel: str, ylabel: str, line_options: dict[str, Any]) -> Axes:
    """Draw one line on `ax`, or in a new figure. A lone point gets a marker, or it would not show."""
    ax = _display.axes(ax, xlabel, ylabel)
    marker: dict[str, Any] = {"marker": "o"} if np.size(x) == 1 else {}
    ax.plot(x, y, **(marker | line_options))
    return ax
