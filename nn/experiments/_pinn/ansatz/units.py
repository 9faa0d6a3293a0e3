"""The sizes of x, t and u in a problem, which a network needs to be of order 1."""

from __future__ import annotations

import numpy as np

from nn.experiments._pinn.equations.pde import PDE, tabulate

_ROUNDING = 1e-12  # sin(π) is no measure of how large u gets


def range_of_u(problem: PDE) -> tuple[float, float]:
    """The middle of the given values of u, and half their range. If they are all equal, that is 0."""
    x, t = np.linspace(*problem.x, 1025), np.linspace(*problem.t, 1025)
    values = [tabulate("initial", problem._initial, x)]
    if problem._velocity is not None:
        values.append(values[0] + (t[-1] - t[0]) * tabulate("initial_velocity", problem._velocity, x))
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
    middle, half = range_of_u(problem)
    ranges = {"x": problem.x, "t": problem.t, "u": (middle - half, middle + half)}
    return [
        f"{name} runs from {low:.6g} to {high:.6g}"
        for name, (low, high) in ranges.items()
        if max(-low, high) > 10 or 0 < high - low < 0.1
    ]
