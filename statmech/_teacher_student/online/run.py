"""From a checked `Training` to its curve."""

from __future__ import annotations

import warnings

import numpy as np

from statmech._core.checks import Array
from statmech._teacher_student.online.result import OnlineCurve
from statmech._teacher_student.online.training import Training

_CHECKS, _CHECK_SHARE = 3, 4
"""To estimate the error of sampling, this many runs are made again, each with 1/4 as many new points."""


def learn(training: Training) -> OnlineCurve:
    """See `TeacherStudent.online`."""
    from statmech._teacher_student.online.equations import SAMPLES, Equations  # These load numba and
    from statmech._teacher_student.online.integrate import integrate  # SciPy's integrators.

    times, index = np.unique(training.t, return_inverse=True)

    def solve(equations: Equations) -> tuple[Array, Array, Array]:
        states, steps = integrate(equations, times)
        return states, np.array([equations.error(state) for state in states]), steps

    equations = Equations(training)
    states, eps_g, steps = solve(equations)
    _warn_if_diverging(training, *steps.T)
    variances = np.zeros((2, len(times)))
    for seed in range(0 if equations.exact else _CHECKS):
        other_states, other_eps_g, _ = solve(Equations(training, SAMPLES // _CHECK_SHARE, seed + 1))
        variances += [(other_eps_g - eps_g) ** 2, np.max((other_states - states) ** 2, axis=1, initial=0)]
    eps_g_err, overlap_err = np.sqrt(variances / _CHECKS)

    index = index.reshape(training.t.shape)
    Q, R, readout = equations.overlaps(states[index])
    return OnlineCurve(
        t=training.t[()],
        eps_g=eps_g[index],
        eps_g_err=eps_g_err[index],
        Q=Q,
        R=R,
        readout=readout,
        pair=training.pair,
        learning_rate=training.learning_rate,
        weight_decay=training.weight_decay,
        readout_rate=training.readout_rate,
        overlap_err=overlap_err[index],
        _steps=steps[:, :2],
    )


def _warn_if_diverging(training: Training, t: Array, eps_g: Array, largest: Array) -> None:
    """The weights of a bounded activation diverge only as a power of t, so they stay in range for long."""
    eps_before, largest_before = (np.interp(t[-1] / 2, t, values) for values in (eps_g, largest))
    if (
        largest[-1] > max(30 * training.usual_variance, 1.4 * largest_before)
        and eps_g[-1] > 0.99 * eps_before
    ):
        warnings.warn(
            f"the student's weights are diverging, with overlaps of {largest[-1]:.3g} at t = {t[-1]:.4g}: "
            f"{training.advice}",
            RuntimeWarning,
            stacklevel=5,
        )
