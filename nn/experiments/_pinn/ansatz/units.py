"""The sizes of x, t and u in a problem, which a network needs to be of order 1."""

from __future__ import annotations

import numpy as np

from nn.experiments._pinn.equations.pde import PDE, tabulate
from statmech._core.checks import Array

_ROUNDING = 1e-12  # sin(π) is no measure of how large u gets
_EVEN = np.linspace(0, 1, 1025)
_OFF_ROUND_NUMBERS = (np.arange(1024) + 0.37) / 1024  # a mere warning must not trip over sin(x)/x at 0


def range_of_u(problem: PDE, shares: Array = _EVEN) -> tuple[float, float]:
    """The middle of the given values of u, and half their range. If they are all equal, that is 0.

    The values are taken at these `shares` of each side.
    """
    x, t = (np.interp(shares, (0, 1), ends) for ends in (problem.x, problem.t))
    duration = problem.t[1] - problem.t[0]
    values = [tabulate("initial", problem._initial, x)]
    if problem._velocity is not None:
        values.append(values[0] + duration * tabulate("initial_velocity", problem._velocity, x))
    if problem._boundary is not None:
        values.append(tabulate("boundary", problem._boundary, np.repeat(problem.x, len(t)), np.tile(t, 2)))
    low, high = min(map(np.min, values)), max(map(np.max, values))
    middle, half = (float(v) if abs(v) > _ROUNDING else 0.0 for v in ((high + low) / 2, (high - low) / 2))
    return middle, half if half > _ROUNDING * abs(middle) else 0.0


def units_of_u(problem: PDE) -> tuple[float, float]:
    """The origin and the unit in which the given values of u fill [−1, 1]."""
    middle, half = range_of_u(problem)
    return middle, half or abs(middle) or 1.0


def far_from_one(problem: PDE) -> list[str]:
    """In words, each of x, t and u that is too large, or varies too little, for an unscaled network."""
    middle, half = range_of_u(problem, _OFF_ROUND_NUMBERS)
    ranges = {"x": problem.x, "t": problem.t, "u": (middle - half, middle + half)}
    return [
        f"{name} runs from {low:.5g} to {high:.5g}"
        for name, (low, high) in ranges.items()
        if max(-low, high) > 10 or 0 < high - low < 0.1
    ]
