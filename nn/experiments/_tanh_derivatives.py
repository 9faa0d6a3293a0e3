"""Derivatives of a tanh MLP by x and t, carried through its layers and back by hand, on a CPU."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from nn.experiments import _kernels
from nn.experiments._autograd_derivatives import Term

_CHANNELS = ("u", "u_x", "u_t", "u_xx")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def applies(model: nn.Module, fields: Iterable[str]) -> bool:
    """Whether `model` computes exactly Linear, Tanh, ..., Linear, and `fields` are among those carried."""
    if type(model) is not nn.Sequential or not set(fields) <= {"x", "t", *_CHANNELS}:
        return False
    if [type(module) for module in model] != [nn.Linear, nn.Tanh] * (len(model) // 2) + [nn.Linear]:
        return False
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
        return False
    return all(type(p) is nn.Parameter and p.is_cpu for p in model.parameters()) and not any(
        "forward" in vars(module) or any(getattr(module, hooks) for hooks in _HOOKS)
        for module in model.modules()
    )


class TanhDerivatives:
    """The same interface as `AutogradDerivatives`, for a model that `applies` accepts."""

    def __init__(self, model: nn.Module) -> None:
        self.linears: list[nn.Linear] = list(model)[::2]  # type: ignore[call-overload]
        # The bias is a last column, and meets a last row of activations: 1 for u, and 0 for a derivative.
        self.layers = [
            linear.weight.new_zeros(len(linear.weight), linear.weight.shape[1] + 1) for linear in self.linears
        ]
        size = len(_CHANNELS) * sum(layer.numel() for layer in self.layers)
        self.gradient, self.total = self.layers[0].new_empty(2, size)
        self.passes: dict[int, _Pass] = {}

    def chunks(self, points: Tensor) -> Sequence[Tensor]:
        """The collocation points in pieces: so small that a layer's work stays in the cache."""
        # Whole vector registers, but no power of two, which would put all rows in one set of the cache.
        return points.split(16 * (max(12, 896 // max(map(len, self.layers))) | 1))

    def backward(self, terms: Iterable[Term]) -> list[Tensor]:
        """Add the gradient of the terms to the parameters' `grad`, and return the value of each."""
        for layer, linear in zip(self.layers, self.linears, strict=True):
            layer[:, :-1] = linear.weight.detach()
            if linear.bias is not None:
                layer[:, -1] = linear.bias.detach()
        self.total.zero_()
        values = [self._add(term) for term in terms]

        parameters, gradients = [], []
        for linear, by_channel in zip(self.linears, self._by_layer(self.total), strict=True):
            gradient = by_channel.sum(0)
            for parameter, part in ((linear.weight, gradient[:, :-1]), (linear.bias, gradient[:, -1])):
                if parameter is not None and parameter.requires_grad:
                    parameters.append(parameter)
                    gradients.append(part)
        torch.autograd.backward(parameters, gradients)  # sums over tied weights, and runs their hooks
        return values

    def _add(self, term: Term) -> Tensor:
        size = len(term.points)
        if size not in self.passes:
            self.passes[size] = _Pass(self.layers, self._by_layer(self.gradient), size)
        work = self.passes[size]
        work.inputs[0, :2] = term.points.T
        _kernels.run(work.forward)

        outputs = work.outputs[:, 0].clone().requires_grad_()
        known = dict(zip(("x", "t", *_CHANNELS), (*term.points.T.clone(), *outputs), strict=True))
        value = term.loss({name: known[name] for name in term.fields})
        work.outputs[:, 0] = torch.autograd.grad(value.sum(), outputs)[0]
        _kernels.run(work.backward)
        self.total += self.gradient
        return value.detach()

    def _by_layer(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([len(_CHANNELS) * layer.numel() for layer in self.layers])
        return [part.view(-1, *layer.shape) for part, layer in zip(parts, self.layers, strict=True)]


class _Pass:
    """The buffers, each (channel, unit, point), and the steps for one number of points."""

    def __init__(self, layers: list[Tensor], gradients: list[Tensor], size: int) -> None:
        from nn.experiments import _tanh_compiled  # numba loads here, on first use

        def padded(layer: Tensor) -> Tensor:
            buffer = layer.new_zeros(len(_CHANNELS), layer.shape[1], size)
            buffer[0, -1] = 1
            return buffer

        # z going forward, and a and b going back, are needed for one layer only: two buffers take turns.
        scratch = layers[0].new_empty(2, len(_CHANNELS) * max(map(len, layers)) * size)
        sums = [
            scratch[k % 2, : len(_CHANNELS) * len(layer) * size].view(len(_CHANNELS), -1, size)
            for k, layer in enumerate(layers)
        ]
        matrices = [layer.expand(len(_CHANNELS), -1, -1) for layer in layers]
        self.inputs, self.outputs = padded(layers[0]), sums[-1]
        self.inputs[1, 0] = self.inputs[2, 1] = 1  # ∂x/∂x and ∂t/∂t

        self.forward = [_kernels.product(matrices[0], self.inputs, sums[0])]
        backward = [_kernels.product(sums[0], self.inputs.mT, gradients[0])]
        for k in range(1, len(layers)):
            z, h = sums[k - 1], padded(layers[k])
            self.forward += [
                _kernels.tanh(z[0], h[0, :-1]),
                partial(_tanh_compiled.forward, z.numpy(), h.numpy()),
                _kernels.product(matrices[k], h, sums[k]),
            ]
            backward += [
                partial(_tanh_compiled.backward, z.numpy(), h.numpy()),
                _kernels.product(matrices[k][:, :, :-1].mT, sums[k], z),
                _kernels.product(sums[k], h.mT, gradients[k]),
            ]
        self.backward = backward[::-1]
