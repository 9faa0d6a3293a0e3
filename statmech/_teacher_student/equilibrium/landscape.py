"""A pair's free energy as the search sees it: states, and the way down to them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from statmech._core.checks import Array
from statmech._core.errors import ConvergenceError
from statmech._gaussian.angle_table import angle_table
from statmech._gaussian.averages import two_point
from statmech._teacher_student.networks import Networks


class Minimum(NamedTuple):
    """A local minimum. `error` and `f` leave out what is the same for all students."""

    alpha: float
    W: Array
    """The student's vectors; see `geometry`."""
    motion: Array
    """dW/d ln α."""
    error: float
    f: float
    """βf/K, whose derivative in α is `error`."""
    left_saddle: bool
    """Whether the way here led past a stationary state that is unstable."""


class Landscape:
    """ε_g = floor + constant + Σ coupling · k(c), over the correlations c of the student with all units.

    The kernels k leave out the means of the activations, whose whole effect is the floor.
    """

    def __init__(self, pair: Networks) -> None:
        self.pair, self.K, self.M = pair, pair.K, pair.M
        K, v, u, variances = pair.K, pair.readout, pair.teacher_readout, np.diag(pair.T)
        self.norms = np.sqrt(variances)
        self.teacher = np.zeros((pair.M, K + pair.M))
        """The teacher's unit vectors."""
        self.teacher[:, : pair.M] = np.linalg.cholesky(pair.T / np.outer(self.norms, self.norms))

        units = [(pair.student, 1.0)] * K + [(pair.teacher, q) for q in variances.tolist()]
        kinds = list(dict.fromkeys(units))
        kind = np.array([kinds.index(unit) for unit in units])
        edges, tables = zip(*(angle_table(pair.student, *unit) for unit in kinds), strict=True)
        # One search finds a panel in any table, since the key of table n is 4n + θ.
        rows = [np.array([4 * n + e[:-1], e[:-1], np.diff(e) / 2]).T for n, e in enumerate(edges)]
        self._panels, self._table = (np.ascontiguousarray(np.concatenate(x)) for x in (rows, tables))
        weights = np.outer(v, np.append(v, -u))
        sizes = np.abs(weights) * np.array([np.abs(t[..., 1]).sum(axis=1).max() for t in tables])[kind]
        self._coupling = np.array([weights, np.broadcast_to(4.0 * kind, weights.shape), sizes])
        self.size = float(sizes.sum())
        """Of the terms of ε_g, and so of its rounding."""
        self.strength = float(K * sizes.sum(axis=1).max())
        """At α far below 1/strength, the entropy alone shapes the free energy."""

        signs = (-1.0) ** np.arange(self._table.shape[1])
        self.ends = np.array([(t[0, :, 0] @ signs, t[-1, :, 0].sum()) for t in tables])[kind]
        """k(1) and k(−1) of a student's unit with each unit."""
        own = two_point(pair.teacher, pair.teacher, pair.T, variances[:, None], variances)[0]
        own = np.where(pair.T == 0, 0, own - np.outer(pair._teacher_means, pair._teacher_means))
        self.constant = float(v @ v * self.ends[0, 0] + u @ own @ u) / 2
        self._probe = np.random.default_rng(0).standard_normal((K, K + pair.M))

    def blur(self, alpha: float) -> float:
        """The rounding in βf/K."""
        return 1e-15 * (alpha * self.size + math.log(3 + alpha * self.size))

    def relax(self, W: Array, alpha: float, *, prove: bool = True) -> Minimum:
        """The minimum below W. Without `prove` a symmetric W may end on a saddle, and there is no motion."""
        from statmech._teacher_student.equilibrium.descent import descend

        K, probe = self.K, self._probe if prove else self._probe[:0]
        arrays = self.teacher, self._coupling, self._panels, self._table, probe
        out = np.array([W, W], order="C")
        error, log_det, left_saddle, converged = descend(out, alpha * K, *arrays, K * self.blur(alpha))
        if not converged:
            raise ConvergenceError(
                f"the descent to a minimum did not converge at alpha = {alpha:g} for {self.pair}: "
                "its free energy is too flat there, so try a smaller alpha or narrower networks"
            )
        return Minimum(alpha, out[0], out[1], error, alpha * error - log_det / K, left_saddle)

    def carry(self, state: Minimum, alpha: float) -> Minimum:
        """The minimum that a state turns into at another α."""
        step = state.motion * math.log(alpha / state.alpha)
        # Where a branch is about to end, its motion is no guide.
        room = 0.5 * np.linalg.norm(state.W[:, self.M :], axis=1) / (np.linalg.norm(step, axis=1) + 1e-300)
        return self.relax(state.W + step * min(1, room.min()), alpha)

    def same(self, one: Minimum, two: Minimum) -> bool:
        """Whether a symmetry, of whatever kind, makes two minima at one α alike: both f and ε_g agree."""
        blur = self.blur(one.alpha)
        return abs(one.f - two.f) <= 10 * blur and abs(one.error - two.error) * one.alpha <= 1e-9 + 1e3 * blur

    def lower(self, one: Minimum, two: Minimum) -> bool:
        """Whether the first of two minima at one α is lower by more than rounding."""
        return one.f < two.f - 10 * self.blur(one.alpha)

    def overlaps(self, W: Array) -> tuple[Array, Array]:
        """Q and R, for any leading axes."""
        Q = W @ W.mT
        Q[..., range(self.K), range(self.K)] = 1
        return Q, W @ self.teacher.T * self.norms
