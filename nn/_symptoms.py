"""Turn the measurements of `diagnose` into warnings in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from fixedpoint._network import SATURATED
from nn._signals import Signal

_SIGNAL_RATIO = 1e4
"""A mean square that has changed by this factor has vanished or exploded."""
_GRADIENT_RATIO = 1e3
"""So has a gradient norm that is this factor from the last layer's."""
_SATURATED_SHARE = 0.4
_RANK_SHARE = 0.1
"""A rank under 2 has collapsed if it keeps less than this share of its excess over 1."""

_REMEDY = 'snn.initialize(model, "isometric")'


class Row(NamedTuple):
    """What is known of one call of a layer."""

    title: str
    signal: Signal
    gradient_norm: float
    is_readout: bool


def find_warnings(rows: list[Row], entry: Signal | None) -> tuple[str, ...]:
    """At most one warning of each kind. `entry` is what the first layer received."""
    start = [rows[0].signal] if entry is None else [rows[0].signal, entry]
    return (
        *_amplitude(rows, max(signal.mean_square for signal in start)),
        *_saturation(rows),
        *_rank(rows, max(signal.rank for signal in start)),
        *_gradients(rows),
    )


def _amplitude(rows: list[Row], start: float) -> Iterator[str]:
    # Inputs far from unit scale may well be normalized on the way, which is no fault.
    low, high = min(start, 1) / _SIGNAL_RATIO, max(start, 1) * _SIGNAL_RATIO
    if row := next((row for row in rows if row.signal.mean_square <= low), None):
        yield (
            f"Vanishing signal: at {row.title} the mean square is {row.signal.mean_square:.2g}, from "
            f"{start:.2g} at the start, so the layers after it see almost nothing. Call {_REMEDY}, or "
            "raise noise if you have."
        )
    if row := next((row for row in rows if not row.signal.mean_square <= high), None):
        value = row.signal.mean_square
        state = f"the mean square has grown to {value:.2g}" if math.isfinite(value) else "it is inf or NaN"
        yield (
            f"Exploding signal: at {row.title} {state}. Call {_REMEDY}. If the layers are residual branches, "
            "give them small weights instead, or normalize between them."
        )


def _saturation(rows: list[Row]) -> Iterator[str]:
    if saturated := [row for row in rows if row.signal.saturation > _SATURATED_SHARE]:
        row = saturated[0]
        others = f" (and in {len(saturated) - 1} more)" if saturated[1:] else ""
        first = "Scale the inputs to unit variance, and call" if row is rows[0] else "Call"
        yield (
            f"Saturation: at {row.title}{others}, {row.signal.saturation:.0%} of the activations are past "
            f"{SATURATED} of their limit, where little gradient passes. {first} {_REMEDY}, or lower noise if "
            "you have."
        )


def _rank(rows: list[Row], start: float) -> Iterator[str]:
    limits = accumulate((row.signal.width for row in rows), min)  # a narrow layer is not a collapse
    for row, limit in zip(rows, limits, strict=True):
        possible, rank = min(start, limit), row.signal.rank
        if not row.is_readout and possible > 1.5 and 0 < rank < min(2, 1 + _RANK_SHARE * (possible - 1)):
            yield (
                f"Rank collapse: at {row.title} the inputs span {rank:.3g} directions, from {start:.3g} at "
                f"the start, so the layers after it can hardly tell them apart. Call {_REMEDY}."
            )
            return


def _gradients(rows: list[Row]) -> Iterator[str]:
    """Go through the layers as the backward pass does. One that the loss does not use has no gradient."""
    rows = [row for row in reversed(rows) if row.gradient_norm != 0]
    if not rows:
        yield f"Vanishing gradients: every layer's gradient is zero. Check the loss, or call {_REMEDY}."
        return
    last = rows[0].gradient_norm

    def describe(row: Row) -> str:
        if not math.isfinite(row.gradient_norm):
            return f"at {row.title} the gradient is inf or NaN"
        return f"at {row.title} the gradient's norm is {row.gradient_norm:.2g}, against {last:.2g} at the end"

    if row := next((row for row in rows if not row.gradient_norm < last * _GRADIENT_RATIO), None):
        yield f"Exploding gradients: {describe(row)}. Call {_REMEDY}, or lower noise if you have."
    # Only a gradient that stays small has vanished: attention's queries and keys, for one, start out small.
    if math.isfinite(last) and rows[-1].gradient_norm < last / _GRADIENT_RATIO:
        row = next(row for row in rows if row.gradient_norm < last / _GRADIENT_RATIO)
        yield f"Vanishing gradients: {describe(row)}, so the early layers will hardly learn. Call {_REMEDY}."
