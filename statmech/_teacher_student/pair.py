"""Any student with any teacher: what users call, and the checks on what they pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from statmech._numerics.arithmetic import may_underflow
from statmech._teacher_student.error import error
from statmech._teacher_student.networks import Networks, check_overlaps


@dataclass(frozen=True, eq=False, repr=False, init=False)
class TeacherStudent(Networks):
    r"""A student with K hidden units that learns from a teacher with M, each with its own activation.

    The student computes $\sigma = \sum_i v_i g(x_i)$ and the teacher $\tau = \sum_m u_m g^*(y_m)$. Each
    field, such as $x_i = w_i \cdot \xi/\sqrt{N}$, projects a Gaussian input $\xi$ on a weight vector.

    Parameters
    ----------
    student : Activation
    K : int
        The student's number of hidden units, at most 1000. Some methods have lower limits.
    teacher : Activation, optional
        By default the student's.
    M : int, optional
        The teacher's number of hidden units; by default K.
    T : array_like, shape (M, M), optional
        The overlaps of the teacher's vectors, positive definite. By default they are orthonormal.
    readout, teacher_readout : float or array_like, optional
        The weights $v_i$ and $u_m$; by default $1/\sqrt{K}$ and $1/\sqrt{M}$. They are kept as vectors.
    label_noise : float
        The standard deviation of Gaussian noise on the teacher's output. $\epsilon_g$ never includes it.

    Examples
    --------
    >>> import statmech as sm
    >>> pair = sm.TeacherStudent(sm.ReLU(), K=1, teacher=sm.GELU(), M=2)
    >>> print(f"{pair.generalization_error([[1]], [[0.6, 0.8]]):.6f}")
    0.033512
    """

    @may_underflow
    def generalization_error(self, Q: ArrayLike, R: ArrayLike) -> Any:
        r"""$\epsilon_g = \frac12 E[(\sigma - \tau)^2]$ at any overlaps, broadcast over their leading axes.

        Parameters
        ----------
        Q : array_like, shape (..., K, K)
            The student's overlaps $w_i \cdot w_j/N$. Its vectors need not be normalized.
        R : array_like, shape (..., K, M)
            The overlaps of the student's vectors with the teacher's.

        Raises
        ------
        ValueError
            If no vectors have these overlaps, even allowing for the rounding of float32.
        """
        Q, R = check_overlaps(Q, R, self.T, self.K)
        return error(self.student, self.teacher, self.readout, self.teacher_readout, Q, R, self.T)[()]
