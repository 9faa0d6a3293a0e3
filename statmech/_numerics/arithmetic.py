"""The arithmetic that formulas are written against, so that one text serves floats and mpmath."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from statmech._core.errors import ConvergenceError
from statmech._numerics.roots import bracketed_newton, where

Number = Any
"""A float, a float array or an mpmath number."""

may_underflow = np.errstate(under="ignore")
"""A decorator for code that reaches into Gaussian tails, for users who have NumPy raise on underflow."""

_SINE_TAIL = [(-1) ** j / math.factorial(2 * j + 3) for j in reversed(range(8))]
AVERAGING_RULE = _NODES, _WEIGHTS = np.array(legendre.leggauss(5)) / 2
"""The nodes on [−½, ½] and the weights of an average over a narrow interval."""


class Floats:
    """Elementwise double precision."""

    pi: Number = math.pi
    sqrt: Any = np.sqrt
    exp: Any = np.exp
    log: Any = np.log
    expm1: Any = np.expm1
    log1p: Any = np.log1p
    tanh: Any = np.tanh
    atan2: Any = np.arctan2
    where: Any = staticmethod(where)
    root: Any = staticmethod(bracketed_newton)
    tiny: Number = 1e-40
    """Keeps a vanishing denominator from zero; its seventh power still is a double."""
    narrow: Number = 0.02
    """Over a narrower interval, a divided difference is an integral of the derivative."""

    def number(self, x: Number) -> Number:
        return x

    def minus_sine(self, x: Number) -> Number:
        """x − sin x, by its series where the two cancel."""
        square, series = x * x, _SINE_TAIL[0]
        for coefficient in _SINE_TAIL[1:]:
            series = series * square + coefficient
        return where(square < 0.5, series * square * x, x - np.sin(x))

    def averages(self, f: Callable[[Number], tuple[Number, Number]], start: Number, width: Number) -> Number:
        """f returns y and z at start + x · width. Average y, z and (x − ½) z over x in [0, 1]."""
        y, z = f(start + np.multiply.outer(_NODES + 0.5, width))
        return _WEIGHTS @ y, _WEIGHTS @ z, (_WEIGHTS * _NODES) @ z * (width != 0)


class Digits(Floats):
    """One mpmath number at a time. Spare digits absorb what cancels."""

    def __init__(self, dps: int) -> None:
        import mpmath

        self.mp = mp = mpmath.MPContext()  # leaves the user's global precision alone
        mp.dps = dps
        self.pi, self.sqrt, self.exp, self.log = +mp.pi, mp.sqrt, mp.exp, mp.log
        self.expm1, self.log1p, self.tanh, self.atan2 = mp.expm1, mp.log1p, mp.tanh, mp.atan2
        self.where = lambda condition, yes, no: yes if condition else no
        self.root = self._newton
        self.tiny = self.narrow = mp.eps

    def number(self, x: Number) -> Number:
        return self.mp.mpf(float(x))

    def export(self, x: Number, dps: int) -> Number:
        """x as an ordinary `mpmath.mpf` of `dps` digits, whatever the global precision is."""
        import mpmath

        return mpmath.mpf(self.mp.mpf(x), dps=dps)

    def minus_sine(self, x: Number) -> Number:
        return x - self.mp.sin(x)

    def averages(self, f: Callable[[Number], tuple[Number, Number]], start: Number, width: Number) -> Number:
        return *f(start), 0

    def _newton(
        self, f: Callable[[Number], tuple[Any, ...]], x: Number, *_: Any, **__: Any
    ) -> tuple[Any, Any]:
        """Polish a root that floats have found; see `bracketed_newton`."""
        last_x = last_value = None
        for _step in range(200):
            value, slope, _extra = f(x)
            if slope is None:
                slope = (value - last_value) / (x - last_x) if last_x is not None else value / (x * 1e-12)
            step = value / slope if value else 0
            if abs(step) <= abs(x) * self.mp.eps**0.5:
                return x - step, f(x - step)[2]
            last_x, last_value, x = x, value, x - step
        raise ConvergenceError("the arbitrary-precision solver did not converge; try a larger dps")


FLOATS = Floats()
