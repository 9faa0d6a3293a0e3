"""What is to be trained, from where and how fast: checked once, for the theory and for the simulation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from statmech._core import checks
from statmech._core.checks import Array, Seed
from statmech._core.errors import ConvergenceError
from statmech._teacher_student.networks import Networks, check_overlaps

MAX_WIDTH = 50
MAX_TIMES = 10**6
_DEFAULT_Q, _DEFAULT_N = 0.1, 1000
"""The default start is a random student with this squared norm, in this many dimensions."""
_RATE: checks.Rule = ("positive and between 1e-30 and 1e30", lambda x: (x >= 1e-30) & (x <= 1e30))
_OPTIONAL_RATE: checks.Rule = ("non-negative and at most 1e30", lambda x: (x >= 0) & (x <= 1e30))


@dataclass(frozen=True)
class Training:
    """The checked arguments of `TeacherStudent.online`."""

    pair: Networks
    t: Array
    learning_rate: float
    Q: Array
    R: Array
    weight_decay: float
    readout_rate: float

    @property
    def usual_variance(self) -> float:
        """The size of the overlaps of a run that does not diverge."""
        return max(1.0, self.Q.max(), self.pair.T.max())

    @property
    def runaway_variance(self) -> float:
        """Past this Qᵢᵢ, a run has diverged."""
        return 1e9 * self.usual_variance

    @property
    def advice(self) -> str:
        """The end of a message about divergence."""
        readout = f", or readout_rate = {self.readout_rate:g}" if self.readout_rate else ""
        return f"lower the learning rate, learning_rate = {self.learning_rate:g}{readout}"

    def diverged(self, t: float) -> ConvergenceError:
        """The error for a run that left the range at time t."""
        return ConvergenceError(f"the student's weights diverged near t = {t:.4g}: {self.advice}")


def check_learnable(pair: Networks) -> None:
    """Refuse a pair that gradient descent, or this solver, cannot take."""
    if not pair.student.continuous:
        raise ValueError(f"student must have no jump, or it has no gradient to descend, got {pair.student}")
    checks.size("K, for online learning,", pair.K, MAX_WIDTH)
    checks.size("M, for online learning,", pair.M, MAX_WIDTH)


def check_training(
    pair: Networks,
    t: ArrayLike,
    learning_rate: float,
    Q: ArrayLike | None,
    R: ArrayLike | None,
    weight_decay: float,
    readout_rate: float,
    rng: Seed,
) -> Training:
    """Check the arguments, and draw what is missing of the start."""
    check_learnable(pair)
    t = checks.array("t", t, checks.NON_NEGATIVE, max_size=MAX_TIMES).copy()
    checks.size("the number of times t, times K (K + M),", t.size * pair.K * (pair.K + pair.M))
    learning_rate = checks.scalar("learning_rate", learning_rate, _RATE)
    weight_decay = checks.scalar("weight_decay", weight_decay, _OPTIONAL_RATE)
    readout_rate = checks.scalar("readout_rate", readout_rate, _OPTIONAL_RATE)
    Q, R = _start(pair, Q, R, checks.generator(rng))
    return Training(pair, t, learning_rate, Q, R, weight_decay, readout_rate)


def square_root(matrix: Array) -> Array:
    """The symmetric square root of the positive part of a symmetric matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)


def _start(
    pair: Networks, Q: ArrayLike | None, R: ArrayLike | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    K, M, T = pair.K, pair.M, pair.T
    Q, R = _matrix("Q", Q, (K, K)), _matrix("R", R, (K, M))
    if Q is None or R is None:
        # The teacher spans the first M of these dimensions.
        w = rng.standard_normal((K, _DEFAULT_N)) * math.sqrt(_DEFAULT_Q / _DEFAULT_N)
        if Q is not None:
            Q, _ = check_overlaps(Q, np.zeros((K, M)), T, K)
            w = square_root(Q) @ np.linalg.solve(square_root(w @ w.T), w)
        R = w[:, :M] @ np.linalg.cholesky(T).T if R is None else R
        Q = R @ np.linalg.solve(T, R.T) + w[:, M:] @ w[:, M:].T if Q is None else Q
    Q, R = check_overlaps(Q, R, T, K)
    # That check lets the rounding of float32 pass, which here would grow or make ε_g negative.
    values, vectors = np.linalg.eigh(Q - R @ np.linalg.solve(T, R.T))
    deficit = vectors * np.where(values < -1e-14 * Q.max(), -values, 0) @ vectors.T
    return Q + (deficit + deficit.T) / 2, R.copy()


def _matrix(name: str, value: ArrayLike | None, shape: tuple[int, int]) -> Array | None:
    if value is None:
        return None
    matrix = checks.array(name, value, checks.between(-1e30, 1e30), max_size=MAX_WIDTH**2)
    if matrix.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {matrix.shape}")
    return matrix
