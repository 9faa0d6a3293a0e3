"""The generalization error at any overlaps, outside the ansatz."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from statmech._activations.base import Activation, check_activation
from statmech._core import checks
from statmech._core.checks import Array
from statmech._gaussian.averages import two_point
from statmech._numerics.arithmetic import may_underflow
from statmech._teacher_student.networks import check_overlaps, check_readout, check_realizable, symmetric

MAX_UNITS = 5000


@may_underflow
def error_from_overlaps(
    *,
    Q: ArrayLike,
    R: ArrayLike,
    T: ArrayLike | None = None,
    student: Activation,
    teacher: Activation | None = None,
    readout: ArrayLike | None = None,
    teacher_readout: ArrayLike | None = None,
) -> float:
    r"""The generalization error of any student against any teacher.

    Parameters
    ----------
    Q : array_like, shape (K, K)
        The student's overlaps $w_i \cdot w_j/N$. The vectors need not be normalized.
    R : array_like, shape (K, M)
        The overlaps of the student's vectors with the teacher's.
    T : array_like, shape (M, M), optional
        The teacher's overlaps; orthonormal by default. K and M are at most 5000.
    student, teacher : Activation
        By default the teacher has the student's activation.
    readout, teacher_readout : float or array_like, optional
        The weights $v_i$ and $u_m$ of the hidden units; by default $1/\sqrt{K}$ and $1/\sqrt{M}$.

    Returns
    -------
    float
        $\frac12 E[(\sigma - \tau)^2]$, with $\sigma = \sum v_i g(x_i)$ and $\tau = \sum u_m g^*(y_m)$. It is
        a difference of kernels, so its error is absolute: at the default readouts, about 1e-15 (K + M) for
        closed forms and 1e-12 (K + M) for others.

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
    v = check_readout("readout", readout, "K", K)
    u = check_readout("teacher_readout", teacher_readout, "M", M)
    Q, T = _square("Q", Q, K), symmetric("T", _square("T", np.eye(M) if T is None else T, M))
    check_realizable("T", T)
    return float(error(student, teacher, v, u, *check_overlaps(Q, R, T, K), T))


def _square(name: str, matrix: ArrayLike, size: int) -> Array:
    matrix = checks.array(name, matrix, max_size=MAX_UNITS**2)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} must have shape {(size, size)} to match R, got {matrix.shape}")
    return matrix


def error(
    student: Activation, teacher: Activation, v: Array, u: Array, Q: Array, R: Array, T: Array
) -> Array:
    """ε_g at checked overlaps. Q and R share any leading axes."""
    q, t = np.diagonal(Q, axis1=-2, axis2=-1), np.diag(T)

    def means(g: Activation, other: Activation, c: Array, q1: Array, q2: Array) -> Array:
        return np.asarray(two_point(g, other, c, q1[..., :, None], q2[..., None, :])[0])

    squares = v @ means(student, student, Q, q, q) @ v + u @ means(teacher, teacher, T, t, t) @ u
    return np.asarray(np.maximum(squares / 2 - v @ means(student, teacher, R, q, t) @ u, 0.0))
