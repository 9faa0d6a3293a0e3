"""The names and the state under which objects are stored, which outlast moved modules and new fields."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from functools import cached_property
from types import ModuleType
from typing import Any, ForwardRef

from statmech._core.old_names import CACHES, NAMES

_PACKAGES = ("statmech", "fixedpoint", "nn")


def is_ours(module: str | None) -> bool:
    """Whether a module belongs to one of the three packages."""
    return (module or "").partition(".")[0] in _PACKAGES


def publish(package: str) -> None:
    """Store what `package` exports under its public name, and let its old names load.

    Each top ``__init__.py`` ends with this call.
    """
    top = sys.modules[package]
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(f"{package}._")]
    old = {
        module: {name: _find(name, names.split(), top, modules) for name in names.split()}
        for module, names in NAMES.items()
        if module.startswith(f"{package}._")
    }
    for name in top.__all__:
        _store_under(package, getattr(top, name))
    for module, members in old.items():
        vars(_module(module)).update(members)
        for name in members.keys() - top.__all__:
            _store_under(module, members[name])
    for module, names in CACHES.items():
        if module.startswith(f"{package}._"):
            vars(_module(module)).update(dict.fromkeys(names.split(), _Dropped))


def defaults(kind: type) -> dict[str, Any]:
    """The defaults of the fields, and the class attributes, that our classes give to `kind`."""
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if is_ours(base.__module__):
            found |= vars(base) | {name: make() for name, make in _factories(base).items()}
    return found


def restore(instance: object, state: Any) -> None:
    """Unpickle: a field that `state` lacks gets its default, and an old cache is dropped."""
    state, slots = state if isinstance(state, tuple) else (state, {})
    attributes = vars(instance)
    attributes.update({k: v for k, v in (state or {}).items() if not isinstance(v, _Dropped)})
    # A plain default is a class attribute, so only those that are made on demand can be missing.
    attributes.update({k: make() for k, make in _factories(type(instance)).items() if k not in attributes})
    for name, value in slots.items():
        object.__setattr__(instance, name, value)


class _Dropped:
    """What a cache in an old pickle loads as."""


def _factories(kind: type) -> dict[str, Any]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {f.name: f.default_factory for f in fields if f.default_factory is not dataclasses.MISSING}


def _module(name: str) -> ModuleType:
    """The module that pickle finds under `name`: a folder of today, or one that exists only in memory."""
    return sys.modules.setdefault(name, ModuleType(name))


def _find(name: str, row: list[str], top: ModuleType, modules: list[ModuleType]) -> Any:
    """What is called `name` today. Of private namesakes, it is the one beside the others of its row."""
    if name in top.__all__:
        return getattr(top, name)
    homes = [vars(module) for module in modules if name in vars(module)]
    if not homes:
        raise ImportError(f"stored objects need {name}, which no module that {top.__name__} imports defines")
    return max(homes, key=lambda home: len(home.keys() & row))[name]


def _store_under(module: str, value: Any) -> None:
    home = getattr(value, "__module__", None)
    if home == module or not (inspect.isclass(value) or inspect.isroutine(value)):
        return
    if not is_ours(home) or "._" not in str(home):  # a library's, or another package has published it
        return
    value.__module__ = inspect.unwrap(value).__module__ = module
    if not inspect.isclass(value):
        return
    # doctest and `typing.get_type_hints` both go by the module of the class.
    for member in vars(value).values():
        member = member.func if isinstance(member, cached_property) else getattr(member, "__func__", member)
        if inspect.isfunction(member) and member.__module__ == home:
            member.__module__ = inspect.unwrap(member).__module__ = module
    if hints := inspect.get_annotations(value):
        value.__annotations__ = {
            name: ForwardRef(hint, module=home, is_class=True) if isinstance(hint, str) else hint
            for name, hint in hints.items()
        }
    _keep_state(value)


def _keep_state(kind: Any) -> None:
    """Pickle without our cached properties, which would pin private classes, and unpickle with `restore`."""
    whole_state = kind.__getstate__

    def __getstate__(self: object) -> Any:
        state = whole_state(self)
        if not isinstance(state, dict):
            return state
        ours = defaults(type(self))
        return {k: v for k, v in state.items() if not isinstance(ours.get(k), cached_property)}

    kind.__getstate__ = __getstate__
    if not hasattr(kind, "__setstate__"):
        kind.__setstate__ = restore
