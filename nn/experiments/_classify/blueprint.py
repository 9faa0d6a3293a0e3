"""Which models may train together, and in which way.

Each rule here errs towards training a model alone, which is slow but always right.
"""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from nn.experiments._runtime.sequential import in_sequence, is_unaltered

_PLAIN_DATA = (type(None), int, float, complex, str, bytes, range, enum.Enum, torch.dtype, torch.device)
_IN_EVERY_MODULE = frozenset(vars(nn.Module()))
_ELEMENTWISE = {
    *(nn.CELU, nn.ELU, nn.GELU, nn.Hardswish, nn.Hardtanh, nn.Identity, nn.LeakyReLU, nn.Mish, nn.ReLU),
    *(nn.ReLU6, nn.SELU, nn.SiLU, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Tanh),
}


def tensors(model: nn.Module) -> dict[str, Tensor]:
    """The parameters, buffers and tensor attributes by name. A tied one comes under each of its names."""
    return {
        f"{path}.{name}" if path else name: value
        for path, module in model.named_modules()
        for holder in (module._parameters, module._buffers, vars(module))
        for name, value in holder.items()
        if name not in _IN_EVERY_MODULE and isinstance(value, Tensor)
    }


def blueprint(model: nn.Module) -> Hashable:
    """Everything about a model but its mode and the values in its `tensors`.

    Two models of one blueprint are the same function of their tensors. Whatever is not plain data counts
    by its identity, so that two models that each own such a thing always differ.
    """
    places: dict[int, int] = {}

    def member(value: Any) -> Hashable:
        if not isinstance(value, Tensor | nn.Module):
            return _content(value)
        place = places.setdefault(id(value), len(places))  # the same for all names of a tied member
        if isinstance(value, nn.Module):
            return place
        return place, type(value), value.shape, value.dtype, value.requires_grad

    def attributes(module: nn.Module) -> Iterator[Hashable]:
        for name, value in vars(module).items():
            if name in _IN_EVERY_MODULE and (name == "training" or not value):
                continue
            if name in ("_parameters", "_buffers", "_modules"):
                yield name, *((key, member(item)) for key, item in value.items())
            else:
                yield name, member(value) if isinstance(value, Tensor) else _content(value)

    return tuple((type(module), *attributes(module)) for module in model.modules())


def _content(value: Any) -> Hashable:
    if isinstance(value, dict):
        return tuple(map(_content, value.items()))
    if isinstance(value, list | tuple | set):
        return tuple(map(_content, value))
    if isinstance(value, _PLAIN_DATA):
        return repr(value)
    if isinstance(value, FunctionType) and not (
        value.__closure__ or value.__defaults__ or value.__kwdefaults__
    ):
        return value.__code__, id(value.__globals__)
    return id(value)


def obstacle(model: nn.Module) -> str:
    """What a copy of the model's tensors into a stack would lose, or "" if nothing."""
    distinct = {id(tensor): tensor for tensor in tensors(model).values()}.values()
    if any(type(t) not in (Tensor, nn.Parameter) or t.layout != torch.strided for t in distinct):
        return "the model has a tensor that is not plain and dense"
    if any(t._backward_hooks or t._post_accumulate_grad_hooks for t in distinct):
        return "a parameter has a hook"
    memory = [t.untyped_storage().data_ptr() for t in distinct if t.numel()]
    if len(set(memory)) < len(memory):
        return "two of the model's tensors share memory"
    if any(getattr(module, "padding_idx", None) is not None for module in model.modules()):
        return "vmap ignores an embedding's padding_idx"
    return ""


@dataclass(frozen=True)
class Perceptron:
    """A model that is linear layers with an elementwise activation after each but the last.

    If `rows` is more than 1, all layers but the last act on each of a sample's rows, and a `Flatten` follows.
    """

    linears: list[nn.Linear]
    activations: list[nn.Module]
    rows: int

    @classmethod
    def of(cls, model: nn.Module, sample_shape: Sequence[int]) -> Perceptron | None:
        """`model` as a perceptron, if it is one with nothing frozen, tied or hooked."""
        modules = list(in_sequence(model))
        letters = "".join(map(_letter, modules))
        if not re.fullmatch("F?(LA)*F?L", letters) or ("F" not in letters and len(sample_shape) > 1):
            return None
        linears = [module for module in modules if type(module) is nn.Linear]
        trainable = [p for p in model.parameters() if p.requires_grad]
        if len(trainable) != 2 * len(linears) or len(tensors(model)) != len(trainable):
            return None
        if obstacle(model) or not is_unaltered(model):
            return None
        rows = math.prod(sample_shape[:-1]) if letters[0] == "L" else 1
        return cls(linears, [module for module in modules if type(module) in _ELEMENTWISE], rows)

    @property
    def widths(self) -> list[int]:
        """The number of inputs, and of each layer's outputs."""
        return [self.linears[0].weight.shape[1], *(len(linear.weight) for linear in self.linears)]


def _letter(module: nn.Module) -> str:
    if type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1):
        return "F"
    return "L" if type(module) is nn.Linear else "A" if type(module) in _ELEMENTWISE else "?"
