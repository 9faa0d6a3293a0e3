"""Follow tensors through a forward pass, by labels that each operation hands on to its outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

Label = TypeVar("Label")

# These take no values from the tensors after their first argument, or from any.
_FIRST_ONLY = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
_SHAPE_ONLY = {
    pattern.format(kind)
    for pattern in ("{}_like", "new_{}")
    for kind in ("empty", "zeros", "ones", "full", "rand", "randn")
}


def tensors_in(value: object) -> list[Tensor]:
    """The tensors in any nest of sequences, mappings and dataclasses."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Mapping):
        value = list(value.values())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


class Follower(TorchFunctionMode, Generic[Label]):
    """Sees the calls of chosen layers, and every torch function between them, module or not."""

    def __init__(self) -> None:
        super().__init__()
        self._labels = WeakIdKeyDictionary()
        self.depth = 0
        """How many of the chosen layers are running."""

    def entering(self, layer: nn.Module, inputs: list[Tensor]) -> None:
        """Called before a layer runs."""

    def leaving(self, layer: nn.Module, outputs: list[Tensor]) -> Label | None:
        """The label of a layer's outputs."""
        raise NotImplementedError

    def passing(self, function: str, labels: list[Label], output: Tensor) -> Label | None:
        """The label of a function's outputs, from those of its inputs. `output` is the first."""
        raise NotImplementedError

    def run(self, model: nn.Module, layers: Iterable[nn.Module], inputs: tuple[Any, ...]) -> Any:
        """Call `model`, and return its output."""
        handles = []
        try:
            for layer in layers:
                handles.append(layer.register_forward_pre_hook(self._before, with_kwargs=True))
                handles.append(layer.register_forward_hook(self._after))
            with self:
                return model(*inputs)
        finally:
            for handle in handles:
                handle.remove()

    def label(self, tensors: Iterable[Tensor], label: Label | None) -> None:
        if label is not None:
            for tensor in tensors:
                self._labels[tensor] = label

    def labels(self, tensors: Iterable[Tensor]) -> list[Label]:
        return [label for tensor in tensors if (label := self._labels.get(tensor)) is not None]

    def _before(self, layer: nn.Module, args: Any, kwargs: Any) -> None:
        self.depth += 1
        self.entering(layer, tensors_in((args, kwargs)))

    def _after(self, layer: nn.Module, args: Any, output: Any) -> None:
        outputs = tensors_in(output)
        self.label(outputs, self.leaving(layer, outputs))
        self.depth -= 1

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        outputs = tensors_in(args[0] if name == "__setitem__" else result)
        if outputs and name not in _SHAPE_ONLY:
            labels = self.labels(tensors_in(args[:1] if name in _FIRST_ONLY else (args, kwargs)))
            self.label(outputs, self.passing(name, labels, outputs[0]))
        return result
