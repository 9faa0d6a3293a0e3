"""Run a model without leaving a mark on it: what runs is a copy, so there is nothing to put back."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from types import MethodType, SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.distributed._composable_state import _get_module_state
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from nn._graph.copying import Copier
from nn._graph.modules import PARALLEL, tensors_in

T = TypeVar("T")
Witness = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any], Any], None]
"""Is told of each torch function that has run, with its arguments and its result."""

_EAGER: Any = SimpleNamespace(fake_mode=SimpleNamespace(in_kernel_invocation=True))
"""A tracing context in which compiled functions run as written. Unlike a stance, it binds one thread only."""


class Replica:
    """A copy of a model and of its arguments, for one forward pass on one device.

    With `gradients`, every floating-point parameter of the copy requires them; without, none does.

    Attributes
    ----------
    model, inputs, keywords
        The copies. Modules and parameters have the names of the originals.
    """

    def __init__(
        self,
        model: nn.Module,
        inputs: tuple[Any, ...],
        keywords: Mapping[str, Any] | None = None,
        *,
        gradients: bool,
    ) -> None:
        _check_copyable(model)
        self._copier = Copier(gradients)
        kind = getattr(torch.accelerator.current_accelerator(), "type", "cpu")
        self._devices = {p.device for p in model.parameters() if p.device.type == kind != "cpu"}
        self.model: nn.Module
        self.model, self.inputs, self.keywords = self.shielded(
            lambda: self._copy((model, inputs, dict(keywords or {})))
        )

    def of(self, original: T) -> T:
        """The copy of a module or a tensor."""
        return self._copier.copies[id(original)]

    def run(self, job: Callable[[], T], witness: Witness | None = None) -> T:
        """Call `job`. Should it reach an original tensor, torch gets the copy instead."""
        detour = _Detour({id(tensor): self.of(tensor) for tensor in self._copier.tensors}, witness)

        def detoured() -> T:
            with detour:
                return job()

        try:
            return self.shielded(detoured)
        finally:  # after an interrupt, torch's own clean-up may yet push the mode back
            detour.copies, detour.witness = {}, None

    def shielded(self, job: Callable[[], T]) -> T:
        """Call `job` eagerly and with gradients on, and put back torch's modes and random state."""
        state = _TorchState(self._devices)
        # Twice, since an interrupt may strike in the midst of the first restoration.
        try:
            try:
                with torch.inference_mode(False) if state.is_inference else contextlib.nullcontext():
                    torch.set_grad_enabled(True)
                    torch._guards._TLS.tracing_context = _EAGER
                    return job()
            finally:
                state.restore()
        finally:
            state.restore()

    def _copy(self, originals: tuple[Any, ...]) -> tuple[Any, ...]:
        copies = self._copier(originals)
        for module in copies[0].modules():
            _adapt(module)
        return copies


def _check_copyable(model: nn.Module) -> None:
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            if module.state_dict():
                raise TypeError(
                    "model must not be TorchScript, which hides its layers: pass the original module"
                )
        elif _get_module_state(module) is not None or any(map(_is_shard, module._parameters.values())):
            raise TypeError(
                f"model must not be sharded, but {name or 'it'} is spread over processes: pass the model "
                "before fully_shard, FSDP or parallelize_module is applied to it"
            )


def _is_shard(tensor: Tensor | None) -> bool:
    return type(tensor).__module__.startswith("torch.distributed") or hasattr(tensor, "_fsdp_flattened")


def _adapt(module: Any) -> None:
    """Make the copy of a module compute the same in this thread alone, and allow a backward pass."""
    if isinstance(module, PARALLEL):  # replicas would run in other threads, or wait for other ranks
        module.forward = partial(_on_one_device, module)  # type: ignore[method-assign]
    elif isinstance(module, nn.SyncBatchNorm):
        module.forward = MethodType(_BatchNorm.forward, module)  # type: ignore[method-assign]
    elif isinstance(module, nn.RNNBase):
        module.flatten_parameters()
        # cuDNN has no backward pass in eval mode. To torch's own forward, that mode means no dropout.
        is_torchs = type(module).forward in (nn.RNN.forward, nn.LSTM.forward, nn.GRU.forward)
        if not module.training and (is_torchs or next(module.parameters()).is_cuda):
            module.training, module.dropout = True, 0.0


def _on_one_device(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    if wrapper.device_ids:
        device = next(wrapper.parameters()).device
        args, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to(device), (args, kwargs))
    return wrapper.module(*args, **kwargs)


class _TorchState:
    """What a model's forward pass, or an interrupt in it, could leave changed in torch."""

    def __init__(self, devices: set[torch.device]) -> None:
        self.is_inference = torch.is_inference_mode_enabled()
        self._has_gradients = torch.is_grad_enabled()
        self._modes = torch.overrides._get_current_function_mode_stack()
        self._context = torch._guards.TracingContext.try_get()
        self._random = torch.get_rng_state()
        self._random_on = {each: torch.get_device_module(each).get_rng_state(each) for each in devices}

    def restore(self) -> None:
        while torch._C._len_torch_function_stack():
            torch.overrides._pop_mode()
        for mode in self._modes:
            torch.overrides._push_mode(mode)
        torch._guards._TLS.tracing_context = self._context
        torch.set_grad_enabled(self._has_gradients)
        torch.set_rng_state(self._random)
        for device, state in self._random_on.items():
            torch.get_device_module(device).set_rng_state(state, device)


class _Detour(TorchFunctionMode):
    """Stands the copies in for the originals, which a global variable or a loss function can still reach."""

    def __init__(self, copies: dict[int, Tensor], witness: Witness | None) -> None:
        super().__init__()
        self.copies, self.witness = copies, witness

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        given, kwargs = args, kwargs or {}
        if not self.copies.keys().isdisjoint(map(id, tensors_in([*args, *kwargs.values()]))):
            args, kwargs = tree_map_only(Tensor, lambda t: self.copies.get(id(t), t), (args, kwargs))
        result = func(*args, **kwargs)
        if self.witness is not None:
            self.witness(func, args, kwargs, result)
        return given[0] if args and result is args[0] else result  # `module.count += 1` assigns the result
