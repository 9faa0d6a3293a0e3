"""Measure the signal that each layer of a running model hands on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fixedpoint._signals.network import SATURATED
from nn._graph.follow import Follower
from nn._graph.modules import CONVOLUTIONS

_FAMILIES = {
    "tanh": "tanh rnn_tanh rnn_tanh_cell lstm lstm_cell gru gru_cell",
    "sigmoid": "sigmoid special_expit hardsigmoid",
    "rectifier": "relu relu6 leaky_relu prelu rnn_relu rnn_relu_cell elu celu selu "
    "gelu silu mish hardswish softplus",
}
_ACTIVATIONS = {function: family for family, names in _FAMILIES.items() for function in names.split()}
"""The torch functions that are activations, and the family of each."""
_BOUNDS = {"tanh": (-1, 1), "sigmoid": (0, 1)}


class Signal(NamedTuple):
    """A summary of a batch of vectors."""

    variance: float
    mean_square: float
    saturation: float
    rank: float
    width: int
    family: str | None
    """The kind of activation that made it, if a known one did."""
    spread: float = 0.0
    """The share of the mean square that differs among the vectors. The rest is their common offset."""
    centred_rank: float = 0.0
    """The rank without that offset."""


def measure(batch: Tensor, family: str | None = None) -> Signal:
    """Summarize a matrix with a vector per row. `family` is that of the activation that made it."""
    x = batch.detach().to("cpu", torch.float64)
    width = x.shape[1]
    saturation = 0.0
    if family in _BOUNDS:
        low, high = _BOUNDS[family]
        saturation = int(((2 * x - (high + low)).abs() > SATURATED * (high - low)).sum()) / x.numel()
    scale = float(x.abs().max())
    if not 0 < scale < math.inf:
        value = math.nan if scale else 0.0
        return Signal(value, value, saturation, value, width, family)
    x = x / scale  # so that the rank of a vanishing signal survives the fourth powers
    total, rank = _size_and_rank(x)
    varying, centred_rank = _size_and_rank(x - x.mean(0))
    return Signal(
        variance=float(x.var(correction=0)) * scale * scale,
        mean_square=total / x.numel() * scale * scale,
        saturation=saturation,
        rank=rank,
        width=width,
        family=family,
        spread=varying / total,
        centred_rank=centred_rank,
    )


def _size_and_rank(x: Tensor) -> tuple[float, float]:
    """Σλ and (Σλ)²/Σλ² over the eigenvalues of xᵀx, which x xᵀ shares."""
    moments = x.T @ x if x.shape[1] <= x.shape[0] else x @ x.T
    total, squares = float(moments.trace()), float(moments.square().sum())
    return total, total**2 / squares if squares else 0.0


@dataclass(eq=False)
class Call:
    """One call of a layer, and what became of its output."""

    number: int
    layer: nn.Module
    output: Tensor
    activated: Signal | None = None
    """The output after the first activation function that it met."""
    handed_on: Signal | None = None
    """The output as the next layer received it, for an activation that is not a known function."""

    def signal(self) -> Signal:
        return self.activated or self.handed_on or measure(_vectors(self.layer, self.output))


class _Origin(NamedTuple):
    call: Call
    is_activated: bool


class Recorder(Follower[_Origin]):
    """Labels each tensor with the latest layer that it depends on, to find the activation of each layer."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.entry: Signal | None = None
        """What the first layer received, unless that was not floating-point."""
        self._inner: tuple[Tensor, str] | None = None

    def entering(self, layer: nn.Module, inputs: list[Tensor]) -> None:
        for tensor in filter(_holds_signal, inputs):
            if not self.calls and self.entry is None:
                self.entry = measure(_vectors(layer, tensor))
            for call, _ in self.labels([tensor]):
                if not (call.activated or call.handed_on) and tensor.numel() == call.output.numel():
                    call.handed_on = measure(_vectors(call.layer, tensor))

    def leaving(self, layer: nn.Module, outputs: list[Tensor]) -> _Origin | None:
        inner, self._inner = self._inner, None
        output = next(filter(_holds_signal, outputs), None)
        if output is None:
            return None
        # A copy, since an in-place operation may follow.
        call = Call(len(self.calls), layer, output.detach().clone())
        self.calls.append(call)
        if inner is not None and inner[0].data_ptr() == output.data_ptr():  # it applies its own activation
            call.activated = measure(_vectors(layer, output), _ACTIVATIONS[inner[1]])
        return _Origin(call, call.activated is not None)

    def passing(self, function: str, labels: list[_Origin], output: Tensor) -> _Origin | None:
        function = function.rstrip("_")
        if self.depth:
            if function in _ACTIVATIONS:
                self._inner = output, function
            return None
        if not labels or not output.numel():
            return None
        call = max((label.call for label in labels), key=lambda call: call.number)
        states = {label.is_activated for label in labels if label.call is call}
        if len(states) == 2:  # as in x * sigmoid(x): that was only a part of the activation
            call.activated = None
        elif function in _ACTIVATIONS and call.activated is None:
            call.activated = measure(_vectors(call.layer, output), _ACTIVATIONS[function])
            return _Origin(call, True)
        return _Origin(call, all(states))


def _holds_signal(tensor: Tensor) -> bool:
    """Not so for indices, or for the empty batch of an expert to which no input was routed."""
    return tensor.is_floating_point() and tensor.numel() > 0


def _vectors(layer: nn.Module, tensor: Tensor) -> Tensor:
    """One row for each input: a convolution's whole feature map, and otherwise the last dimension."""
    if isinstance(layer, CONVOLUTIONS):
        is_unbatched = tensor.shape[:1] in ((layer.in_channels,), (layer.out_channels,))
        if tensor.ndim == len(layer.kernel_size) + 1 and is_unbatched:
            return tensor.reshape(1, -1)
        return torch.atleast_2d(tensor).flatten(1)
    return torch.atleast_2d(tensor).flatten(end_dim=-2)
