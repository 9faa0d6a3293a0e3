"""What `solve_pde` needs of a model, and the model's values at given points."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from nn.experiments._runtime.device import own_settings
from statmech._core.checks import Array

Network = Callable[[Array], Array]
"""A model as a function of rows of inputs."""


def trainable(model: nn.Module) -> list[Tensor]:
    """The parameters to train, if the model is one that can be trained."""
    dtypes = {parameter.dtype for parameter in model.parameters()}
    parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not parameters:
        raise ValueError("model must have parameters to train, got none that requires a gradient")
    if dtypes not in ({torch.float32}, {torch.float64}):
        raise TypeError(
            f"model must be all float32 or all float64, got {', '.join(sorted(map(str, dtypes)))}"
        )
    for name, parameter in model.named_parameters():
        if nn.parameter.is_lazy(parameter):
            continue
        if parameter.is_inference():
            raise ValueError(f"model must be built outside torch.inference_mode(), but its {name} was not")
        steps = zip(parameter.stride(), parameter.shape, strict=True)
        if parameter.requires_grad and any(stride == 0 and size > 1 for stride, size in steps):
            raise ValueError(f"model must have memory for each entry of {name}: clone what was expanded")
    return parameters


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Hold `model` in evaluation mode, and leave it without gradients."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        yield
    finally:
        model.zero_grad()
        for module, training in modes.items():
            module.training = training


def check_fit(model: nn.Module, inputs: Array) -> None:
    """Refuse a model that does not map each of a few rows of `inputs` to one value of its own."""
    rule = "model must map points (x, t) of shape (n, 2) to u of shape (n, 1) or (n,)"
    points, count = _as_tensor(inputs, next(model.parameters())), len(inputs)
    with torch.no_grad():
        try:
            u = model(points.clone())
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{rule}, but it failed on n = {count}: {error}") from error
        if not isinstance(u, Tensor) or u.shape not in ((count,), (count, 1)):
            got = f"shape {tuple(u.shape)}" if isinstance(u, Tensor) else f"a {type(u).__name__}"
            raise ValueError(f"{rule}, got {got} for n = {count}")
        if not torch.allclose(u[:-1], model(points[:-1]), rtol=1e-2, atol=1e-3, equal_nan=True):
            raise ValueError("model must give a point the same value whatever else is in the batch")


def predict(forward: Callable[[Tensor], Tensor], like: Tensor, inputs: Array) -> Array:
    """The values of `forward` for rows of `inputs`, computed in the dtype and on the device of `like`."""
    with own_settings(like.device), torch.no_grad():
        u = forward(_as_tensor(inputs, like))
        return u.detach().reshape(-1).cpu().double().numpy()


def _as_tensor(inputs: Array, like: Tensor) -> Tensor:
    return torch.tensor(inputs, dtype=like.dtype, device=like.device)
