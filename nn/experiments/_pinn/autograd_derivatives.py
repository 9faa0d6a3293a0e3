"""Derivatives of any model by x and t, from nested autograd."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

Fields = dict[str, Tensor]


class Term(NamedTuple):
    """A part of the loss: a function of the named `fields` at some `points`, whose columns are x and t."""

    points: Tensor
    fields: tuple[str, ...]
    loss: Callable[[Fields], Tensor]


class AutogradDerivatives:
    """The gradient of a loss in the derivatives of a model that treats each point by itself."""

    chunk_size = 20_000  # of the collocation points at a time, which bounds the memory of the nested graphs

    def __init__(self, model: nn.Module) -> None:
        self.model = model

    def backward(self, terms: Iterable[Term]) -> list[Tensor]:
        """Add the gradient of the terms to the parameters' `grad`, and return the value of each."""
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        values = []
        for term in terms:
            value = term.loss(fields_at(self.model, term.points, term.fields))
            if value.requires_grad:
                value.sum().backward(inputs=parameters)
            values.append(value.detach())
        return values


def fields_at(model: nn.Module, points: Tensor, names: Iterable[str]) -> Fields:
    """The named coordinates, values and derivatives of `model` at rows (x, t), with their graph."""
    x, t = (column.clone().requires_grad_() for column in points.T)
    known = {"x": x, "t": t, "u": model(torch.stack([x, t], 1)).reshape(-1)}
    return {name: _field(name, known) for name in names}


def leaves(value: Tensor, fields: Iterable[Tensor]) -> list[Tensor]:
    """The tensors that want a gradient from `value`, other than by way of the `fields`."""
    seen = {torch.autograd.graph.get_gradient_edge(field).node for field in fields if field.requires_grad}
    nodes, found = [value.grad_fn], []
    while nodes:
        node = nodes.pop()
        if node is not None and node not in seen:
            seen.add(node)
            nodes += [parent for parent, _ in node.next_functions]
            if hasattr(node, "variable"):
                found.append(node.variable)
    return found


def _field(name: str, known: Fields) -> Tensor:
    if name not in known:
        lower = _field(name[:-1].removesuffix("_"), known)
        by_x = by_t = torch.zeros_like(lower)
        if lower.requires_grad:
            by_x, by_t = torch.autograd.grad(
                lower.sum(), (known["x"], known["t"]), create_graph=True, materialize_grads=True
            )
        known[f"{name[:-1]}x"], known[f"{name[:-1]}t"] = by_x, by_t
    return known[name]
