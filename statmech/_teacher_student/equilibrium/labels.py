"""Which unit is which. Of the equivalent copies of a new phase, the nearest to the old one is chosen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from statmech._activations.base import Activation
from statmech._core.checks import Array
from statmech._teacher_student.networks import Networks


class Labels(NamedTuple):
    """A symmetry of the pair, as two matrices that permute units and may reverse their vectors."""

    student: Array
    teacher: Array

    def apply(self, Q: Array, R: Array) -> tuple[Array, Array]:
        """The overlaps under these labels, for any leading axes."""
        return self.student @ Q @ self.student.T, self.student @ R @ self.teacher.T


def _exchanges(g: Activation, readout: Array) -> Array:
    """Whether unit i can take the place of unit j, [0] as it is and [1] with its vector reversed."""
    x = np.array([0.3, 0.9, 1.7, 3.1])
    here, mirrored = g(x) - g(0), g(-x) - g(0)
    signs = [sign for sign in (1, -1) if np.allclose(mirrored, sign * here, 0, 1e-13 * np.abs(here).max())]
    equal = [np.isclose(readout[:, None], sign * readout, 1e-13, 0) for sign in (1, *signs[:1])]
    return np.array([equal[0], equal[1] if signs else np.zeros_like(equal[0])])


def _assign(scores: Array, allowed: Array) -> Array:
    """The allowed signed permutation P with the largest Σ P_ij scores_ij."""
    signed = np.where(allowed, [scores, -scores], -np.inf)
    i, j = scipy.optimize.linear_sum_assignment(signed.max(axis=0), maximize=True)
    P = np.zeros(scores.shape)
    P[i, j] = 1 - 2 * signed.argmax(axis=0)[i, j]
    return P


def relabel(pair: Networks, labels: Labels, old: Array, new: Array, later: Array) -> Labels:
    """The labels under which the R of a `new` phase is nearest to the `old` one, which has `labels` on it.

    Where the old phase is too symmetric to decide, the R from `later` in the new phase is made diagonal.
    """
    rows, magnitudes = _exchanges(pair.student, pair.readout), np.sort(np.abs(pair.T), axis=1)
    alike = np.isclose(magnitudes[:, None], magnitudes, 1e-13, 0).all(axis=2)
    columns = _exchanges(pair.teacher, pair.teacher_readout) & alike
    i, m = np.ogrid[1 : pair.K + 1, 1 : pair.M + 1]
    taste = 1e-6 * ((i - m) % min(pair.K, pair.M) == 0) * (1 + 1 / (i * m))
    targets, sources = np.array([old, taste]), np.array([new, later**3])

    def score(candidate: Labels) -> float:
        return float(np.sum(targets * (candidate.student @ sources @ candidate.teacher.T)))

    def students(teacher: Array) -> Labels:
        return Labels(_assign((targets @ teacher @ sources.mT).sum(axis=0), rows), teacher)

    # Either side is an assignment problem once the other is fixed, so they take turns, from several starts.
    profiles = [np.sort(np.abs(R), axis=0) for R in (old, new)]
    guesses = [profiles[0].T @ profiles[1], *np.random.default_rng(0).random((8, pair.M, pair.M))]
    candidates = [students(labels.teacher)]
    for teacher in [labels.teacher, *(_assign(guess, columns) for guess in guesses)]:
        for _ in range(4):
            teacher = _assign((targets.mT @ students(teacher).student @ sources).sum(axis=0), columns)
        if np.allclose(teacher @ pair.T @ teacher.T, pair.T, 1e-13, 0):
            candidates.append(students(teacher))
    return max(candidates, key=score)
