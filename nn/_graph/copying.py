"""A deep copy that copes with what torch models hold, where `copy.deepcopy` fails or is not deep enough.

That function refuses a tensor with a history and an object with a lock, drops a parameter's attributes,
and leaves closures and a lazy layer's hooks pointing at the original.
"""

from __future__ import annotations

import contextlib
import copy
import copyreg
import enum
import logging
import weakref
from collections import OrderedDict, deque
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

_ATOMS = {NoneType, bool, int, float, str}
_CONTAINERS = {dict, OrderedDict, list, set}
_UNIQUE = (type, ModuleType, enum.Enum, logging.Logger)
"""Objects that are known by their identity."""
_CALLABLES = (FunctionType, MethodType, partial)


class Copier:
    """Copies objects, each at most once. What cannot be copied, such as a lock or a file, is shared.

    With `gradients`, the copy of each floating-point parameter requires them; without, none does.
    """

    def __init__(self, gradients: bool) -> None:
        self._gradients = gradients
        self.copies: dict[int, Any] = {}
        """By the id of the original."""
        self.tensors: list[Tensor] = []
        """The originals of the tensors."""
        self._originals: list[Any] = []  # kept alive, so that their ids stay theirs
        self._unfilled: list[tuple[Any, Any]] = []

    def __call__(self, value: Any) -> Any:
        result = self._copy(value)
        while self._unfilled:  # not by recursion: modules may be nested thousands deep
            self._fill(*self._unfilled.pop())
        return result

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind in _ATOMS:
            return value
        if id(value) not in self.copies:
            self._originals.append(value)
            self.copies[id(value)] = value  # for a function that refers to itself
            self.copies[id(value)] = kind() if kind in _CONTAINERS and not value else self._make(value, kind)
        return self.copies[id(value)]

    def _make(self, value: Any, kind: type) -> Any:
        if issubclass(kind, tuple):
            items = [self._copy(item) for item in value]
            if all(new is old for new, old in zip(items, value, strict=True)):
                return value
            return tuple.__new__(kind, items) if hasattr(kind, "_fields") else kind(items)
        if issubclass(kind, _CALLABLES):
            return self._rebound(value)
        if kind is weakref.ref:
            return value if (target := value()) is None else weakref.ref(self._copy(target))
        if issubclass(kind, np.ndarray | np.random.Generator | np.random.RandomState | torch.Generator):
            return copy.deepcopy(value)
        shell = self._shell(value, kind)
        if shell is not value:
            self._unfilled.append((value, shell))
        return shell

    def _shell(self, value: Any, kind: type) -> Any:
        """A new object, whose items and attributes are still to be copied."""
        if issubclass(kind, Tensor):
            self.tensors.append(value)
            return self._tensor(value)
        if issubclass(kind, nn.Module):
            return value if issubclass(kind, torch.jit.ScriptModule) else object.__new__(kind)
        if issubclass(kind, dict | list | set | deque | SimpleNamespace):
            return copy.copy(value)
        # A finalizer would release what the original still needs. An object without state may be a sentinel.
        if not (issubclass(kind, _UNIQUE) or hasattr(kind, "__del__")) and (_vars(value) or _slots(kind)):
            with contextlib.suppress(TypeError):  # a class written in C
                return object.__new__(kind)
        return value

    def _fill(self, value: Any, shell: Any) -> None:
        if isinstance(value, dict):
            for key, item in dict.items(value):  # the base class's methods, since a subclass may be read-only
                dict.__setitem__(shell, key, self._copy(item))
        elif isinstance(value, list | deque):
            base: Any = list if isinstance(value, list) else deque
            base.clear(shell)
            base.extend(shell, map(self._copy, value))
        if type(value) in _CONTAINERS:
            return
        if attributes := _vars(value):
            _vars(shell).update({key: self._copy(item) for key, item in attributes.items()})
        for slot in _slots(type(value)):
            if hasattr(value, slot):
                object.__setattr__(shell, slot, self._copy(getattr(value, slot)))

    def _tensor(self, tensor: Tensor) -> Tensor:
        if is_lazy(tensor):
            return type(tensor)(requires_grad=False, device=tensor.device, dtype=tensor.dtype)  # type: ignore[call-arg]
        values = tensor.detach().clone()
        if isinstance(tensor, nn.Parameter):
            learns = self._gradients and (tensor.is_floating_point() or tensor.is_complex())
            if type(values) is Tensor:
                return Tensor._make_subclass(type(tensor), values, learns)
            return nn.Parameter(values, learns)
        # A leaf that requires gradients could not be changed in place.
        return values.requires_grad_().clone() if tensor.requires_grad else values

    def _rebound(self, value: Any) -> Any:
        """Make a callable refer to the copies of modules. A hook's list of findings stays its own."""
        if isinstance(value, MethodType):
            return MethodType(self._referent(value.__func__), self._referent(value.__self__))
        if isinstance(value, partial):
            keywords = {key: self._referent(item) for key, item in value.keywords.items()}
            rebound: Any = partial(self._referent(value.func), *map(self._referent, value.args), **keywords)
        else:
            cells = tuple(map(self._cell, value.__closure__ or ()))
            defaults = tuple(map(self._referent, value.__defaults__ or ()))
            rebound = FunctionType(value.__code__, value.__globals__, value.__name__, defaults, cells)
            rebound.__kwdefaults__ = value.__kwdefaults__
            old = (*(value.__closure__ or ()), *(value.__defaults__ or ()))
            if all(a is b for a, b in zip(cells + defaults, old, strict=True)):
                return value
        vars(rebound).update(vars(value))
        return rebound

    def _referent(self, value: Any) -> Any:
        return self._copy(value) if issubclass(type(value), (nn.Module, nn.Parameter, *_CALLABLES)) else value

    def _cell(self, cell: CellType) -> CellType:
        try:
            content = cell.cell_contents
        except ValueError:  # a variable that is not yet assigned
            return cell
        new = self._referent(content)
        return cell if new is content else CellType(new)


def _vars(value: object) -> dict[str, Any]:
    try:
        return object.__getattribute__(value, "__dict__")  # past any wrapper's __getattr__
    except AttributeError:
        return {}


def _slots(kind: type) -> list[str]:
    return copyreg._slotnames(kind) if hasattr(kind, "__slots__") else []  # type: ignore[attr-defined]
