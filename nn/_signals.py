"""Measure the signal that each layer of a running model hands on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fixedpoint._network import SATURATED
from nn._follow import Follower
from nn._modules import CONVOLUTIONS

_BOUNDS = {
    **dict.fromkeys(("tanh", "rnn_tanh", "rnn_tanh_cell", "lstm", "lstm_cell", "gru", "gru_cell"), (-1, 1)),
    **dict.fromkeys(("sigmoid", "special_expit", "hardsigmoid"), (0, 1)),
}
"""The torch functions that saturate, and their ranges."""
_ACTIVATIONS = {
    *_BOUNDS,
    *("celu", "elu", "gelu", "hardswish", "leaky_relu", "mish", "prelu", "relu", "selu", "silu", "softplus"),
}


class Signal(NamedTuple):
    """A summary of a batch of vectors."""

    variance: float
    mean_square: float
    saturation: float
    rank: float
    width: int


def measure(batch: Tensor, bounds: tuple[int, int] | None = None) -> Signal:
    """Summarize a matrix with a vector per row. `bounds` is the range of the activation that made it."""
    x = batch.detach().to("cpu", torch.float64)
    count, width = x.shape
    saturation = 0.0
    if bounds is not None:
        low, high = bounds
        saturation = int(((2 * x - (high + low)).abs() > SATURATED * (high - low)).sum()) / x.numel()
    scale = float(x.abs().max()) if x.numel() else 0.0
    if not 0 < scale < math.inf:
        value = math.nan if scale else 0.0
        return Signal(value, value, saturation, value, width)
    x = x / scale  # so that the rank of a vanishing signal survives the fourth powers
    moments = x.T @ x if width <= count else x @ x.T
    total = float(moments.trace())
    return Signal(
        variance=float(x.var(correction=0)) * scale * scale,
        mean_square=total / x.numel() * scale * scale,
        saturation=saturation,
        rank=total**2 / float(moments.square().sum()),
        width=width,
    )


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
        for tensor in filter(Tensor.is_floating_point, inputs):
            if not self.calls and self.entry is None:
                self.entry = measure(_vectors(layer, tensor))
            for call, _ in self.labels([tensor]):
                if not (call.activated or call.handed_on) and tensor.numel() == call.output.numel():
                    call.handed_on = measure(_vectors(call.layer, tensor))

    def leaving(self, layer: nn.Module, outputs: list[Tensor]) -> _Origin | None:
        inner, self._inner = self._inner, None
        output = next(filter(Tensor.is_floating_point, outputs), None)
        if output is None:
            return None
        # A copy, since an in-place operation may follow.
        call = Call(len(self.calls), layer, output.detach().clone())
        self.calls.append(call)
        if inner is not None and inner[0].data_ptr() == output.data_ptr():  # it applies its own activation
            call.activated = measure(_vectors(layer, output), _BOUNDS.get(inner[1]))
        return _Origin(call, call.activated is not None)

    def passing(self, function: str, labels: list[_Origin], output: Tensor) -> _Origin | None:
        function = function.rstrip("_")
        if self.depth:
            if function in _ACTIVATIONS:
                self._inner = output, function
            return None
        if not labels:
            return None
        call = max((label.call for label in labels), key=lambda call: call.number)
        states = {label.is_activated for label in labels if label.call is call}
        if len(states) == 2:  # as in x * sigmoid(x): that was only a part of the activation
            call.activated = None
        elif function in _ACTIVATIONS and call.activated is None:
            call.activated = measure(_vectors(call.layer, output), _BOUNDS.get(function))
            return _Origin(call, True)
        return _Origin(call, all(states))


def _vectors(layer: nn.Module, tensor: Tensor) -> Tensor:
    """One row for each input: a convolution's whole feature map, and otherwise the last dimension."""
    if isinstance(layer, CONVOLUTIONS):
        is_unbatched = tensor.shape[:1] in ((layer.in_channels,), (layer.out_channels,))
        if tensor.ndim == len(layer.kernel_size) + 1 and is_unbatched:
            return tensor.reshape(1, -1)
        return torch.atleast_2d(tensor).flatten(1)
    return torch.atleast_2d(tensor).flatten(end_dim=-2)
