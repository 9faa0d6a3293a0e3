"""Turn the measurements of `diagnose` into warnings in plain words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from fixedpoint._signals.network import SATURATED
from nn._diagnosis.signals import Signal

_SIGNAL_RATIO = 1e4
"""A mean square that has changed by this factor has vanished or exploded."""
_GRADIENT_RATIO = 1e3
"""So has a gradient norm that is this factor from the last layer's."""
_SATURATED_SHARE = 0.4
_RANK_SHARE = 0.1
"""A rank under 2 has collapsed if it keeps less than this share of its excess over 1."""
_LEAST_SPREAD = 1e-4
"""Inputs that differ in less than this share of their mean square look alike, whatever their centred rank."""
_LASTING = 3
"""A fault that passes in fewer layers is a side branch, such as a constant embedding or a zeroed residual."""

_ISOMETRIC = 'snn.initialize(model, "isometric")'
_REMEDIES = {
    "tanh": f"Call {_ISOMETRIC}.",
    "sigmoid": f"Replace the sigmoids between layers with tanh, and call {_ISOMETRIC}.",
    "rectifier": "Rectifiers such as ReLU need torch.nn.init.kaiming_normal_ and zero biases, and at depth "
    f"normalization or residual connections; or change to tanh, and call {_ISOMETRIC}.",
}
"""By the model's commonest activation: the schemes of `initialize` are made for tanh."""


class Row(NamedTuple):
    """What is known of one call of a layer."""

    title: str
    signal: Signal
    gradient_norm: float


def find_warnings(rows: list[Row], entry: Signal | None) -> tuple[str, ...]:
    """At most one warning of each kind. `entry` is what the first layer received."""
    start = [rows[0].signal] if entry is None else [rows[0].signal, entry]
    size = max(signal.mean_square for signal in start)
    hidden = rows[:-1]  # a readout may be zero by design, or have rank 1
    families = Counter(row.signal.family for row in rows if row.signal.family)
    remedy = _REMEDIES[max(families, key=families.__getitem__, default="tanh")]
    findings = (
        *_vanishing(hidden, size),
        *_exploding(rows, size),
        *_saturation(rows),
        *_collapse(hidden, max(signal.rank for signal in start)),
        *_gradients(rows),
    )
    return tuple(f"{finding} {remedy}" for finding in findings)


def _onset(rows: list[Row], faulty: list[bool]) -> Row | None:
    """The first row of a fault that lasts, for some layers or to the end."""
    return next((row for index, row in enumerate(rows) if all(faulty[index : index + _LASTING])), None)


def _vanishing(rows: list[Row], start: float) -> Iterator[str]:
    # Inputs far from unit scale may well be normalized on the way, which is no fault.
    low = min(start, 1) / _SIGNAL_RATIO
    if row := _onset(rows, [row.signal.mean_square <= low for row in rows]):
        yield (
            f"Vanishing signal: at {row.title} the mean square is {row.signal.mean_square:.2g}, from "
            f"{start:.2g} at the start, so the layers after it see almost nothing."
        )


def _exploding(rows: list[Row], start: float) -> Iterator[str]:
    high = max(start, 1) * _SIGNAL_RATIO
    if row := next((row for row in rows if not row.signal.mean_square < high), None):
        value = row.signal.mean_square
        state = f"the mean square has grown to {value:.2g}" if math.isfinite(value) else "it is inf or NaN"
        yield (
            f"Exploding signal: at {row.title} {state}. If the layers are residual branches, give them small "
            "weights, or normalize between them."
        )


def _saturation(rows: list[Row]) -> Iterator[str]:
    if saturated := [row for row in rows if row.signal.saturation > _SATURATED_SHARE]:
        row = saturated[0]
        others = f" (and in {len(saturated) - 1} more)" if saturated[1:] else ""
        inputs = " Scale the inputs to unit variance, if they are not." if row is rows[0] else ""
        yield (
            f"Saturation: at {row.title}{others}, {row.signal.saturation:.0%} of the activations are past "
            f"{SATURATED} of their limit, where little gradient passes.{inputs}"
        )


def _collapse(rows: list[Row], start: float) -> Iterator[str]:
    widths = accumulate((row.signal.width for row in rows), min)  # a narrow layer is not a collapse
    judged, collapsed = [], []
    for row, width in zip(rows, widths, strict=True):
        possible, signal = min(start, width), row.signal
        if possible > 1.5:
            low = min(2, 1 + _RANK_SHARE * (possible - 1))
            # The common offset that a rectifier adds lowers the rank too, but loses nothing.
            is_lost = signal.centred_rank < 2 or signal.spread < _LEAST_SPREAD
            judged.append(row)
            collapsed.append(0 < signal.rank < low and is_lost)
    if onset := _onset(judged, collapsed):
        yield (
            f"Rank collapse: at {onset.title} the inputs span {onset.signal.rank:.3g} directions, from "
            f"{start:.3g} at the start, so the layers after it can hardly tell them apart."
        )


def _gradients(rows: list[Row]) -> Iterator[str]:
    """Go through the layers as the backward pass does. One that the loss does not use has no gradient."""
    rows = [row for row in reversed(rows) if row.gradient_norm != 0]
    if not rows:
        yield "Vanishing gradients: every layer's gradient is zero. Check the loss, if you gave one."
        return
    last = rows[0].gradient_norm

    def describe(row: Row) -> str:
        if not math.isfinite(row.gradient_norm):
            return f"at {row.title} the gradient is inf or NaN"
        return f"at {row.title} the gradient's norm is {row.gradient_norm:.2g}, against {last:.2g} at the end"

    if row := next((row for row in rows if not row.gradient_norm < last * _GRADIENT_RATIO), None):
        yield f"Exploding gradients: {describe(row)}."
    # Only a gradient that stays small has vanished: attention's queries and keys, for one, start out small.
    if math.isfinite(last) and rows[-1].gradient_norm < last / _GRADIENT_RATIO:
        row = next(row for row in rows if row.gradient_norm < last / _GRADIENT_RATIO)
        yield f"Vanishing gradients: {describe(row)}, so the early layers will hardly learn."
