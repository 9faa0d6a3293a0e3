"""Follow tensors through a forward pass, by labels that each operation hands on to its outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from nn._graph.modules import tensors_in
from nn._graph.sandbox import Replica

Label = TypeVar("Label")

# These take no values from the tensors after their first argument, or from any.
_FIRST_ONLY = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
_SHAPE_ONLY = {
    pattern.format(kind)
    for pattern in ("{}_like", "new_{}")
    for kind in ("empty", "zeros", "ones", "full", "rand", "randn")
}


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

    def run(self, replica: Replica, layers: Iterable[nn.Module]) -> Any:
        """Call the copy of a model, whose `layers` these are, and return its output."""
        hooks = []
        for layer in layers:
            hooks.append(layer.register_forward_pre_hook(self._before, with_kwargs=True))
            hooks.append(layer.register_forward_hook(self._after))
        output = replica.run(lambda: replica.model(*replica.inputs, **replica.keywords), self)
        for hook in hooks:
            hook.remove()
        return output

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
