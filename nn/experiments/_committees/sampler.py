"""Langevin dynamics with inertia and a Metropolis correction, on a product of spheres.

The noise and friction act between short frictionless trajectories, each of which is accepted or
rejected whole: generalized hybrid Monte Carlo, with the free motion along great circles. The step
therefore sets the speed of the chain, and has no effect on its distribution.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from statmech import ConvergenceError
from statmech._core.checks import Array

ACCEPTANCE = 0.85
PERSISTENCE = 0.6  # the part of the velocity that friction leaves from one trajectory to the next
_FIRST_STEP = 0.02
_LONGEST_STEP = 0.3  # with few examples any step is accepted, but a weight's own range is only 1
_SHORTEST_STEP = 1e-6  # float32 fields resolve no less


class Energy(Protocol):
    def __call__(self, w: Array) -> float: ...

    def gradient(self, w: Array) -> Array:
        """Any approximation will do, if it depends on w alone."""


class Sample(NamedTuple):
    w: Array
    energy: float
    accepted: bool


def onto_spheres(w: Array) -> Array:
    """Scale each row to the length √N."""
    return w / np.sqrt(_mean_product(w, w))


def sample(energy: Energy, beta: float, w: Array, burn_in: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Yield the state after each trajectory, without end. The step adapts during `burn_in` of them."""
    # The mode in which all units move together is about K times stiffer than the rest, and limits the step.
    length = math.ceil(3 * math.sqrt(len(w)))
    E, force = energy(w), _tangent(w, -beta * energy.gradient(w))
    velocity = _tangent(w, rng.standard_normal(w.shape))
    step = _FIRST_STEP
    log_steps: list[float] = []
    while True:
        noise = _tangent(w, rng.standard_normal(w.shape))
        velocity = PERSISTENCE * velocity + math.sqrt(1 - PERSISTENCE**2) * noise
        # A fixed duration could resonate with a mode, and leave it where it was.
        new_w, new_velocity, new_force = _trajectory(
            energy, beta, w, velocity, force, step * rng.uniform(0.7, 1.3), length
        )
        new_E = energy(new_w)
        excess = beta * (new_E - E) + (np.sum(new_velocity**2) - np.sum(velocity**2)) / 2
        if not math.isfinite(excess):
            raise ConvergenceError(
                "the chain diverged: the training error or its gradient is not finite; "
                "check that the activation is finite and of moderate size, or use g.normalized()"
            )
        probability = math.exp(-max(excess, 0))
        if accepted := rng.random() < probability:
            w, velocity, force, E = new_w, new_velocity, new_force, new_E
        else:
            velocity = -velocity  # detailed balance needs it, since the velocity persists

        if len(log_steps) < burn_in:
            gain = max(2 / math.sqrt(1 + len(log_steps)), 0.2) if probability else 1.0
            step = min(step * math.exp(gain * (probability - ACCEPTANCE)), _LONGEST_STEP)
            log_steps.append(math.log(step))
            if len(log_steps) == burn_in:
                step = math.exp(np.mean(log_steps[burn_in // 2 :]))
            if step < _SHORTEST_STEP:
                raise ConvergenceError(
                    f"the chain diverged at every step down to {_SHORTEST_STEP:g}: the training error is "
                    "too steep; lower beta or alpha, or use g.normalized()"
                )
        yield Sample(w, E, accepted)


def _trajectory(
    energy: Energy, beta: float, w: Array, velocity: Array, force: Array, step: float, length: int
) -> tuple[Array, Array, Array]:
    """Leapfrog steps, which are reversible and preserve volume whatever the force."""
    for _ in range(length):
        velocity = velocity + step / 2 * force
        rate = np.sqrt(_mean_product(velocity, velocity))  # each vector's angular speed
        cosine, sine = np.cos(step * rate), np.sin(step * rate)
        w, velocity = cosine * w + sine / rate * velocity, cosine * velocity - sine * rate * w
        w = onto_spheres(w)  # only rounding takes it off them
        force = _tangent(w, -beta * energy.gradient(w))
        velocity = velocity + step / 2 * force
    return w, _tangent(w, velocity), force


def _tangent(w: Array, v: Array) -> Array:
    return v - _mean_product(w, v) * w


def _mean_product(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[:, None] / a.shape[1]
