"""E[g(x) g*(y)] and its derivatives in closed form, for GELU, erf, ReLU and their mixtures."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from statmech._core.checks import Array
from statmech._numerics.arithmetic import FLOATS

_ERF_SLOPE = math.sqrt(2 / math.pi)


class Terms(NamedTuple):
    """g(x) = gelu · x Φ(γx) + erf · erf(γx/√2) + linear · x + constant. At γ = ∞ the first is a ReLU."""

    gamma: float
    gelu: float
    erf: float
    linear: float
    constant: float = 0.0


class _Field:
    """g at a field of a given width. Φ(γx) is a step function of x plus noise of variance 1/γ²."""

    def __init__(self, terms: Terms, width: Array) -> None:
        self.gelu, self.erf, self.constant = terms.gelu, terms.erf, terms.constant
        self.linear = terms.linear + terms.gelu / 2
        self.spread = np.maximum(np.hypot(width, 1 / terms.gamma), 1e-200)  # of the field plus that noise
        self.root_r = width / self.spread
        self.s = (1 / terms.gamma / self.spread) ** 2  # 1 − r, the noise's share of the variance
        self.even_mean = terms.gelu * width * self.root_r / math.sqrt(2 * math.pi)
        self.erf_slope = terms.erf * _ERF_SLOPE / self.spread


def closed_average(
    g: Terms, other: Terms, order: tuple[int, int], rho: Array, width1: Array, width2: Array
) -> Array:
    """The mean of the product of the two functions' derivatives of `order`, at correlation `rho`."""
    one, two = _Field(g, width1), _Field(other, width2)
    r, s1, s2 = one.root_r * two.root_r, one.s, two.s
    x = r * rho
    # √(1 − x²), from a sum of non-negative terms
    w = np.maximum(np.sqrt(s1 + one.root_r**2 * s2 + r * r * (1 - rho) * (1 + rho)), FLOATS.tiny)
    angle = np.arctan2(x, w)
    even_weight = one.gelu * two.gelu / (2 * math.pi)
    slope = one.linear * (two.linear + two.erf_slope) + one.erf_slope * two.linear
    if order == (0, 0):
        even = even_weight * (rho * angle + r * (w + s1 * s2 * rho * rho / w))
        constant = one.constant * (two.even_mean + two.constant) + one.even_mean * two.constant
        odd = one.erf * two.erf * 2 / math.pi * angle
        return np.asarray(width1 * width2 * (even + slope * rho) + odd + constant)
    bend = (s1 + s2 + s1 * s2 / (w * w)) / w
    if order == (1, 1):
        return np.asarray(even_weight * (angle + x * bend) + slope + one.erf_slope * two.erf_slope / w)
    even = w * (1 + 2 * s1) - bend
    odd = rho * one.root_r * width2 * one.erf_slope * (two.linear + two.erf_slope / w)
    constant = two.constant * one.gelu * (1 + s1) / math.sqrt(2 * math.pi)
    return np.asarray((even_weight * two.spread * even - odd + constant) / one.spread)
