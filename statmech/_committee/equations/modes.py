"""Stability among all Q and R with Q_ii = 1.

Relabelling students and teachers together leaves a state of the ansatz as it is, so the Hessian of
βf splits by the representations of the permutation group, into blocks of at most 4 × 4:

    representation    copies          spanned by
    trivial           1               the ansatz itself
    antisymmetric     (K−1)(K−2)/2    R
    symmetric         K(K−3)/2        R and Q
    standard          K−1             three patterns of R, and one of Q

Each block is soft + Σ lᵢlᵢᵀ/cᵢ, where the compliances cᵢ are as small as a and b. The matrix
[[soft, l], [lᵀ, −c]] has one more negative eigenvalue for each lᵢ, and no large entries.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from statmech._committee.equations.annealed import Model
from statmech._committee.equations.ansatz import State, chord
from statmech._core.checks import Array

_FLAT = 1e-12
"""A curvature below this is a flat direction, such as the rotations that x² does not notice."""


def count_unstable(model: Model, state: State) -> Any:
    """The number of negative eigenvalues of the Hessian, at states that all exist."""
    K, kernel = int(model.K), model.kernel
    count = state.unstable.astype(np.int64)
    if K == 1:
        return count
    Delta, S, a, b = state.Delta, state.S, state.a, state.b
    u, zero, eta = Delta + K * S, 0 * b, math.sqrt(1 - 2 / K)
    _, second, m, m_R, m_S = chord(kernel, S, Delta, np.maximum(1 - Delta - S, 1e-17))
    # All blocks are multiplied by b. Annealing adds a term to the trivial block alone.
    weight = np.where(Delta == 0, b * state.alpha / (1 + 2 * model.beta * state.eps), 1 / m)
    across = np.where(Delta == 0, 1 - weight * second, weight * Delta * m_S)  # 1 − αb k″(S)
    own, mutual = weight * Delta * (m_R + m_S), weight * kernel.slopes(state.C, 1 - state.C)[1]

    count += (K - 1) * (K - 2) // 2 * (across < -_FLAT)
    count += max(K * (K - 3) // 2, 0) * _negatives([across, mutual / 2], [[-2 * Delta, 1 + zero]], [2 * b])

    # The coordinates: R along the symmetric pattern of Q, along rows, along columns; and Q.
    diagonal = np.array([eta, K**-0.5, K**-0.5, 0])
    stiff = [
        [-2 * Delta, zero, zero, zero - 2 / math.sqrt(K)],
        [zero, -u, -Delta, eta + zero],
        [zero, zero, 1 + zero, zero],
    ]
    soft = [across, across, across - 1, mutual] if K > 2 else [1 + zero, across, across - 1, 1 + zero]
    coupling = -own[:, None, None] * np.outer(diagonal, diagonal)
    return count + (K - 1) * _negatives(soft, stiff, [2 * b, a, a / b], coupling)


def _negatives(
    soft: list[Array], stiff: list[list[Array]], compliances: list[Array], coupling: Any = 0
) -> Any:
    """Count the negative eigenvalues of diag(soft) + coupling + Σ lᵢlᵢᵀ/cᵢ."""
    size = len(soft)
    diagonal = np.array([*soft, *(-c for c in compliances)]).T
    bordered = diagonal[:, :, None] * np.eye(diagonal.shape[1])
    bordered[:, :size, :size] += coupling + _FLAT * np.eye(size)
    bordered[:, size:, :size] = np.transpose(stiff, (2, 0, 1))  # eigvalsh reads the lower triangle
    return (np.linalg.eigvalsh(bordered) < 0).sum(axis=1) - len(compliances)
