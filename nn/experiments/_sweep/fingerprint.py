"""Everything of the user's that a function can reach, as digests by name."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from nn.experiments._sweep import bytecode, modules
from nn.experiments._sweep.content import without_caches
from nn.experiments._sweep.digester import Digester, Parts
from nn.experiments._sweep.modules import Namespace
from statmech._core import stored

_LOGS = list | dict | set | int
"""A variable of these types that changes during a sweep is a log, a cache or a counter. A generator or a
model that changes is not: its first state decides the results."""

_FIRST_ENTRIES = 64
_DEPTH = 3


def home_of(run: Any) -> str:
    """The name of the module that defines `run`, unless that is one of ours."""
    while isinstance(run, functools.partial | types.MethodType):
        run = run.func if isinstance(run, functools.partial) else run.__func__
    module = getattr(run, "__module__", None)
    return "" if stored.is_ours(module) else modules.name_of({"__name__": module})


class Fingerprint:
    """The values and the code in memory that `root` reaches, from function to variable to function.

    `others` are those of the settings. Their keys hold what they read, and their modules count here.

    Attributes
    ----------
    digests : dict
        By a name such as "run.code", "<WIDTH>", "tools.<scale>.defaults" or "<CONFIG>['lr']".
    entries : dict
        The names among those that stand for one entry of a dict, with the name of that dict.
    variables : dict
        The namespace and the variable that each name belongs to, unless it is a part of `root` itself.
    """

    def __init__(self, root: Any, digester: Digester, others: Sequence[Fingerprint] = ()) -> None:
        self.digester = digester
        self.digests: dict[str, str] = {}
        self.entries: dict[str, str] = {}
        self.variables: dict[str, tuple[Namespace, str]] = {}
        self.values: dict[str, Any] = {}
        self.written_to: set[str] = set()
        self._fetch: Parts = {}
        self._labels: dict[int, str] = {}
        self._words: set[str] = set()
        self._followed: set[int] = set()
        self._others = others
        for other in others:
            digester.modules |= other.digester.modules
        self._add("run", lambda: root, None)
        digester.strict = False
        self._follow()

    def add_entries(self) -> None:
        """Know dicts entry by entry as well, so that a run that writes to one hides no change to another.

        Those count that the code names, and the first few. Were it all, a dict that grows with each sweep
        would make the store grow as the square of its runs.
        """
        waiting = [(name, 0) for name in self.values]
        for name, depth in waiting:
            table = self.values[name]
            for position, key in enumerate(list(table) if isinstance(table, dict) and depth < _DEPTH else ()):
                if isinstance(key, str) and (position < _FIRST_ENTRIES or key in self._words):
                    entry, whole = f"{name}[{key!r}]", self._fetch[name]
                    self._note(entry, functools.partial(_entry, whole, key), self.variables.get(name))
                    self.entries[entry] = name
                    waiting.append((entry, depth + 1))

    def namespaces(self) -> list[Namespace]:
        """Where the functions, the classes and the modules that were reached are defined."""
        found = [function.__globals__ for function in self.digester.functions.values()]
        found += [modules.namespace_of(kind.__module__) for kind in self.digester.classes]
        return found + [vars(module) for module in self.digester.modules.values()]

    @functools.cached_property
    def whole_modules(self) -> dict[str, str]:
        """Each module reached, but for `run`'s own and the script, by its file and as it was loaded."""
        reached = self.namespaces() + [
            namespace for other in self._others for namespace in other.namespaces()
        ]
        skipped, digests, specs, seen = {self.digester.home, "__main__"}, {}, [], set()
        for namespace in reached:
            name = modules.name_of(namespace)
            if id(namespace) in seen or name in skipped or modules.is_library(namespace):
                continue
            seen.add(id(namespace))
            specs += [namespace["__spec__"]] if namespace.get("__spec__") else []
            code = [(path, bytecode.digest(f.__code__)) for path, f in sorted(modules.functions(namespace))]
            digests[f"the loaded code of {name}"] = hashlib.sha256(ascii(code).encode()).hexdigest()
            for value in list(namespace.values()):
                if isinstance(value, types.ModuleType):
                    reached.append(vars(value))
                elif isinstance(value, type | types.FunctionType):
                    reached.append(modules.namespace_of(value.__module__))
        for function in self.digester.functions.values():  # also what could not be imported
            for statement in bytecode.uses(function.__code__).imports:
                specs += modules.named_by(statement, function.__globals__.get("__package__"))
        return digests | {f"module {name}": tree for name, tree in modules.sources(specs, skipped).items()}

    def look_for_writes(self) -> None:
        """Add to `written_to` the logs, caches and counters that have changed since the start."""
        digester = Digester(False, self.digester.home)
        for name, value in self.values.items():
            if name in self.written_to or not isinstance(value, _LOGS):
                continue
            could_differ = name not in self.entries or self.entries[name] in self.written_to
            if could_differ and digester.digest(self._fetch[name]()) != self.digests[name]:
                self.written_to.add(name)

    def _follow(self) -> None:
        count = -1
        while count < len(self.digests) + len(self._followed):
            count = len(self.digests) + len(self._followed)
            for key, function in list(self.digester.functions.items()):
                if key not in self._followed:
                    self._followed.add(key)
                    self._follow_function(function)
            for kind in list(self.digester.classes):
                self._add_definition(kind)
                if "__subclasses__" in self._words:
                    self.digester.digest(type.__subclasses__(kind))
            for module in list(self.digester.modules.values()):
                for word in sorted(self._words & vars(module).keys()):
                    if not word.startswith("__"):
                        self._add_variable(vars(module), word)

    def _follow_function(self, function: types.FunctionType) -> None:
        uses, namespace = bytecode.uses(function.__code__), function.__globals__
        self._words |= uses.words
        self._add_definition(function)
        names = set(uses.variables)
        if names & {"globals", "eval"}:  # it may call any function of its module
            names |= {path.partition(".")[0] for path, _ in modules.functions(namespace)}
            names |= uses.words & namespace.keys()
        for name in sorted(names):
            self._add_variable(namespace, name)
        # Importing now settles which version the runs get, and shows what the module holds in memory.
        for statement in sorted(uses.imports):
            for spec in modules.named_by(statement, namespace.get("__package__")):
                with contextlib.suppress(Exception, SystemExit):  # the run reports it, if it gets that far
                    self.digester.digest(importlib.import_module(spec.name))
                    if not statement[1]:  # ``import a.b`` gives a
                        self.digester.digest(sys.modules[spec.name.partition(".")[0]])

    def _add_definition(self, value: Any) -> None:
        """Pickle sends a function or a class by its name, so what a worker has under that name matters."""
        namespace = modules.namespace_of(value.__module__) if isinstance(value, type) else value.__globals__
        name = value.__qualname__
        found = namespace.get(name)
        if found is value or (callable(found) and getattr(found, "__wrapped__", None) is value):
            self._add_variable(namespace, name)

    def _add_variable(self, namespace: Namespace, variable: str) -> None:
        if id(namespace) not in self._labels:
            module = modules.name_of(namespace)
            label = "" if module == self.digester.home else f"{module}."
            while label in self._labels.values():  # a module that was imported twice
                label += "'"
            self._labels[id(namespace)] = label
        name = f"{self._labels[id(namespace)]}<{variable}>"
        if name not in self.digests:
            self._add(name, functools.partial(namespace.get, variable), (namespace, variable))

    def _add(
        self,
        name: str,
        fetch: Callable[[], Any],
        variable: tuple[Namespace, str] | None,
        within: tuple[int, ...] = (),
    ) -> None:
        """Name a callable's parts one by one: an error can then say which differs, and one may be a log."""
        value = fetch()
        if id(value) in within:
            return self._note(name, lambda: f"cycle {within.index(id(value))}", variable)
        parts = self.digester.parts(value)
        if parts is None and (name == "run" or name.endswith((".self", ".function"))):
            parts = _instance_parts(value)
        if parts is None:
            return self._note(name, fetch, variable)
        self._note(name, lambda: f"made of {', '.join(parts)}", variable)
        for part, fetch_part in parts.items():
            self._add(f"{name}.{part}", fetch_part, variable, (*within, id(value)))

    def _note(self, name: str, fetch: Callable[[], Any], variable: tuple[Namespace, str] | None) -> None:
        self._fetch[name], self.values[name] = fetch, fetch()
        self.digests[name] = self.digester.digest(self.values[name])
        if variable:
            self.variables[name] = variable


def _instance_parts(value: Any) -> Parts | None:
    if not modules.is_plain_instance(value):
        return None
    return {"class": lambda: type(value), "attributes": lambda: without_caches(type(value), vars(value))}


def _entry(fetch: Callable[[], Any], key: str) -> Any:
    table = fetch()
    return table.get(key) if isinstance(table, dict) else None
