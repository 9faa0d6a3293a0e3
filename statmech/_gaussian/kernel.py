"""What the solvers need to know of an activation: its Gaussian kernel at unit variances.

With k(c) = E[g(x) g(y)] at correlation c, they use the slope k′(0) and the nonlinear part
n(c) = k(c) − k(0) − k′(0) c. Near c = 1 they also pass e = 1 − c, which c has rounded away.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from statmech._core.checks import Array
from statmech._numerics.arithmetic import FLOATS, Floats, Number


class Kernel(ABC):
    """A kernel, or a batch of them: parameters may be 1-D arrays, an entry per cell."""

    xp: Floats = FLOATS
    slope: Number
    """k′(0)."""
    total: Number
    """n(1)."""
    even: bool
    """Whether n(−c) = n(c)."""
    regular: bool = True
    """Whether the kernel is known to have one Δ = 0 state for each α, and no stray minima."""

    @abstractmethod
    def n(self, c: Number) -> Number:
        """n(c)."""

    @abstractmethod
    def drop(self, c: Number, e: Number) -> Number:
        """n(1) − n(c), without cancellation."""

    @abstractmethod
    def slopes(self, c: Number, e: Number) -> tuple[Number, Number]:
        """n′(c) and n″(c)."""

    @abstractmethod
    def curvatures(self, c: Number) -> tuple[Number, Number]:
        """n″(c) and n‴(c), for |c| < 0.8."""

    @abstractmethod
    def times(self, factor: Number) -> Self:
        """The kernel multiplied by a constant."""

    def near_ends(self, c: Array, e: Array) -> Array:
        """The rows n, n′, n″ and n(1) − n, for |c| ≥ 0.8."""
        return np.array([self.n(c), *self.slopes(c, e), self.drop(c, e)])

    @property
    def variance(self) -> Number:
        """k(1) − k(0), the variance of the activation."""
        return self.slope + self.total

    def _scaled(self, factor: Number, *names: str) -> Self:
        """A copy whose slope, total and named attributes are multiplied by `factor`."""
        scaled = copy.copy(self)
        vars(scaled).update({name: factor * getattr(self, name) for name in ("slope", "total", *names)})
        return scaled

    def take(self, cells: Any) -> Self:
        """The kernels of the given cells of a batch."""
        return self


class ArcsineKernel(Kernel):
    """The closed form for g(x) = gelu · x erf(γx/√2)/2 + erf · erf(γx/√2) + linear · x.

    GELU, erf and their mixtures belong to this family, and for γ = ∞ so do ReLU and its leaky forms.
    Below, r = γ²/(1+γ²), s = 1 − r, w = √(1 − r²c²) and h = 1 − c².
    """

    def __init__(self, gamma: Number, gelu: Number, erf: Number, linear: Number, xp: Floats = FLOATS) -> None:
        self.xp = xp
        self.r, self.s = 1 / (1 + 1 / (gamma * gamma)), 1 / (1 + gamma * gamma)
        self.even_weight, self.odd_weight = gelu * gelu / (2 * xp.pi), 2 * erf * erf / xp.pi
        self.slope = (linear + erf * xp.sqrt(2 * self.r / xp.pi)) ** 2
        self.even, self._odd = not np.any(erf != 0), not np.any(gelu != 0)
        self._w1 = self._w(1, 0)
        self.total = self.n(1)

    def take(self, cells: Any) -> Self:
        if isinstance(self.total, float):  # a single kernel
            return self
        chosen = copy.copy(self)
        vars(chosen).update({key: value[cells] for key, value in vars(self).items() if np.ndim(value)})
        return chosen

    def times(self, factor: Number) -> Self:
        return self._scaled(factor, "even_weight", "odd_weight")

    def _w(self, c: Number, e: Number) -> Number:
        r, s = self.r, self.s + self.xp.tiny**2
        return self.xp.sqrt((s + r * e) * (s + r * (1 + c)))

    def n(self, c: Number) -> Number:
        r, s, w = self.r, self.s, self._w(c, 1 - c)
        angle = self.xp.atan2(r * c, w)
        result = self.even_weight * (c * angle + r * c * c * (s * s / w - r * r / (1 + w)))
        return result if self.even else result + self.odd_weight * self.xp.minus_sine(angle)

    def drop(self, c: Number, e: Number) -> Number:
        xp, r, s, w1 = self.xp, self.r, self.s, self._w1
        positive = c > 0
        c_abs, e = abs(c), xp.where(positive, e, 1 + c)
        w, h = self._w(c_abs, e), e * (1 + c_abs)
        across = w + c_abs * w1
        sine, cosine = r * h / across, w * w1 + r * r * c_abs  # of asin r − asin r|c|
        beyond_sine = xp.minus_sine(xp.atan2(sine, cosine))
        even = (  # every term is positive
            e * xp.atan2(r * c_abs, w)
            + beyond_sine
            + w1 * sine * (w1 + r * sine / (1 + cosine))
            + r * s * s * h * (r * r / (w + w1) + w1) / (w * w1)
        )
        if self.even:
            return self.even_weight * even
        odd = beyond_sine + r**3 * e * (c * c / (1 + w) + c_abs / (1 + w1)) / across
        return xp.where(positive, self.even_weight * even + self.odd_weight * odd, self.total - self.n(c))

    def slopes(self, c: Number, e: Number) -> tuple[Number, Number]:
        x, w = self.r * c, self._w(c, e)
        y = self.s / w
        z = y / w
        dn = 0 if self._odd else self.even_weight * (self.xp.atan2(x, w) + x * y * (2 + z))
        if not self.even:
            dn = dn + self.odd_weight * self.r * x * x / (w * (1 + w))
        return dn, self._d2n(x, w, z)

    def _d2n(self, x: Number, w: Number, z: Number) -> Number:
        """With z = s/w²."""
        r = self.r
        d2n = self.even_weight * r * (1 + z * (2 * r + 3 * z))
        return (d2n if self.even else d2n + self.odd_weight * r * r * x / (w * w)) / w

    def curvatures(self, c: Number) -> tuple[Number, Number]:
        r, x, w = self.r, self.r * c, self._w(c, 1 - c)
        w2 = w * w
        z = self.s / w2
        d3n = self.even_weight * r * r * x * (1 + z * (6 * r + 15 * z))
        if not self.even:
            d3n = d3n + self.odd_weight * r**3 * (1 + 2 * x * x) / w2
        return self._d2n(x, w, z), d3n / (w2 * w)
