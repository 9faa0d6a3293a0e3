"""Burgers' equation, with its exact solution."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import softmax
from torch import Tensor

from nn.experiments._pinn.equations.pde import PDE
from statmech._core import checks
from statmech._core.checks import Array


class Burgers(PDE):
    r"""$u_t + u u_x = \nu u_{xx}$ on $[-1, 1] \times [0, 1]$, from $u = -\sin \pi x$, with 0 at both ends.

    Parameters
    ----------
    nu : float
        The viscosity ν, from 1e-6 to 100. The tanh paper states 0.01; the usual benchmark has 0.01/π.

    Notes
    -----
    `solution` is the Cole–Hopf formula: u is the mean of $-\sin \pi y$ under the weight
    $\exp[-(x - y)^2/4\nu t - \cos(\pi y)/2\pi\nu]$.

    Examples
    --------
    >>> from nn import experiments as ex
    >>> ex.Burgers(nu=0.01).solution([-0.5, 0.5], 0).round(12)
    array([ 1., -1.])
    """

    def __init__(self, nu: float = 0.01) -> None:
        self._nu = checks.scalar("nu", nu, checks.between(1e-6, 100))
        super().__init__(self._equation, _initial, 0.0, solution=self._cole_hopf)

    @property
    def nu(self) -> float:
        """The viscosity."""
        return self._nu

    def __repr__(self) -> str:
        return f"Burgers(nu={self.nu!r})"

    def _equation(self, u: Tensor, u_t: Tensor, u_x: Tensor, u_xx: Tensor) -> Tensor:
        return u_t + u * u_x - self.nu * u_xx

    def _cole_hopf(self, x: Array, t: Array) -> Array:
        # The trapezoidal rule in z = (x − y)/√(4νt) converges geometrically. The cosine can lift the
        # weight by exp(1/πν), which sets the reach; the step resolves the sharpest peak and the cosine.
        depth = 1 / (2 * math.pi * self.nu)
        step = 0.5 / math.sqrt(2 + 2 * math.pi + 16 * math.pi**2 * self.nu)
        reach = math.ceil(math.sqrt(2 * depth + 40) / step)
        z = step * np.arange(-reach, reach + 1)
        u = np.empty_like(x)
        size = 1 + 2**18 // len(z)
        for start in range(0, len(x), size):
            part = slice(start, start + size)
            angle = np.pi * (x[part, None] - np.sqrt(4 * self.nu * t[part, None]) * z)
            u[part] = -np.vecdot(softmax(-(z**2) - depth * np.cos(angle), axis=1), np.sin(angle))
        return u


def _initial(x: Array) -> Array:
    return -np.sin(np.pi * x)
