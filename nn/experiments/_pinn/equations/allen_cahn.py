"""The Allen–Cahn equation, with a converged numerical solution."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.fft import dct
from scipy.integrate import solve_ivp
from torch import Tensor

from nn.experiments._pinn.equations.pde import PDE
from statmech._core import checks
from statmech._core.checks import Array

_TOLERANCE = 1e-6
_MODES = (64, 96, 144, 216, 324, 486, 729)

Field = Callable[[Array, Array], Array]


class AllenCahn(PDE):
    r"""$u_t = d\, u_{xx} + r (u - u^3)$, with $d$ = `diffusion` and $r$ = `reaction`.

    It holds on $[-1, 1] \times [0, 1]$, from $u = x^2 \cos \pi x$, with $u = -1$ at both ends.

    Parameters
    ----------
    diffusion, reaction : float
        The defaults are the usual benchmark's. The tanh paper's text suggests 0.01 and 100, and prints the
        cubic term with a wrong sign.

    Notes
    -----
    `solution` comes from the method of lines on Chebyshev points, refined until two grids agree to 1e-6.
    It raises RuntimeError if the fronts, of width $\sqrt{2d/r}$, are too thin for that.

    Examples
    --------
    >>> from nn import experiments as ex
    >>> ex.AllenCahn().solution([0.25, 0.75], 1).round(2)
    array([ 0.99, -1.  ])
    """

    def __init__(self, diffusion: float = 0.001, reaction: float = 5.0) -> None:
        self._diffusion = checks.scalar("diffusion", diffusion, checks.between(1e-6, 100))
        self._reaction = checks.scalar("reaction", reaction, checks.between(0, 1e4))
        super().__init__(self._equation, _initial, -1.0, solution=self._reference)

    @property
    def diffusion(self) -> float:
        """The coefficient of u_xx."""
        return self._diffusion

    @property
    def reaction(self) -> float:
        """The coefficient of $u - u^3$."""
        return self._reaction

    def __repr__(self) -> str:
        return f"AllenCahn(diffusion={self.diffusion!r}, reaction={self.reaction!r})"

    def _equation(self, u: Tensor, u_t: Tensor, u_xx: Tensor) -> Tensor:
        return u_t - self.diffusion * u_xx - self.reaction * (u - u**3)

    def _reference(self, x: Array, t: Array) -> Array:
        return _converged(self.diffusion, self.reaction)(x, t)


def _initial(x: Array) -> Array:
    return x**2 * np.cos(np.pi * x)


@lru_cache(maxsize=4)
def _converged(diffusion: float, reaction: float) -> Field:
    # The probes crowd toward the corner x = 1, t = 0, where the start does not quite fit the boundary.
    x, t = (
        axis.ravel()
        for axis in np.meshgrid(np.cos(np.linspace(0, np.pi / 2, 401)), np.linspace(0, 1, 21) ** 3)
    )
    previous, change = np.full_like(x, np.inf), np.inf
    for modes in _MODES:
        field = _method_of_lines(diffusion, reaction, modes)
        values = field(x, t)
        change, previous = np.abs(values - previous).max(), values
        if change < _TOLERANCE:
            return field
    raise RuntimeError(
        f"the reference for diffusion={diffusion:g} and reaction={reaction:g} did not converge: its finest "
        f"grids differ by {change:.1e}. Widen the fronts with more diffusion or less reaction, or state the "
        "equation as a PDE without a solution."
    )


def _method_of_lines(diffusion: float, reaction: float, modes: int) -> Field:
    """u is even, so the unknowns are its values at the `modes` Chebyshev points in [0, 1)."""
    nodes, second = _even_second_derivative(modes)
    operator = diffusion * second[1:, 1:]

    # In v = u + 1 the boundary value is 0, and drops out of the derivative.
    def rate(_: float, v: Array) -> Array:
        return operator @ v + reaction * v * (v - 1) * (2 - v)

    def jacobian(_: float, v: Array) -> Array:
        return operator + np.diag(reaction * (1 - 3 * (v - 1) ** 2))

    start = _initial(nodes[1:]) + 1
    run = solve_ivp(rate, (0, 1), start, "Radau", jac=jacobian, rtol=1e-10, atol=1e-10, dense_output=True)
    if not run.success:
        raise RuntimeError(
            f"the reference for diffusion={diffusion:g} and reaction={reaction:g} failed: {run.message}"
        )

    def field(x: Array, t: Array) -> Array:
        u = np.empty_like(x)
        for first in range(0, len(x), 1024):
            part = slice(first, first + 1024)
            times, which = np.unique(t[part], return_inverse=True)
            series = dct(np.pad(run.sol(times), ((1, 0), (0, 0))), 1, axis=0) / modes
            series[[0, -1]] /= 2
            u[part] = (
                np.polynomial.chebyshev.chebval(2 * x[part] ** 2 - 1, series[:, which], tensor=False) - 1
            )
        return u

    return field


def _even_second_derivative(modes: int) -> tuple[Array, Array]:
    """The Chebyshev points from 1 down to 0, and the matrix of d²/dx² on an even function's values there."""
    k = np.arange(2 * modes + 1)
    nodes = np.sin(np.pi * (modes - k) / (2 * modes))
    weights = (-1.0) ** k * np.where(k % (2 * modes), 1, 0.5)
    first = weights / weights[:, None] / (nodes[:, None] - nodes + np.eye(len(k)))
    first -= np.diag(first.sum(1))
    second = first[: modes + 1] @ first
    second[:, :modes] += second[:, :modes:-1]
    return nodes[: modes + 1], second[:, : modes + 1]
