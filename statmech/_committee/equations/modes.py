"""Stability among all Q and R with Q_ii = 1. Numbers in brackets are those of docs/equations.md.

The Hessian (34) splits by the representations of the permutation group, into blocks of at most 4 × 4.
The trivial block is the ansatz itself, and a state comes with its count.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from statmech._committee.equations.ansatz import State, chord
from statmech._committee.equations.model import Model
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
    _, d2n_S, m, m_R, m_S = chord(kernel, S, Delta, np.maximum(1 - Delta - S, 1e-17))
    # (33), with α₀b = 1/m on the curve. Annealing adds a term to the trivial block alone.
    alpha_b = np.where(Delta == 0, b * state.alpha / model.dilation(state.eps), 1 / m)
    lam = np.where(Delta == 0, 1 - alpha_b * d2n_S, alpha_b * Delta * m_S)
    omega, kappa = alpha_b * Delta * (m_R + m_S), alpha_b * kernel.slopes(state.C, 1 - state.C)[1]

    count += (K - 1) * (K - 2) // 2 * (lam < -_FLAT)  # antisymmetric
    # Symmetric, (35).
    count += max(K * (K - 3) // 2, 0) * _negatives([lam, kappa / 2], [[-2 * Delta, 1 + zero]], [2 * b])

    # Standard, (36), in x₁, x₂, x₃ and y. K = 2 has no x₁ or y, so there they are made stable.
    d = np.array([eta, K**-0.5, K**-0.5, 0])
    ell = [
        [-2 * Delta, zero, zero, zero - 2 / math.sqrt(K)],
        [zero, -u, -Delta, eta + zero],
        [zero, zero, 1 + zero, zero],
    ]
    soft = [lam, lam, lam - 1, kappa] if K > 2 else [1 + zero, lam, lam - 1, 1 + zero]
    coupling = -omega[:, None, None] * np.outer(d, d)
    return count + (K - 1) * _negatives(soft, ell, [2 * b, a, a / b], coupling)


def _negatives(soft: list[Array], ell: list[list[Array]], c: list[Array], coupling: Any = 0) -> Any:
    """Count the negative eigenvalues of diag(soft) + coupling + Σ ℓᵢℓᵢᵀ/cᵢ, by (37)."""
    size = len(soft)
    diagonal = np.array([*soft, *(-c_i for c_i in c)]).T
    bordered = diagonal[:, :, None] * np.eye(diagonal.shape[1])
    bordered[:, :size, :size] += coupling + _FLAT * np.eye(size)
    bordered[:, size:, :size] = np.transpose(ell, (2, 0, 1))  # eigvalsh reads the lower triangle
    return (np.linalg.eigvalsh(bordered) < 0).sum(axis=1) - len(c)
