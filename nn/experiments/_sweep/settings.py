"""The key of each setting, and how a setting stays what its key says until its run starts."""

from __future__ import annotations

import copy
import gc
import json
import types
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nn.experiments._sweep import encoding
from nn.experiments._sweep.content import ATOMS
from nn.experiments._sweep.digester import Digester
from nn.experiments._sweep.fingerprint import Fingerprint
from statmech import Activation

Setting = Mapping[str, Any]

_NEVER_COPIED = (
    *ATOMS,
    np.generic,
    type,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.ModuleType,
    Activation,
)
_DESCRIPTION_LENGTH = 1000


def fingerprints(settings: Iterable[Setting], home: str) -> list[Fingerprint]:
    """The content of each setting, and what the user's functions in it read."""
    found, arrays = [], dict[int, tuple[Any, str]]()
    for k, setting in enumerate(settings):
        try:
            found.append(Fingerprint(sorted(setting.items()), Digester(True, home, arrays)))
        except TypeError as error:
            raise TypeError(f"settings[{k}] must be recognizable in a store, but {error}") from None
    return found


def keys(prints: Iterable[Fingerprint]) -> list[str]:
    """The name under which a store files each setting."""
    positions: dict[str, int] = {}
    for k, fingerprint in enumerate(prints):
        key = fingerprint.digests["run"]
        if len(fingerprint.digests) > 1:  # the names lose their module, since a script may be renamed
            read = sorted((name.partition("<")[2], digest) for name, digest in fingerprint.digests.items())
            key = Digester(False).digest(read)
        if positions.setdefault(key, k) != k:
            raise ValueError(
                f"settings must all differ for a store to tell them apart, but {positions[key]} and {k} are "
                "the same: give repeated runs a seed"
            )
    return list(positions)


def describe(value: Any) -> Any:
    """A setting's value for a person to read. The key, not this, identifies the run."""
    try:
        if _is_json(value):
            data = encoding.encode(value.item() if isinstance(value, np.generic) else value)
            if len(json.dumps(data)) <= _DESCRIPTION_LENGTH:
                return data
    except (TypeError, RecursionError):
        pass
    try:
        return f"{value!r:.200}"
    except Exception:
        return type(value).__name__


@dataclass(frozen=True)
class Isolation:
    """Keeps one run from changing the setting of another."""

    shared: tuple[str, ...]
    """The arguments that hold something of another setting too, and are copied."""
    read_by_run: frozenset[int]
    """What `run` also reaches by itself. It may know such an object by identity, so none is copied."""
    content: str
    identity: int

    def apply(self, setting: Setting) -> Setting:
        """The arguments for the run. It raises if they are no longer what the key was made from."""
        is_original = id(setting) == self.identity  # and not what another process has unpickled
        if is_original and _content(setting) != self.content:
            raise RuntimeError(
                "this setting has changed since the sweep began, so its result would be filed wrongly: let "
                "each run work on a copy of what it changes"
            )
        kept = _objects(setting[name] for name in self.shared) if is_original else {}
        memo = {key: value for key, value in kept.items() if key in self.read_by_run}
        copies = {}
        for name in self.shared:
            try:
                copies[name] = copy.deepcopy(setting[name], memo)
            except Exception:  # then the check above guards the later runs
                continue
        return {**setting, **copies}


def isolate(settings: Mapping[int, Setting], read_by_run: Iterable[Any]) -> dict[int, Isolation]:
    """What to do for each of the settings that are about to run."""
    held = {k: {name: set(_objects([value])) for name, value in s.items()} for k, s in settings.items()}
    holders = Counter(key for arguments in held.values() for key in set().union(*arguments.values()))
    known, arrays = frozenset(_objects(read_by_run).keys() & holders.keys()), dict[int, tuple[Any, str]]()
    return {
        k: Isolation(
            tuple(name for name, own in held[k].items() if any(holders[key] > 1 for key in own - known)),
            known & set().union(*held[k].values()),
            _content(setting, arrays),
            id(setting),
        )
        for k, setting in settings.items()
    }


def _is_json(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return len(items) < _DESCRIPTION_LENGTH and all(map(_is_json, items))
    return isinstance(value, (*ATOMS, np.generic))


class _DataDigester(Digester):
    """Leaves out what functions and classes hold: a log in a closure is not part of a setting."""

    def _function(self, value: Any) -> str | None:
        return str(id(value)) if isinstance(value, types.FunctionType) else super()._function(value)

    def _class(self, value: type) -> str:
        return str(id(value))


def _content(setting: Setting, arrays: dict[int, tuple[Any, str]] | None = None) -> str:
    return _DataDigester(False, arrays=arrays).digest(setting)


def _objects(values: Iterable[Any]) -> dict[int, Any]:
    """What a run could change in `values`, by id."""
    seen, waiting = {}, list(values)
    for value in waiting:
        if not isinstance(value, _NEVER_COPIED) and id(value) not in seen:
            seen[id(value)] = value
            waiting += _members(value)
    return {key: value for key, value in seen.items() if not _is_fixed(value)}


def _is_fixed(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.flags.writeable
    return isinstance(value, tuple | frozenset) or type(value) is object


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value._base
    elif isinstance(value, np.ndarray):
        yield from (
            value.flat if value.dtype.kind == "O" else [value.base] * isinstance(value.base, np.ndarray)
        )
    else:
        yield from gc.get_referents(value)  # entries, attributes, slots, the arguments of a partial
