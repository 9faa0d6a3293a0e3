"""Run a model without leaving a mark on it."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_map_only

from nn._graph.modules import PARALLEL


@contextlib.contextmanager
def sandbox(model: nn.Module, inputs: tuple[Any, ...], *, gradients: bool) -> Iterator[tuple[Any, ...]]:
    """Let `model` run eagerly on copies of its tensors and of `inputs`, which are yielded.

    On leaving, the modules get back their tensors, hooks, mode and other attributes, and torch its random
    state. The original tensors are never touched, so a backward pass that is pending stays valid.
    With `gradients`, every floating-point parameter requires them meanwhile; without, none does.
    """
    modules = []
    for module in model.modules():
        if not isinstance(module, torch.jit.ScriptModule):
            modules.append(module)
        elif module.state_dict():
            raise TypeError("model must not be TorchScript, which hides its layers: pass the original module")
    accelerator = torch.accelerator.current_accelerator()
    kind = "cpu" if accelerator is None else accelerator.type
    devices = {p.device.index or 0 for p in model.parameters() if p.device.type == kind != "cpu"}
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices, device_type=kind))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and its import takes seconds
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        copies: dict[int, Tensor] = {}
        for module in modules:
            stack.callback(_Snapshot(module).restore)
            for holder in (module._parameters, module._buffers, vars(module)):
                for key, value in holder.items():
                    if isinstance(value, Tensor):
                        if id(value) not in copies:
                            copies[id(value)] = _copy(value, gradients)
                        holder[key] = copies[id(value)]  # type: ignore[assignment]
            if isinstance(module, PARALLEL):  # replicas would run in other threads, or wait for other ranks
                module.forward = _on_one_device(module)  # type: ignore[method-assign]
        yield tree_map_only(Tensor, Tensor.clone, inputs)


class _Snapshot:
    """A module's class and attributes, and the contents of those that are containers."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.kind = module, type(module)
        containers = [value for value in vars(module).values() if isinstance(value, dict | list | set)]
        self.contents = [(each, copy.copy(each) if each else ()) for each in (vars(module), *containers)]

    def restore(self) -> None:
        # Refill the containers themselves, since the handles of hooks refer to them.
        for container, content in self.contents:
            if isinstance(container, list):
                if _differs(container, content):
                    container[:] = content
            elif _differs(container, content):
                container.clear()
                container.update(content)
        if type(self.module) is not self.kind:  # a lazy layer changes its class when it first runs
            self.module.__class__ = self.kind


def _differs(now: Any, before: Any) -> bool:
    """Compare by identity, so that an unchanged container, which may be read-only, is not written to."""
    if len(now) != len(before):
        return True
    if now and isinstance(now, dict):
        now, before = [*now, *now.values()], [*before, *before.values()]
    return any(a is not b for a, b in zip(now, before, strict=True))


def _copy(tensor: Tensor, gradients: bool) -> Tensor:
    if is_lazy(tensor):
        return type(tensor)(requires_grad=False, device=tensor.device, dtype=tensor.dtype)  # type: ignore[call-arg]
    values = tensor.detach().clone()
    if isinstance(tensor, nn.Parameter):
        return nn.Parameter(values, requires_grad=gradients and tensor.is_floating_point())
    return values.requires_grad_(tensor.requires_grad and tensor.is_leaf)


def _on_one_device(wrapper: Any) -> Any:
    def forward(*args: Any, **kwargs: Any) -> Any:
        if wrapper.device_ids:
            device = next(wrapper.parameters()).device
            args, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to(device), (args, kwargs))
        return wrapper.module(*args, **kwargs)

    return forward
