"""The activations of `statmech` as differentiable torch functions."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from statmech import ELU, Activation, Mish, Sigmoid, Softplus, Swish, Tanh
from statmech._activations.base import Affine
from statmech._core.checks import Array


def activate(g: Activation, x: Tensor) -> Tensor:
    """g(x), elementwise. At a kink the gradient is that from the left, like `g.derivative`."""
    if terms := g.closed_form:
        return _closed_form(x, *terms)
    match g:
        case Affine():
            return g.amplitude * activate(g.base, x) + g.shift
        case Sigmoid():
            return torch.sigmoid(x)
        case Mish():
            return functional.mish(x)
        case ELU():
            return functional.elu(x, g.alpha)
        case Tanh():
            return torch.tanh(x)
        case Swish():
            return x * torch.sigmoid(g.gamma * x)
        case Softplus():  # torch's default threshold of 20 would be off by 2e-9
            return functional.softplus(x, threshold=40)
    return _Value.apply(x, g)


def _closed_form(x: Tensor, gamma: float, gelu: float, erf: float, linear: float, constant: float) -> Tensor:
    terms = [linear * x] if linear else []
    if gelu:
        terms.append(gelu * (torch.relu(x) if gamma == math.inf else x * torch.special.ndtr(gamma * x)))
    if erf:
        terms.append(erf * torch.erf(gamma / math.sqrt(2) * x))
    value = sum(terms[1:], terms[0])
    return value + constant if constant else value


def _to_numpy(x: Tensor) -> Array:
    return x.detach().cpu().double().numpy()  # in this order, since MPS has no float64


class _Value(torch.autograd.Function):
    """An activation that only NumPy can evaluate."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, g: Activation) -> Tensor:
        ctx.save_for_backward(x)
        ctx.g = g
        return x.new_tensor(g(_to_numpy(x)))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0] * _Slope.apply(*ctx.saved_tensors, ctx.g), None


class _Slope(torch.autograd.Function):
    """Its derivative. As a constant in the graph it would make every Hessian silently wrong."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, g: Activation) -> Tensor:
        ctx.g = g
        return x.new_tensor(g.derivative(_to_numpy(x)))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> None:
        raise NotImplementedError(f"second derivatives need a built-in activation, got {ctx.g}")
