"""Digests that tell whether two settings, or two functions, are the same in different processes."""

from __future__ import annotations

import copyreg
import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, TypeGuard

import numpy as np
import torch

from statmech._core import stored

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))


def is_own_function(value: object) -> TypeGuard[types.FunctionType]:
    """Whether `value` is a function of the three packages that its name alone identifies."""
    return (
        isinstance(value, types.FunctionType)
        and stored.is_ours(value.__module__)
        and "<" not in value.__qualname__
    )


def ingredients(run: Any) -> dict[str, Any]:
    """What decides the results of `run`, by name: its code, and the values and functions that it reads."""
    found: dict[str, Any] = {}
    _collect(run, "run", found, {})
    return found


def _collect(run: Any, path: str, found: dict[str, Any], seen: dict[int, str]) -> None:
    found[path] = seen.get(id(run), type(run).__name__)
    if seen.setdefault(id(run), path) != path:
        return
    parts: dict[str, Any]
    if isinstance(run, functools.partial):
        parts = {"function": run.func, "arguments": run.args, "keywords": run.keywords}
    elif isinstance(run, types.MethodType):
        parts = {"function": run.__func__, "self": run.__self__}
    elif is_own_function(run):
        parts = {"code": run}
    elif isinstance(run, types.FunctionType):
        parts = _function_parts(run)
    elif hasattr(run, "__wrapped__"):
        parts = {"function": run.__wrapped__}
    else:
        parts = {"function": type(run), "self": run}
    if "self" in parts and _is_simple(parts["self"]):
        parts |= {
            "self": _without_caches(type(parts["self"]), vars(parts["self"])),
            "class": type(parts["self"]),
        }
    for name, value in parts.items():
        if _is_user_function(value):
            _collect(value, f"{path}.{name}", found, seen)
            continue
        found[f"{path}.{name}"] = value
        # Entry by entry as well, so that a run that writes to one entry does not hide a change to another.
        for key, entry in list(value.items()) if isinstance(value, dict) else ():
            if isinstance(key, str):
                found[f"{path}.{name}[{key!r}]"] = entry


def _is_simple(instance: object) -> bool:
    """Whether an object's attributes are all there is to it."""
    return not any(
        _is_library(kind.__module__) or "__slots__" in vars(kind) for kind in type(instance).__mro__[:-1]
    )


def _without_caches(kind: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """An object is the same before and after it has worked out a cached property."""
    return {
        name: value
        for name, value in attributes.items()
        if not isinstance(getattr(kind, str(name), None), functools.cached_property)
    }


def _is_user_function(value: object) -> bool:
    if isinstance(value, functools.partial | types.MethodType | functools._lru_cache_wrapper):
        return True
    return isinstance(value, types.FunctionType) and not _is_library(value.__module__)


def _unwrapped(member: Any) -> Any:
    """The function behind a property, a static method or a class method."""
    if isinstance(member, functools.cached_property):
        return member.func
    if isinstance(member, property):
        return member.fget
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _is_library(module: str | None) -> bool:
    """Whether a module is installed code, which counts by name and is not looked into."""
    if not module or module in ("__main__", "__mp_main__"):
        return False
    if stored.is_ours(module) or module.partition(".")[0] in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return file.startswith(_LIBRARY_FOLDERS) or not {"site-packages", "dist-packages"}.isdisjoint(
        PurePath(file).parts
    )


def _function_parts(function: types.FunctionType) -> dict[str, Any]:
    code = function.__code__
    parts: dict[str, Any] = {"code": (function.__name__, _code(code, function.__doc__))}
    parts["defaults"] = (function.__defaults__, function.__kwdefaults__)
    names = set(_names(code))
    values = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    for name, value in values.items():
        parts[f"<{name}>"] = value
        if isinstance(value, types.ModuleType) and not _is_library(value.__name__):
            parts |= {f"<{name}.{key}>": vars(value)[key] for key in sorted(names) if key in vars(value)}
    return parts


def _code(code: types.CodeType, docstring: str | None = None) -> tuple[Any, ...]:
    """What a code object does, without its file, line numbers or docstring."""
    constants = [_code(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
    if constants and isinstance(constants[0], str) and constants[0] == docstring:
        constants[0] = None
    return code.co_code, code.co_exceptiontable, constants, code.co_names, code.co_varnames, code.co_freevars


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


class Digester:
    """Digests of content. Our classes and functions count by name, and their attributes unless at a default.

    An object that does not reveal its content, such as a lock, raises TypeError if `strict`, and otherwise
    counts by its type.
    """

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.open: list[int] = []

    def digest(self, value: Any) -> str:
        if id(value) in self.open:
            return f"cycle {self.open[::-1].index(id(value))}"
        self.open.append(id(value))
        try:
            kind, content = self._content(value)
        finally:
            self.open.pop()
        result = hashlib.sha256(f"{kind}:".encode())
        result.update(content.encode(errors="surrogatepass") if isinstance(content, str) else content)
        return result.hexdigest()

    def _all(self, values: Any) -> str:
        return " ".join(self.digest(value) for value in values)

    def _name(self, value: Any) -> str:
        return f"{value.__module__}.{value.__qualname__}"

    def _own_function(self, value: types.FunctionType) -> str:
        return self._name(value)

    def _defaults(self, kind: type) -> dict[str, Any]:
        """The values at which an attribute does not count, so that adding one changes no digest."""
        return stored.defaults(kind)

    def _state(self, kind: type, attributes: dict[str, Any]) -> dict[str, Any]:
        defaults = self._defaults(kind)
        return {
            name: value
            for name, value in _without_caches(kind, attributes).items()
            if name not in defaults or self.digest(value) != type(self)(False).digest(defaults[name])
        }

    def _content(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.generic) and value.dtype.kind in "biufcU":
            value = value.item()  # np.arange(3) and range(3) give the same settings
        kind = type(value).__qualname__
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return kind, repr(value)
        if type(value) in (list, tuple):
            return kind, self._all(list(value))
        if isinstance(value, set | frozenset):
            return kind, " ".join(sorted(map(self.digest, list(value))))
        if type(value) in (dict, types.MappingProxyType):
            return kind, self._all(list(value.items()))
        if isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().resolve_conj().contiguous().view(-1)
            return f"tensor {value.dtype} {value.shape}", flat.view(torch.uint8).numpy()
        if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            return f"array {value.dtype} {value.shape}", np.ascontiguousarray(value).reshape(-1).view(
                np.uint8
            )
        if isinstance(value, types.ModuleType):
            return kind, value.__name__
        if isinstance(value, type):
            return "class", self._class(value)
        if is_own_function(value):
            return "function", self._own_function(value)
        if _is_user_function(value) or (isinstance(value, types.FunctionType) and value.__closure__):
            return "function", self._function(value)
        if isinstance(value, types.FunctionType):
            return "function", self._name(value)
        return "object", self._object(value)

    def _function(self, value: Any) -> str:
        if isinstance(value, functools.partial):
            return self._all([value.func, value.args, sorted(value.keywords.items())])
        if isinstance(value, types.MethodType):
            return self._all([value.__func__, value.__self__])
        if not isinstance(value, types.FunctionType):
            return self.digest(value.__wrapped__)
        if _is_library(value.__module__):  # made by a library's factory or decorator
            return self._all([value.__qualname__, inspect.getclosurevars(value).nonlocals])
        strict, self.strict = self.strict, False
        try:
            return self.digest(_function_parts(value))
        finally:
            self.strict = strict

    def _class(self, value: type) -> str:
        if _is_library(value.__module__):
            return self._name(value)
        members = {
            name: _unwrapped(member)
            for name, member in vars(value).items()
            if isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return self._all([value.__name__, value.__bases__, members])

    def _object(self, value: Any) -> str:
        """What pickle would save, without making or ever loading a pickle."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            if self.strict:
                raise TypeError(f"a {type(value).__name__} has no content that could be compared") from None
            return self.digest(type(value))
        if isinstance(recipe, str):
            return f"{getattr(value, '__module__', '')}.{recipe}"
        parts = [list(part) if isinstance(part, Iterator) else part for part in recipe]
        if len(parts) > 2 and (parts[2] is None or type(parts[2]) is dict):
            parts[2] = self._state(type(value), parts[2] or {})
        return self._all([type(value), *parts])
