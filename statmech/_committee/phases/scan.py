"""The transition over a grid of parameters."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statmech._activations.base import Activation, check_activation
from statmech._activations.builtin import PARAMETERS, SOLVABLE_GAMMA, BuiltIn, ClosedForm
from statmech._committee.machine import BETA, WIDTH, SoftCommittee, check_temperature
from statmech._committee.phases.result import PhaseDiagram
from statmech._committee.solver.branches import make_model
from statmech._committee.solver.segments import Segments
from statmech._committee.solver.transition import NO_TRANSITION, locate
from statmech._core import checks
from statmech._core.checks import Array
from statmech._core.display import progress_bar
from statmech._core.errors import ConvergenceError
from statmech._gaussian.kernel import Kernel

MAX_CELLS = 4_000_000
_CHUNK = 256


def phase_diagram(
    family: Callable[..., Activation] | Activation,
    /,
    *K: ArrayLike,
    approximation: str | None = None,
    progress: bool = True,
    **parameters: ArrayLike,
) -> PhaseDiagram:
    """The transition for every combination of an activation's parameters, K and β.

    Parameters
    ----------
    family : class, function or Activation
        A built-in activation's class, or any function that makes an activation from keyword
        arguments. An activation itself serves where only K and `beta` vary.
    K : int or array_like
        Required, by position or by name.
    approximation : str, optional
        As for `SoftCommittee`.
    progress : bool
        Show a bar once the work has taken two seconds.
    **parameters : float or 1-D array_like
        `beta`, and the arguments of `family`. Each array is an axis of the result, in the order
        given, up to 4 million cells in all.

    Notes
    -----
    Closed-form activations are solved as one batch. Any other needs a numerical kernel for each
    setting of its parameters, which takes up to a second.

    Examples
    --------
    >>> import statmech as sm
    >>> diagram = sm.phase_diagram(sm.ErfGELU, K=[2, 5], delta=[0, 0.75, 1])
    >>> diagram.alpha_c.round(2)
    array([[ 5.69, 27.96, 23.68],
           [ 5.63, 44.5 , 45.91]])
    """
    if len(K) + ("K" in parameters) != 1:
        raise TypeError("phase_diagram needs K, once, and takes the activation's parameters by name")
    given = _checked(family, ({"K": K[0]} if K else {}) | parameters)
    check_temperature(given["K"], given.get("beta", 0), approximation)
    axes = {name: values.copy() for name, values in given.items() if values.ndim}
    shape = tuple(values.size for values in axes.values())
    checks.size("the number of cells", math.prod(shape), MAX_CELLS)

    grid = (
        {"beta": np.zeros(())}
        | given
        | dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    )
    cells = {name: np.broadcast_to(values, shape).ravel() for name, values in grid.items()}
    widths, betas = cells.pop("K"), cells.pop("beta")
    fields = np.empty((6, widths.size))
    with (
        progress_bar(None, "phase diagram", show=progress, total=widths.size) as bar,
        np.errstate(all="ignore"),
    ):
        for chosen, g, kernel in _kernels(family, cells, np.arange(widths.size)):
            for part in _alike(chosen, kernel, widths, betas):
                index = chosen[part]
                batch = kernel.take(part), widths[index], float(betas[index[0]]), approximation
                fields[:, index] = (
                    _solve(*batch)
                    if kernel.regular and approximation != "replica"
                    else np.transpose([_solve_one(g(i), widths[i], betas[i], approximation) for i in index])
                )
                bar.update(index.size)

    alpha_s, alpha_c, alpha_d, jump, continuous, onset_slope = fields.reshape(6, *shape)
    fixed = ", ".join(f"{name} = {float(value):g}" for name, value in given.items() if not value.ndim)
    name = str(family) if isinstance(family, Activation) else getattr(family, "__name__", "activation")
    title = ", ".join(filter(None, [name, fixed, approximation]))
    return PhaseDiagram(alpha_s, alpha_c, alpha_d, jump, continuous == 1, onset_slope, axes, title)


def _checked(family: Any, parameters: dict[str, ArrayLike]) -> dict[str, Array]:
    own = [name for name in parameters if name not in ("K", "beta")]
    if not callable(family):
        raise TypeError(
            f"family must be an activation's class, such as GELU, or a function, got {family!r:.60}"
        )
    signature = inspect.Signature() if isinstance(family, Activation) else inspect.signature(family)
    try:
        signature.bind(**dict.fromkeys(own))
    except TypeError:
        known = ", ".join([*signature.parameters, "K", "beta"])
        raise TypeError(f"the parameters of this family are {known}, got {', '.join(parameters)}") from None
    rules = {"K": WIDTH, "beta": BETA}
    if isinstance(family, type) and issubclass(family, BuiltIn):
        rules |= PARAMETERS | {"gamma": SOLVABLE_GAMMA}
    given = {}
    for name, values in parameters.items():
        given[name] = checks.array(name, values, rules.get(name, checks.FINITE), max_size=MAX_CELLS)
        if given[name].ndim > 1 or not given[name].size:
            raise ValueError(
                f"{name} must be a number or a non-empty 1-D array, got shape {given[name].shape}"
            )
    return given


def _kernels(
    family: Any, cells: dict[str, Array], every: Any
) -> Iterator[tuple[Any, Callable[[int], Activation], Kernel]]:
    """Groups of cells, each with the activation of a cell and with the kernel, or batch of them."""

    def activation(cell: int) -> Activation:
        if isinstance(family, Activation):
            return family
        return check_activation(
            "what family returns", family(**{name: x[cell].item() for name, x in cells.items()})
        )

    if isinstance(family, type) and issubclass(family, ClosedForm):
        yield every, activation, family._kernel_of(family._mixture(**asdict(family()) | cells))
        return
    for group in _groups(0 * every, *cells.values()):
        g = activation(group[0])
        g._check_solvable()
        yield group, lambda _, g=g: g, g._kernel()  # type: ignore[misc]


def _groups(*keys: Any) -> list[Any]:
    """The indices at which all keys agree."""
    order = np.lexsort(keys)
    return np.split(
        order, np.flatnonzero(np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)) + 1
    )


def _alike(chosen: Any, kernel: Kernel, widths: Array, betas: Array) -> Iterator[Any]:
    """Split cells into batches that one model can solve."""
    K = widths[chosen]
    keys = np.broadcast_arrays(betas[chosen], K == 1, K == math.inf, kernel.slope == 0, kernel.total == 0)
    size = _CHUNK if kernel.regular else 1
    for group in _groups(*keys):
        yield from np.split(group, range(size, group.size, size))


def _solve(kernel: Kernel, K: Array, beta: float, approximation: str | None) -> Any:
    if K[0] == 1 or np.all(kernel.total == 0):
        return np.array(NO_TRANSITION[:6])[:, None]
    marks = locate(Segments(make_model(kernel, K, beta, approximation), K.size))
    if not np.isfinite(marks.alpha_c).all():
        raise ConvergenceError("no transition was found in some cell; its parameters are too extreme")
    return marks[:6]


def _solve_one(g: Activation, K: float, beta: float, approximation: str | None) -> list[float]:
    return list(SoftCommittee(g, K, beta=beta, approximation=approximation).transition().to_dict().values())
