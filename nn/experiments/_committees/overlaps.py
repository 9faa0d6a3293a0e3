"""The order parameters and the generalization error of one student."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from nn.experiments._committees.sampler import onto_spheres
from statmech import Activation
from statmech._core.checks import Array


class Observer:
    """Measures students on their spheres against an orthonormal teacher with the activation g."""

    def __init__(self, g: Activation, K: int, N: int) -> None:
        self.g, self.K, self.N = g, K, N
        self._pairs = np.triu_indices(K, 1)
        self._constant = float(K * g.kernel(1) + K * (K - 1) / 2 * g.kernel(0))
        x = np.linspace(0, 6, 101)
        self._even = bool(np.abs(g(x) - g(-x)).max() <= 1e-12 * np.ptp(g(x)))

    def __call__(self, w: Array, teacher: Array) -> tuple[float, float, float, float]:
        """R, S, C and ε_g. The last is exact for these very vectors: it assumes no symmetry among them."""
        Q, R = w @ w.T / self.N, w @ teacher.T / self.N
        k = self.g.kernel(np.concatenate([Q[self._pairs], R.ravel()]))
        eps_g = (self._constant + k[: -R.size].sum() - k[-R.size :].sum()) / self.K
        return *self._order_parameters(Q, R), max(eps_g, 0.0)

    def replica_overlap(self, w: Array, other: Array) -> float:
        """q: the R that one student has with another in the teacher's place."""
        return self._order_parameters(w @ w.T / self.N, w @ other.T / self.N)[0]

    def matching_bias(self) -> float:
        """The mean R − S of students that know nothing, by Monte Carlo to about 2%."""
        if self.K == 1:
            return 0.0
        rng, total = np.random.default_rng(0), 0.0
        draws = math.ceil(4000 / self.K**2)
        for _ in range(draws):
            w = onto_spheres(rng.standard_normal((self.K, self.N))) / math.sqrt(self.N)
            R, S, _ = self._order_parameters(w @ w.T, w[:, : self.K])
            total += R - S
        return total / draws

    def _order_parameters(self, Q: Array, R: Array) -> tuple[float, float, float]:
        """Pair the units for the largest R. If g is even, w and −w are one unit, and either may count."""
        match = linear_sum_assignment(np.abs(R) if self._even else R, maximize=True)
        if self._even:
            signs = np.where(R[match] < 0, -1, 1)[:, None]
            Q, R = signs * Q * signs.T, signs * R
        own = float(R[match].sum())
        if self.K == 1:
            return own, 0.0, 0.0
        return own / self.K, (R.sum() - own) / (R.size - self.K), float(Q[self._pairs].mean())
