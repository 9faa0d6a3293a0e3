"""Derivatives of any model by x and t, from nested autograd."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Term(NamedTuple):
    """A part of the loss: a function of the named `fields` at some `points`, whose columns are x and t."""

    points: Tensor
    fields: tuple[str, ...]
    loss: Callable[[dict[str, Tensor]], Tensor]


class AutogradDerivatives:
    """The gradient of a loss in the derivatives of a model that treats each point by itself."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model

    def chunks(self, points: Tensor) -> Sequence[Tensor]:
        """The collocation points in pieces, which bound the memory of the nested graphs."""
        return points.split(20_000)

    def backward(self, terms: Iterable[Term]) -> list[Tensor]:
        """Add the gradient of the terms to the parameters' `grad`, and return the value of each."""
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        values = []
        for term in terms:
            x, t = (column.clone().requires_grad_() for column in term.points.T)
            known = {"x": x, "t": t, "u": self.model(torch.stack([x, t], 1)).reshape(-1)}
            value = term.loss({name: _field(name, known) for name in term.fields})
            if value.requires_grad:
                value.sum().backward(inputs=parameters)
            values.append(value.detach())
        return values


def _field(name: str, known: dict[str, Tensor]) -> Tensor:
    if name not in known:
        lower = _field(name[:-1].removesuffix("_"), known)
        by_x = by_t = torch.zeros_like(lower)
        if lower.requires_grad:
            by_x, by_t = torch.autograd.grad(
                lower.sum(), (known["x"], known["t"]), create_graph=True, materialize_grads=True
            )
        known[f"{name[:-1]}x"], known[f"{name[:-1]}t"] = by_x, by_t
    return known[name]
