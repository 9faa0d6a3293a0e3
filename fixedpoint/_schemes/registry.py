"""What defines the initialization schemes, for NumPy and torch alike."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

DEFAULT_NOISE = 0.085
_Draw = TypeVar("_Draw")


@dataclass(frozen=True)
class Scheme:
    """What NumPy and torch both need to know of a scheme. Each has a table of its own ways to draw."""

    uses_noise: bool = False
    chained: bool = False
    """Whether a layer's weights depend on those of the layer that feeds it."""
    needs_model: bool = False
    """Whether it sets biases too and goes by a whole model, so that it exists only in torch."""


SCHEMES = {
    "fixed_point": Scheme(uses_noise=True),
    "isometric": Scheme(uses_noise=True, chained=True),
    "xavier": Scheme(),
    "orthogonal": Scheme(),
    "kaiming": Scheme(),
    "mirrored": Scheme(chained=True),
    "auto": Scheme(chained=True, needs_model=True),
}


def way_to_draw(scheme: str, ways: Mapping[str, _Draw], library: str) -> _Draw:
    """A registered scheme's entry in one library's table. No scheme stands in for another."""
    if scheme not in ways:
        raise NotImplementedError(f"the scheme {scheme!r} is registered, but {library} has no way to draw it")
    return ways[scheme]


def copied_inputs(fan_out: int, fan_in: int) -> NDArray[np.intp]:
    """The column of the 1 in each row of D. Narrowing keeps the first inputs, and widening repeats them."""
    return np.arange(fan_out) % fan_in


def isometric_gain(fan_in: int, fan_out: int, narrowest: int, noise: float) -> float:
    """The gain of an isometric layer, which multiplies a small signal's mean square by 1 + noise².

    `narrowest` is the smallest width so far, `fan_in` included: the number of directions that carry signal.
    """
    surviving = min(narrowest, fan_out)
    return math.hypot(1, noise) * math.sqrt((fan_out * narrowest) / (fan_in * surviving))
