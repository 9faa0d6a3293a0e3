"""Train a physics-informed neural network."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from nn._arguments import check_model
from nn.experiments._pinn.descent import Descent, NotFinite
from nn.experiments._pinn.equations.pde import PDE
from nn.experiments._pinn.loss import PARTS, PINNLoss
from nn.experiments._pinn.result import PDESolution
from nn.experiments._runtime.device import Device, check_device
from statmech._core import checks, display
from statmech._core.checks import Array

_GRID = (256, 101)


def solve_pde(
    problem: PDE,
    model: nn.Module,
    *,
    points: int = 20_000,
    edge_points: int = 256,
    adam_steps: int = 300,
    lbfgs_steps: int = 300,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: Device = None,
    progress: bool = True,
) -> PDESolution:
    """Train `model` to solve `problem`, and measure its error against the reference.

    The defaults are the tanh paper's protocol. The loss is the sum of three mean squares: of the equation's
    residual, and of the misfits to the initial and to the boundary condition.

    Parameters
    ----------
    problem : Burgers, AllenCahn or PDE
        The equation.
    model : torch.nn.Module
        Maps rows (x, t) to one value each, in float32 or float64. It is trained in place, in evaluation
        mode, as dropout or a batch's statistics would make its derivatives meaningless.
    points : int
        The number of collocation points, up to 10⁸. They are drawn once, and every step uses them all.
    edge_points : int
        The number of points at the first time, and of points on the two ends together. Up to 10⁴.
    adam_steps, lbfgs_steps : int
        The steps of Adam, and then the iterations of L-BFGS with a strong Wolfe line search.
    learning_rate : float
        Of Adam.
    seed : int
        Fixes the points.
    device : torch.device or str, optional
        Where to move the model and train it. By default it stays where it is.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    PDESolution
        Look at its `error`: a small loss does not prove a right solution.

    Warns
    -----
    RuntimeWarning
        If the loss turns NaN or infinite. The model and the result are then those of the last finite step.

    Notes
    -----
    A plain `Sequential` of `Linear` and `Tanh`, as from `nn.mlp`, carries u_t, u_x and u_xx through its
    layers, which is several times faster than nested autograd. Any other model or derivative uses autograd.

    Examples
    --------
    >>> import torch
    >>> import nn as snn
    >>> from nn import experiments as ex
    >>> model = snn.mlp([2, 16, 16, 1], "xavier", generator=torch.Generator().manual_seed(0))
    >>> result = ex.solve_pde(ex.Burgers(nu=0.1), model, points=500, adam_steps=20, lbfgs_steps=150)
    >>> result.error < 0.1
    True
    """
    if not isinstance(problem, PDE):
        raise TypeError(f"problem must be an equation such as Burgers() or PDE(...), got {problem!r:.60}")
    check_model(model)
    points = checks.integer("points", points, maximum=10**8)
    edge_points = checks.integer("edge_points", edge_points, maximum=10**4)
    adam_steps = checks.integer("adam_steps", adam_steps, 0)
    lbfgs_steps = checks.integer("lbfgs_steps", lbfgs_steps, 0)
    learning_rate = checks.scalar("learning_rate", learning_rate, checks.POSITIVE)
    seed = checks.integer("seed", seed, 0)
    home = _trainable(model)[0].device
    device = check_device(device, home)
    x, t = np.linspace(*problem.x, _GRID[0]), np.linspace(*problem.t, _GRID[1])

    with _evaluating(model):
        _check_fit(model, x[:3], t[:1])
        reference = None if problem._solution is None else problem.solution(x[:, None], t)
        try:
            model.to(device)
            descent = Descent(_trainable(model), PINNLoss(problem, model, points, edge_points, seed).backward)
        except BaseException as error:
            model.to(home)
            if isinstance(error, NotFinite):
                raise ValueError(
                    "model and problem must give a finite loss and gradient at the start"
                ) from None
            raise
        with display.progress_bar(None, "solve_pde", show=progress, total=adam_steps + lbfgs_steps) as bar:
            optimizer = "Adam"
            try:
                descent.adam(adam_steps, learning_rate, bar)
                optimizer = "L-BFGS"
                status = "finished" if descent.lbfgs(lbfgs_steps, bar) else "stalled"
            except NotFinite:
                status = "diverged"
            finally:
                descent.restore()
        u = _predict(model, x, t).reshape(_GRID).cpu().double().numpy()

    steps = len(descent.history) - 1
    if status == "diverged":
        warnings.warn(
            f"{optimizer} reached NaN or infinity in step {steps + 1}. The model and the result are those of "
            f"step {steps}, the last finite one. A lower learning_rate or a float64 model may get further.",
            RuntimeWarning,
            stacklevel=2,
        )
    return PDESolution(
        problem=repr(problem),
        loss=descent.history[-1],
        error=_relative_error(u, reference),
        status=status,
        parts=dict(zip(PARTS, descent.parts.tolist(), strict=True)),
        history=np.array(descent.history),
        adam_steps=min(adam_steps, steps),
        x=x,
        t=t,
        u=u,
        reference=reference,
    )


def _trainable(model: nn.Module) -> list[Tensor]:
    dtypes = {parameter.dtype for parameter in model.parameters()}
    parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not parameters:
        raise ValueError("model must have parameters to train, got none that requires a gradient")
    if dtypes not in ({torch.float32}, {torch.float64}):
        raise TypeError(
            f"model must be all float32 or all float64, got {', '.join(sorted(map(str, dtypes)))}"
        )
    return parameters


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        model.zero_grad()
        for module, training in modes.items():
            module.training = training


@torch.no_grad()
def _predict(model: nn.Module, x: Array, t: Array) -> Tensor:
    like = next(model.parameters())
    return model(torch.cartesian_prod(torch.from_numpy(x), torch.from_numpy(t)).to(like))


def _check_fit(model: nn.Module, x: Array, t: Array) -> None:
    rule = "model must map points (x, t) of shape (n, 2) to u of shape (n, 1) or (n,)"
    try:
        u = _predict(model, x, t)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{rule}, but it failed on n = {len(x)}: {error}") from error
    if not isinstance(u, Tensor) or u.shape not in ((len(x),), (len(x), 1)):
        got = f"shape {tuple(u.shape)}" if isinstance(u, Tensor) else f"a {type(u).__name__}"
        raise ValueError(f"{rule}, got {got} for n = {len(x)}")
    if not torch.allclose(u[:2], _predict(model, x[:2], t), rtol=1e-2, atol=1e-3, equal_nan=True):
        raise ValueError("model must give a point the same value whatever else is in the batch")


def _relative_error(u: Array, reference: Array | None) -> float:
    if reference is None or not reference.any():
        return math.nan
    return float(np.linalg.norm(u - reference) / np.linalg.norm(reference))
