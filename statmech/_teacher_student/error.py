"""The generalization error at any overlaps, outside the ansatz."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from statmech._activations.base import Activation, check_activation, correlation
from statmech._core import checks
from statmech._core.checks import Array, Indices
from statmech._numerics.arithmetic import may_underflow

MAX_UNITS = 5000
_ROUNDING = 1e-5
"""How far a correlation that was summed in float32 may be off."""


@may_underflow
def error_from_overlaps(
    *,
    Q: ArrayLike,
    R: ArrayLike,
    T: ArrayLike | None = None,
    student: Activation,
    teacher: Activation | None = None,
) -> float:
    """The generalization error of any student against any teacher.

    Parameters
    ----------
    Q : array_like, shape (K, K)
        The student's overlaps wᵢ · wⱼ/N. The vectors need not be normalized.
    R : array_like, shape (K, M)
        The overlaps of the student's vectors with the teacher's.
    T : array_like, shape (M, M), optional
        The teacher's overlaps; orthonormal by default. K and M are at most 5000.
    student, teacher : Activation
        By default the teacher has the student's activation.

    Returns
    -------
    float
        ½ E[(σ − τ)²], with σ = Σ g(xᵢ)/√K and τ = Σ g*(yₘ)/√M. It is a difference of kernels, so its
        error is absolute: about 1e-15 (K + M) for closed forms, and 1e-12 (K + M) for others.

    Raises
    ------
    ValueError
        If no vectors have these overlaps, even allowing for the rounding of float32.

    Examples
    --------
    >>> import statmech as sm
    >>> error = sm.error_from_overlaps(Q=[[1]], R=[[0.6, 0.8]], student=sm.ReLU(), teacher=sm.GELU())
    >>> print(f"{error:.6f}")
    0.033512
    """
    student = check_activation("student", student)
    teacher = student if teacher is None else check_activation("teacher", teacher)
    R = checks.array("R", R, max_size=MAX_UNITS**2)
    if R.ndim != 2 or not all(1 <= size <= MAX_UNITS for size in R.shape):
        raise ValueError(f"R must be a K x M matrix with K and M from 1 to {MAX_UNITS}, got shape {R.shape}")
    K, M = R.shape
    Q, T = _gram("Q", Q, K), _gram("T", np.eye(M) if T is None else T, M)
    joint = np.block([[Q, R], [R.T, T]])
    _check_realizable("Q, R and T together", joint)

    variance = np.diag(joint)
    rho = correlation(joint, *np.broadcast_arrays(variance[:, None], variance))
    ours, theirs = np.arange(K), K + np.arange(M)

    def total(g: Activation, rows: Indices, other: Activation, columns: Indices) -> float:
        i, j = np.broadcast_arrays(rows[:, None], columns)
        return float(g._pair_mean(other, rho[i, j], variance[i], variance[j]).sum())

    squares = total(student, ours, student, ours) / K + total(teacher, theirs, teacher, theirs) / M
    return max(squares / 2 - total(student, ours, teacher, theirs) / math.sqrt(K * M), 0.0)


def _gram(name: str, matrix: ArrayLike, size: int) -> Array:
    matrix = checks.array(name, matrix, max_size=MAX_UNITS**2)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} must have shape {(size, size)} to match R, got {matrix.shape}")
    norms = np.sqrt(checks.array(f"the diagonal of {name}", np.diag(matrix), checks.NON_NEGATIVE))
    if np.any(np.abs(matrix - matrix.T) > _ROUNDING * np.outer(norms, norms)):
        raise ValueError(f"{name} must be symmetric")
    matrix = (matrix + matrix.T) / 2
    _check_realizable(name, matrix)
    return matrix


def _check_realizable(name: str, matrix: Array) -> None:
    """Overlaps of vectors are positive semidefinite. At unit norms, no long vector hides a fault."""
    norms = np.sqrt(np.diag(matrix))
    bound = np.outer(norms, norms)
    if np.all(np.abs(matrix) <= bound * (1 + _ROUNDING)):
        eigenvalues = np.linalg.eigvalsh(matrix / np.where(bound > 0, bound, 1))
        if eigenvalues[0] >= -_ROUNDING * math.sqrt(len(matrix)):
            return
    raise ValueError(f"{name} must be positive semidefinite: no vectors have these overlaps")
