"""Tell whether signals and gradients survive the depth of a model."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from nn._arguments import check_model
from nn._diagnosis.result import Diagnosis
from nn._diagnosis.signals import Recorder
from nn._diagnosis.symptoms import Row, find_warnings
from nn._graph.layers import as_layer
from nn._graph.modules import Place, own_matrices, tensors_in, walk
from nn._graph.sandbox import Replica

_PROBE_SEED = 0x5EED_D1A6  # not one that a user picks, or the probe could equal their random inputs


def diagnose(model: nn.Module, *inputs: Any, loss: Callable[[Any], Tensor] | None = None) -> Diagnosis:
    """Run a batch forward and backward through `model`, and report on each layer.

    The model runs eagerly, in its present train or eval mode, on copies of its tensors. Its parameters,
    gradients, buffers, hooks and mode stay as they were, and so does torch's random state.

    Parameters
    ----------
    model : torch.nn.Module
        Any model. A layer is a module that holds a matrix: linear, convolutional, recurrent, or your own.
    *inputs
        The model's arguments. A few hundred typical examples serve well; the rank cannot exceed their number.
    loss : callable, optional
        Maps the model's output to a scalar. By default, the output's projection on a fixed random direction
        of unit length.

    Returns
    -------
    Diagnosis
        Variance, saturation, rank and gradient norm by layer, and warnings.

    Notes
    -----
    A layer is measured after its activation, which may be a module or a function. Where torch's usual
    activations do not follow, it is measured as the next layer receives it, or failing that at its output.

    Examples
    --------
    >>> import torch
    >>> import nn as snn
    >>> generator = torch.Generator().manual_seed(0)
    >>> x = torch.randn(200, 32, generator=generator)
    >>> model = snn.mlp([32] * 401, "xavier", generator=generator)
    >>> [warning.split(":")[0] for warning in snn.diagnose(model, x).warnings]
    ['Vanishing signal', 'Rank collapse']
    >>> report = snn.initialize(model, "isometric", generator=generator)
    >>> snn.diagnose(model, x).warnings
    ()
    """
    check_model(model)
    _check_inputs(inputs)
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of the model's output, got {type(loss).__name__}")
    for name, parameter in model.named_parameters():
        if is_lazy(parameter) or parameter.is_meta:
            raise ValueError(f"model must have values to diagnose, but {name} is lazy or on the meta device")
    replica = Replica(model, inputs, gradients=True)
    layers = _find_layers(replica.model)

    recorder = Recorder()
    output = recorder.run(replica, [place.module for place in layers.values()])
    calls = recorder.calls
    if not calls:
        raise ValueError("model must call at least one layer, that is, a module that holds a matrix")
    objective = replica.shielded(lambda: _probe(output) if loss is None else _checked(loss(output)))
    norms = replica.shielded(lambda: _gradient_norms(objective, [call.layer for call in calls]))

    names = tuple(layers[id(call.layer)].name for call in calls)
    signals = [call.signal() for call in calls]
    rows = [
        Row(f"layer {call.number + 1} ({name!r})", signal, norm)
        for call, name, signal, norm in zip(calls, names, signals, norms, strict=True)
    ]
    return Diagnosis(
        layer=np.arange(1, len(calls) + 1),
        name=names,
        variance=np.array([signal.variance for signal in signals]),
        saturation=np.array([signal.saturation for signal in signals]),
        rank=np.array([signal.rank for signal in signals]),
        gradient_norm=np.array(norms),
        warnings=find_warnings(rows, recorder.entry),
    )


def _check_inputs(inputs: tuple[Any, ...]) -> None:
    tensors = tensors_in(inputs)
    if not tensors:
        got = ", ".join(type(value).__name__ for value in inputs) or "nothing"
        raise TypeError(f"inputs must include a tensor, as in diagnose(model, x), got {got}")
    if not tensors[0].numel():
        raise ValueError(f"inputs must not be empty, got shape {tuple(tensors[0].shape)}")
    # Later arguments may be masks, in which -inf is usual.
    if not tensors[0].isfinite().all() or any(tensor.isnan().any() for tensor in tensors[1:]):
        raise ValueError("inputs must be finite, got inf or NaN")
    if all(tensor.is_floating_point() and not tensor.any() for tensor in tensors):
        raise ValueError("inputs must not be all zero: pass a batch of typical examples")


def _find_layers(model: nn.Module) -> dict[int, Place]:
    """The modules that hold a matrix, by id, but for containers such as one with a positional embedding."""
    layers: dict[int, Place] = {}
    for place in walk(model):
        module = place.module
        if own_matrices(module) and (
            isinstance(module, nn.MultiheadAttention)
            or as_layer(place.name, module)
            or not any(own_matrices(part.module) for part in walk(module) if part.module is not module)
        ):
            layers.setdefault(id(module), place)
    return layers


def _probe(output: Any) -> Tensor:
    tensors = [tensor for tensor in tensors_in(output) if tensor.requires_grad]
    if not tensors:
        raise ValueError("model must return a tensor that depends differentiably on its parameters")
    generator = torch.Generator().manual_seed(_PROBE_SEED)
    values = torch.cat([tensor.flatten() for tensor in tensors])
    direction = torch.randn(values.shape, generator=generator, dtype=torch.float32, device="cpu")
    return (values * (direction / direction.norm()).to(values.device)).sum().real


def _checked(value: object) -> Tensor:
    if not isinstance(value, Tensor) or value.numel() != 1:
        got = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"loss must return a tensor with one element, got {got}")
    if not value.requires_grad:
        raise ValueError("loss must depend differentiably on the model's output")
    return value


def _gradient_norms(objective: Tensor, layers: list[nn.Module]) -> list[float]:
    weights = [[tensor for tensor in own_matrices(layer) if tensor.requires_grad] for layer in layers]
    distinct = {id(tensor): tensor for tensors in weights for tensor in tensors}
    gradients = torch.autograd.grad(objective, list(distinct.values()), materialize_grads=True)
    norms = {key: _norm(gradient) for key, gradient in zip(distinct, gradients, strict=True)}
    return [math.hypot(*(norms[id(tensor)] for tensor in tensors)) for tensors in weights]


def _norm(gradient: Tensor) -> float:
    values = gradient.coalesce().values() if gradient.is_sparse else gradient
    return float(torch.linalg.vector_norm(values.abs().cpu(), dtype=torch.float64))
