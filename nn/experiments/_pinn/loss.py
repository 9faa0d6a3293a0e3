"""The loss of a physics-informed network: three mean squared errors of equal weight."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from nn.experiments._pinn import tanh_derivatives
from nn.experiments._pinn.autograd_derivatives import AutogradDerivatives, Term
from nn.experiments._pinn.equations.pde import PDE, tabulate

PARTS = ("residual", "initial", "boundary")


class PINNLoss:
    """The loss of `model` on points that are drawn once, uniformly."""

    def __init__(self, problem: PDE, model: nn.Module, points: int, edge_points: int, seed: int) -> None:
        self.problem, self.model = problem, model
        like = next(model.parameters())
        tensor = partial(torch.tensor, dtype=like.dtype, device=like.device)
        inside, start, sides = np.random.default_rng(seed).spawn(3)
        (left, right), (first, last) = problem.x, problem.t
        self.interior = tensor(inside.uniform((left, first), (right, last), (points, 2)))

        x = start.uniform(left, right, edge_points)
        self.initial = {"u": tensor(tabulate("initial", problem._initial, x))}
        if problem._velocity is not None:
            self.initial["u_t"] = tensor(tabulate("initial_velocity", problem._velocity, x))
        # Both ends get the same times, so that a periodic boundary can pair them up.
        times = sides.uniform(first, last, -(-edge_points // 2))
        ends = np.repeat(problem.x, len(times)), np.tile(times, 2)
        self.boundary = None
        self.matched = ["u", *(f"u_{'x' * k}" for k in range(1, max(n.count("x") for n in problem._fields)))]
        if problem._boundary is not None:
            self.boundary, self.matched = tensor(tabulate("boundary", problem._boundary, *ends)), ["u"]
        self.edges = tensor(np.vstack([np.column_stack([x, np.full_like(x, first)]), np.column_stack(ends)]))

        is_tanh_mlp = tanh_derivatives.applies(model, problem._fields)
        self.derivatives = (tanh_derivatives.TanhDerivatives if is_tanh_mlp else AutogradDerivatives)(model)
        self.terms = [
            Term(chunk, problem._fields, self._residual) for chunk in self.derivatives.chunks(self.interior)
        ]
        self.terms.append(Term(self.edges, tuple({*self.initial, *self.matched}), self._conditions))

    def backward(self) -> Tensor:
        """Set the parameters' `grad` to the gradient of the loss, and return its `PARTS`."""
        self.model.zero_grad()
        with torch.enable_grad():
            *residuals, conditions = self.derivatives.backward(self.terms)
        return torch.cat([torch.stack(residuals).sum(0, keepdim=True), conditions])

    def _residual(self, fields: dict[str, Tensor]) -> Tensor:
        residual = self.problem._residual(**fields)
        shape = next(iter(fields.values())).shape
        if not isinstance(residual, Tensor) or residual.shape != shape:
            got = (
                f"shape {tuple(residual.shape)}" if isinstance(residual, Tensor) else type(residual).__name__
            )
            raise ValueError(
                f"residual must return a tensor with one entry per point, {tuple(shape)}, got {got}"
            )
        if not residual.requires_grad and any(value.requires_grad for value in fields.values()):
            raise ValueError("residual must be computed from u or its derivatives, with torch operations")
        return residual.square().sum() / len(self.interior)

    def _conditions(self, fields: dict[str, Tensor]) -> Tensor:
        count = len(self.initial["u"])
        initial = [fields[name][:count] - values for name, values in self.initial.items()]
        if self.boundary is None:
            boundary = [torch.sub(*fields[name][count:].chunk(2)) for name in self.matched]
        else:
            boundary = [fields["u"][count:] - self.boundary]
        return torch.stack([torch.stack(misfits).square().mean(1).sum() for misfits in (initial, boundary)])
