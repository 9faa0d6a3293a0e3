"""The operations that deep narrow networks spend their time in, bound to fixed buffers.

On a CPU, NumPy's tanh and its products of small matrices are faster than torch's, so they run on NumPy
views of the tensors. Binding the buffers once leaves a training step with nothing to slice or allocate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor

Step = Callable[[], object]

# Up to here OpenBLAS stays on one thread, and so does not fight torch's threads for the cores.
SMALL_PRODUCT = 64 * 65 * 64


def _numpy_can_view(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64)


def product(a: Tensor, b: Tensor, out: Tensor) -> Step:
    """The step out = a @ b."""
    if _numpy_can_view(out) and a.shape[-2] * a.shape[-1] * b.shape[-1] <= SMALL_PRODUCT:
        return partial(np.matmul, a.numpy(), b.numpy(), out.numpy())
    return partial(torch.matmul, a, b, out=out)


def tanh(z: Tensor, out: Tensor) -> Step:
    """The step out = tanh(z)."""
    if _numpy_can_view(out):
        return partial(np.tanh, z.numpy(), out.numpy())
    return partial(torch.tanh, z, out=out)


def times_slope(a: Tensor, h: Tensor, out: Tensor) -> Step:
    """The step out = a · (1 − h²), in one pass over the data."""
    return partial(torch.ops.aten.tanh_backward.grad_input, a, h, grad_input=out)


def activation(module: torch.nn.Module, z: Tensor, h: Tensor, a: Tensor) -> tuple[Step, Step]:
    """The steps h = g(z), and later a = a · g′(z), for an elementwise module. z may change in between."""
    if type(module) is torch.nn.Tanh:
        return tanh(z, h), times_slope(a, h, a)
    graph: list[Tensor] = []

    def forward() -> None:
        leaf = z.clone().requires_grad_()
        graph[:] = module.forward(leaf.clone() if getattr(module, "inplace", False) else leaf), leaf
        h.copy_(graph[0].detach())

    return forward, lambda: a.copy_(torch.autograd.grad(graph[0], graph[1], a)[0])


def run(steps: Iterable[Step]) -> None:
    """Take the steps in order. As in torch, an overflow shows in the values and not as a warning."""
    with np.errstate(all="ignore"):
        for step in steps:
            step()
