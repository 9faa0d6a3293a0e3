"""Make sure that another process runs the function that the store will name."""

from __future__ import annotations

import os
import random
import threading
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nn.experiments._sweep import bytecode, modules
from nn.experiments._sweep.digester import Digester
from nn.experiments._sweep.fingerprint import Fingerprint

_IMPORTED_AS = uuid.uuid4().hex
_CONTAINERS = list | dict | set
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random, torch.Generator

# What a worker remembers from one run to the next.
_lock = threading.Lock()
_first_seen: dict[str | None, dict[tuple[str, str], str]] = {}
"""The values that the function now at work found here, under the digest of its code."""
_first_states: dict[tuple[str, str], str] = {}
"""Those of the random generators, from which any function may draw."""
_verdicts: dict[str, tuple[dict[str, str], list[str]]] = {}


def this_process() -> tuple[str, int]:
    """A name that no other process has, forked or on another machine."""
    return _IMPORTED_AS, os.getpid()


def turn_to(code: str | None) -> None:
    """Note whose run starts. What another function's runs have changed then counts as a difference."""
    with _lock:
        if code not in _first_seen:
            _first_seen.clear()
            _first_seen[code] = {}


def code_of(fingerprint: Fingerprint) -> str:
    """One digest of all the code that a function reaches, without the values."""
    code = {name: digest for name, digest in fingerprint.digests.items() if _is_code(name, fingerprint)}
    return Digester(False).digest(code)


@dataclass(frozen=True)
class Expectation:
    """What the process that called `sweep` has in the modules that a function or a setting reaches."""

    digests: dict[str, str]
    home: str
    accept_values: bool
    origin: tuple[str, int]
    token: str

    def check(self, root: Any) -> dict[str, str]:
        """Raise if this process has something else. Otherwise return the values that were let differ."""
        if this_process() == self.origin or not self.digests:
            return {}
        with _lock:
            if self.token not in _verdicts:  # once in a sweep, since its own runs change things
                if len(_verdicts) > 10_000:
                    _verdicts.clear()
                _verdicts[self.token] = self._compare(root)
            values, code = _verdicts[self.token]
        if refused := code + ([] if self.accept_values else list(values)):
            raise RuntimeError(
                f"this worker differs from the process that called sweep in {', '.join(refused):.200}. "
                "After an edit, reload your modules and start new workers. A spawned worker does not see "
                "what a script sets under `if __name__ == '__main__'`: pass that in the settings."
            )
        return values

    def _compare(self, root: Any) -> tuple[dict[str, str], list[str]]:
        found = Fingerprint(root, Digester(False, self.home))
        found.add_entries()
        values, code = {}, []
        for name, digest in _imported(found).items():
            # What has changed since this worker first saw it was changed by this function's own runs.
            is_generator = isinstance(found.values.get(name), _GENERATORS)
            seen = _first_states if is_generator else next(iter(_first_seen.values()))
            first = seen.setdefault((self.home, name), digest)
            expected = self.digests.get(name, digest)
            if _is_code(name, found) and expected != digest:
                code.append(name)
            elif expected not in (digest, first):
                values[name] = digest
        return values, code


def expect(fingerprint: Fingerprint, accept_values: bool) -> Expectation:
    """What workers must have. It leaves out the variables that each process fills for itself."""
    digests = _imported(fingerprint)
    defined: dict[int, list[Any]] = {}
    for name, (namespace, variable) in fingerprint.variables.items():
        value = fingerprint.values[name]
        if not name.endswith(f"<{variable}>"):
            continue
        # A log or a cache of the runs themselves, or a blank that a pool's initializer fills.
        writers = [f for f in fingerprint.digester.functions.values() if f.__globals__ is namespace]
        if value is None or (isinstance(value, _CONTAINERS) and not value):
            if id(namespace) not in defined:
                defined[id(namespace)] = [function for _, function in modules.functions(namespace)]
            writers += defined[id(namespace)]
        if _is_written(variable, value, writers):
            digests.pop(name, None)
    return Expectation(digests, fingerprint.digester.home, accept_values, this_process(), uuid.uuid4().hex)


def _is_code(name: str, found: Fingerprint) -> bool:
    return name not in found.values or name.endswith(".code") or isinstance(found.values[name], type)


def _is_written(variable: str, value: Any, functions: Iterable[Any]) -> bool:
    return any(
        variable in uses.assigned or (isinstance(value, _CONTAINERS) and variable in uses.filled)
        for uses in (bytecode.uses(function.__code__) for function in functions)
    )


def _imported(fingerprint: Fingerprint) -> dict[str, str]:
    """The digests of what each process imports for itself. The rest travels with the task."""
    return fingerprint.whole_modules | {
        name: fingerprint.digests[name]
        for name, (namespace, _) in fingerprint.variables.items()
        if modules.namespace_of(namespace.get("__name__")) is namespace
    }
