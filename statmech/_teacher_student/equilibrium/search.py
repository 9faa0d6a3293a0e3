"""Looking for the minima at one α: from fresh students, and from changes to the best so far."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import numpy as np

from statmech._core.checks import Array
from statmech._core.display import progress_bar
from statmech._teacher_student.equilibrium.landscape import Landscape, Minimum


def distinct(landscape: Landscape, states: Iterable[Minimum]) -> list[Minimum]:
    """One of each kind, lowest first. Of states that are alike or equally low, the first given leads."""
    kept: list[Minimum] = []
    for state in states:
        _admit(landscape, kept, state)
    return kept


def _admit(landscape: Landscape, kept: list[Minimum], state: Minimum) -> float:
    """Insert a state if it is new. Return its rank, or inf."""
    if any(landscape.same(state, other) for other in kept):
        return math.inf
    rank = next((n for n, other in enumerate(kept) if landscape.lower(state, other)), len(kept))
    kept.insert(rank, state)
    return rank


def search(
    landscape: Landscape,
    alpha: float,
    known: Iterable[Minimum],
    patience: int,
    keep: int,
    progress: bool = False,
) -> list[Minimum]:
    """The `keep` lowest minima, once `patience` trials in a row have added nothing to the lower half."""
    rng = np.random.default_rng(np.float64(alpha).view(np.uint64))
    kept, last_find = distinct(landscape, known), 0
    trials = itertools.count()
    for trial in progress_bar(trials, "Listing the minima") if progress else trials:
        if trial % 2 and kept:
            W = _changed(landscape, kept[min(rng.geometric(0.5), len(kept)) - 1].W, rng)
        else:
            W = _fresh(landscape, rng)
        if _admit(landscape, kept, landscape.relax(W, alpha)) < keep / 2:
            last_find = trial
        del kept[keep:]
        if trial - last_find >= patience:
            break
    return kept


def _fresh(landscape: Landscape, rng: np.random.Generator) -> Array:
    """A random student. In most, some units start on the teacher's units that they can cancel best."""
    K, M = landscape.K, landscape.M
    W = np.hstack([rng.standard_normal((K, M)) * rng.uniform(0.1, 2) / math.sqrt(M), np.eye(K)])
    v, disorder = landscape.pair.readout, rng.choice([1e-3, 0.1, 1])
    gains = landscape.pair.teacher_readout[:, None] * landscape.ends[K:]  # along each, and against it
    counts = np.array([0, rng.integers(K + 1), rng.integers(min(K, M) + 1), K])
    placed = rng.choice(counts, p=[0.2, 0.3, 0.25, 0.25])
    order = np.argsort(-np.abs(v) * rng.lognormal(0, disorder, K))
    for i in order[:placed]:
        scores = np.sign(v[i]) * gains + disorder * gains.std() * rng.standard_normal((M, 2))
        m, side = divmod(int(scores.argmax()), 2)
        sign = 1 - 2 * side
        W[i] = 0.3 * W[i] * np.repeat([0.2, 1], [M, K]) + sign * landscape.teacher[m]
        gains[m] -= v[i] * (landscape.ends[0] if sign > 0 else landscape.ends[0, ::-1])
    if rng.random() < 0.5:  # the others start alike
        W[order[placed:], :M] *= 0.01
    return W


def _changed(landscape: Landscape, W: Array, rng: np.random.Generator) -> Array:
    """A minimum with one change of those that lead from one division of labour to another."""
    K, M, B = landscape.K, landscape.M, landscape.teacher[:, : landscape.M]
    R, outside = W[:, :M] @ B.T, W[:, M:].copy()
    (i, j), (m, n) = np.resize(rng.permutation(K), 2), np.resize(rng.permutation(M), 2)
    match rng.integers(8):
        case 0:  # two units trade places
            R[[i, j]], outside[[i, j]] = R[[j, i]], outside[[j, i]]
        case 1:  # two of the teacher's units trade students
            R[:, [m, n]] = R[:, [n, m]]
        case 2:  # one of them passes from its best student to another
            i = np.argmax(np.abs(R[:, m]))
            R[[i, j], m] = R[[j, i], m]
        case 3:
            R[i], outside[i] = -R[i], -outside[i]
        case 4:  # a unit takes one of the teacher's, or its opposite
            R[i], outside[i] = rng.choice([-1, 1]) * B @ B[m], 0
        case 5:  # a unit joins another, or opposes it
            R[i], outside[i] = (sign := rng.choice([-1, 1])) * R[j], sign * outside[j]
        case 6:  # two units pool what they know
            R[[i, j]] = R[[i, j]].mean(axis=0)
        case _:
            R += rng.standard_normal((K, M)) * 10 ** rng.uniform(-1.5, 0) / math.sqrt(M)
    W = np.hstack([np.linalg.solve(B, R.T).T, np.linalg.cholesky(outside @ outside.T + 0.02 * np.eye(K))])
    return W + 1e-3 * rng.standard_normal(W.shape)
