"""Whether a model has the derivatives that an equation asks of it.

Autograd gives a ReLU network u_xx = 0, and misses the jumps of u_x at its kinks. No list of activations
covers all such models, so this tests what matters: u_xx must integrate to the change in u_x, and so on.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from nn.experiments._pinn.autograd_derivatives import fields_at
from nn.experiments._pinn.equations.pde import field_name, orders
from statmech._core.checks import Array

Orders = tuple[int, int]

_LINES = np.array([0.07, 0.38, 0.62, 0.96])
_BLOCKS, _CELLS = 32, 16
_TOLERANCE = 0.02


def missing_derivative(model: nn.Module, names: Iterable[str], corners: Array) -> str | None:
    """The lowest derivative, of `names` and those below them, that fails between two `corners` (x, t)."""
    steps: set[tuple[Orders, Orders]] = set()
    for i, j in map(orders, names):
        steps |= {((a - 1, 0), (a, 0)) for a in range(1, i + 1)}
        steps |= {((i, b - 1), (i, b)) for b in range(1, j + 1)}
    sides = corners[1] - corners[0]
    for lower, higher in sorted(steps):
        along = np.subtract(higher, lower)
        starts, length = corners[0] + _LINES[:, None] * sides * (1 - along), sides * along
        least = float(np.prod(sides ** -np.array(lower)))
        # Under a lens a kink stands out more, while what was merely too fine for the grid turns smooth.
        for _zoom in range(2):
            excess = _unexplained(model, lower, higher, starts, length, least)
            if not excess.sum() > _TOLERANCE:
                break
            length = length / _BLOCKS
            starts = starts + excess.argmax(1)[:, None] * length
        else:
            return field_name(*higher)
    return None


def _unexplained(
    model: nn.Module, lower: Orders, higher: Orders, starts: Array, length: Array, least: float
) -> Array:
    """By line and block, the share of the change in `lower` that the integral of `higher` leaves out.

    Rounding is excused as if `lower` were of the size `least` or more.
    """
    like = next(model.parameters())
    lines = starts[:, None] + np.linspace(0, 1, _BLOCKS * _CELLS + 1)[:, None] * length
    points = torch.tensor(lines.reshape(-1, 2), dtype=like.dtype, device=like.device)
    fields = fields_at(model, points, [field_name(*lower), field_name(*higher)])
    z, f, slope = map(_in_blocks, (points[:, int(length.argmax())], *fields.values()))
    with np.errstate(all="ignore"):  # a constant model gives 0/0, which passes
        change = f[..., -1] - f[..., 0]
        fine, coarse = (np.trapezoid(slope[..., ::k], z[..., ::k]) for k in (1, 2))
        size = max(np.abs(f).max(), np.abs(z).max() * np.median(np.abs(slope)), least)
        excused = 3 * np.abs(fine - coarse) + 100 * torch.finfo(like.dtype).eps * size
        return np.maximum(np.abs(change - fine) - excused, 0) / np.abs(change).sum()


def _in_blocks(values: torch.Tensor) -> Array:
    """As (line, block, point), where neighbouring blocks share an end."""
    lines = values.detach().cpu().double().reshape(len(_LINES), -1)
    return lines.unfold(1, _CELLS + 1, _CELLS).numpy()
