"""Which modules are the user's own, and a digest of each one as a whole."""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib.util
import inspect
import pkgutil
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import PurePath
from typing import Any

from nn.experiments._sweep import bytecode
from nn.experiments._sweep.content import function_behind
from statmech._core import stored

Namespace = dict[str, Any]
"""The variables of a module. Those of a notebook, or of a function sent by Dask, belong to no module."""

_STANDARD_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))


def name_of(namespace: Namespace) -> str:
    """A namespace's name, the same in a script and in the workers that it spawns."""
    return str(namespace.get("__name__")).replace("__mp_main__", "__main__")


def namespace_of(module: str | None) -> Namespace:
    """The variables of the imported module of this name, if there is one."""
    return getattr(sys.modules.get(module or ""), "__dict__", {"__name__": module})


def is_library(namespace: Namespace) -> bool:
    """Whether a module is installed code, which counts by name and is not looked into."""
    return _is_installed(name_of(namespace), namespace.get("__file__"))


def is_library_name(module: str | None) -> bool:
    """`is_library` for the ``__module__`` of a class or a function."""
    return _is_installed(name_of({"__name__": module}), namespace_of(module).get("__file__"))


def is_plain_instance(instance: object) -> bool:
    """Whether an object is of the user's own classes, and its attributes are all there is to it."""
    kinds = type(instance).__mro__[:-1]
    return bool(kinds) and not any(is_library_name(k.__module__) or "__slots__" in vars(k) for k in kinds)


def named_by(statement: bytecode.Import, package: str | None) -> list[ModuleSpec]:
    """The user's modules that an import statement in `package` names, found without running any of them."""
    module, names = statement
    try:
        module = importlib.util.resolve_name(module, package)
    except ImportError:
        return []
    return [spec for name in [module, *(f"{module}.{name}" for name in names)] if (spec := _find(name))]


def sources(specs: Iterable[ModuleSpec], skipped: set[str]) -> dict[str, str]:
    """The digest of the syntax tree of these modules, their packages, and the user's that they import."""
    digests: dict[str, str] = {}
    waiting, seen = list(specs), set(skipped)
    for spec in waiting:
        if spec.name in seen:
            continue
        seen.add(spec.name)
        waiting += named_by((spec.name.rpartition(".")[0], ()), None)
        with contextlib.suppress(AttributeError, OSError):  # a folder with no __init__.py, or a deleted file
            digests[spec.name], imports = _parse(spec.loader.get_data(spec.origin))  # type: ignore[union-attr]
            waiting += [other for statement in imports for other in named_by(statement, spec.parent)]
    return digests


def functions(namespace: Namespace) -> Iterator[tuple[str, types.FunctionType]]:
    """The functions and methods that a module has defined, as it was loaded: its file may be newer."""
    for name, value in list(namespace.items()):
        members = vars(value).copy() if isinstance(value, type) else {"": value}
        for member, function in sorted(members.items()):
            function = function_behind(function)
            for _ in range(10):  # not `inspect.unwrap`, which would run the __getattr__ of any object
                function = inspect.getattr_static(function, "__wrapped__", function)
            if isinstance(function, types.FunctionType) and function.__globals__ is namespace:
                yield f"{name}.{member}", function


@functools.lru_cache(maxsize=4096)
def _is_installed(name: str, file: str | None) -> bool:
    if name == "__main__":
        return False
    if stored.is_ours(name) or name.partition(".")[0] in sys.builtin_module_names:
        return True
    file = file or ""
    return file.startswith(_STANDARD_FOLDERS) or not {"site-packages", "dist-packages"}.isdisjoint(
        PurePath(file).parts
    )


def _find(name: str) -> ModuleSpec | None:
    package = name.rpartition(".")[0]
    if name in sys.modules:
        spec = namespace_of(name).get("__spec__")
    elif package:  # where `importlib.util.find_spec` would import the package
        folders = getattr(_find(package), "submodule_search_locations", None) or ()
        found = (finder.find_spec(name) for folder in folders if (finder := pkgutil.get_importer(folder)))
        spec = next(filter(None, found), None)
    else:
        spec = importlib.util.find_spec(name) if name else None
    if spec is None or spec.origin == "frozen":
        return None
    place = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
    return None if _is_installed(name, place) else spec


@functools.lru_cache(maxsize=1024)
def _parse(source: bytes) -> tuple[str, list[bytecode.Import]]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a file in the middle of an edit
        return hashlib.sha256(source).hexdigest(), []
    imports: list[bytecode.Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(alias.name, ()) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports.append(
                ("." * node.level + (node.module or ""), tuple(alias.name for alias in node.names))
            )
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    return hashlib.sha256(ascii(ast.dump(tree)).encode()).hexdigest(), imports
