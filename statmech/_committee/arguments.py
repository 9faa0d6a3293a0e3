"""The limits on what users pass to a committee's solvers, and how long arrays are fed to them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statmech._core import checks
from statmech._core.checks import Array

WIDTH: checks.Rule = (
    "an integer from 1 to 1e9, or inf",
    lambda K: (K == math.inf) | ((K >= 1) & (K <= 1e9) & (K == np.floor(K))),
)
BETA = checks.between(0, 1000)
NOISE: checks.Rule = ("non-negative and at most 1000", lambda s: (s >= 0) & (s <= 1000))
MAX_POINTS = 50_000_000
_CHUNK = 4096  # α at a time: the solver's arrays then stay in the cache
_ROUNDING = 1e-12  # how far outside the possible overlaps rounding may put a real network


def check_overlaps(K: float, R: ArrayLike, S: ArrayLike, C: ArrayLike) -> tuple[Array, ...]:
    """R, S, C, a, b and 1 − u, if some network has these overlaps."""
    unit: checks.Rule = ("an overlap, in [-1, 1]", lambda x: np.abs(x) <= 1 + _ROUNDING)
    given = {name: checks.array(name, x, unit) for name, x in (("R", R), ("S", S), ("C", C))}
    R, S, C = (np.clip(x, -1, 1) for x in checks.broadcast(**given))
    if K == math.inf:
        for name in "SC":
            checks.array(name, given[name], ("0 at K = inf", lambda x: x == 0))
    others = K - 1 if K < math.inf else 0
    if not others:
        S, C = 0 * S, 0 * C
    e_u = 1 - R - others * S
    a, b = others * C + e_u * (2 - e_u), (1 - R + S) * (1 + R - S) - C
    impossible = np.minimum(a / (1 + others * np.abs(C)), b) < -_ROUNDING
    if impossible.any():
        worst = ", ".join(f"{name} = {x[impossible][0]:g}" for name, x in zip("RSC", (R, S, C), strict=True))
        raise ValueError(
            "R, S and C must be the overlaps of a network, with C <= 1 - (R - S)^2 and "
            f"1 + (K-1) C >= (R + (K-1) S)^2, got {worst} at K = {K}"
        )
    return R, S, C, np.maximum(a, 0), np.maximum(b, 0), e_u


def in_chunks(f: Callable[..., Any], *arrays: Array) -> Any:
    """Apply f, whose last axis is elementwise, to arrays of one shape in pieces."""
    flat, shape = [x.ravel() for x in arrays], arrays[0].shape
    with np.errstate(all="ignore"):  # the solvers step through NaN and inf on purpose
        head = f(*(x[:_CHUNK] for x in flat))
        result = np.empty((*head.shape[:-1], flat[0].size), head.dtype)
        result[..., :_CHUNK] = head
        for start in range(_CHUNK, flat[0].size, _CHUNK):
            result[..., start : start + _CHUNK] = f(*(x[start : start + _CHUNK] for x in flat))
    return result.reshape((*head.shape[:-1], *shape))
