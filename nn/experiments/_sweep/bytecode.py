"""What a function's code does and which names it uses. It needs no source file, so a notebook has it too."""

from __future__ import annotations

import dis
import functools
import hashlib
import inspect
import types
from dataclasses import dataclass, field
from typing import Any

Import = tuple[str, tuple[str, ...]]
"""An import statement: its module, with the dots of a relative one, and the names after ``from … import``."""

_FILLING_METHODS = {"add", "append", "extend", "insert", "setdefault", "update"}


@dataclass
class Uses:
    """The names in a function's code, and in the functions and classes defined within it."""

    variables: set[str] = field(default_factory=set)
    """The globals and builtins that it reads."""
    words: set[str] = field(default_factory=set)
    """Its attribute names and its strings: whatever it could look up in an object."""
    imports: set[Import] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    """The globals that it assigns."""
    filled: set[str] = field(default_factory=set)
    """The globals that it puts something into, as in ``log.append(x)`` or ``cache[n] = x``."""


@functools.lru_cache(maxsize=4096)
def digest(code: types.CodeType) -> str:
    """A digest of the instructions, which leaves out the file, the line numbers and the docstring."""
    steps = [
        (step.opname, _constant(code.co_consts[step.arg or 0]) if step.opcode in dis.hasconst else step.arg)
        for step in dis.get_instructions(code)
    ]
    stars = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    whole = steps, names, code.co_exceptiontable, code.co_argcount, code.co_kwonlyargcount, stars
    return hashlib.sha256(ascii(whole).encode()).hexdigest()


@functools.lru_cache(maxsize=4096)
def uses(code: types.CodeType) -> Uses:
    """What `code` refers to."""
    found = Uses()
    _read(code, found)
    if (found.variables | found.words) & {"import_module", "__import__"}:
        found.imports |= {(word, ()) for word in found.words if all(map(str.isidentifier, word.split(".")))}
    return found


def _constant(value: Any) -> Any:
    if isinstance(value, types.CodeType):
        return digest(value)
    return {"set": sorted(map(ascii, value))} if isinstance(value, frozenset) else value


def _read(code: types.CodeType, found: Uses) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    starting_at = {}  # `cache[a][b]` starts at the same place in the text as its variable does
    for k, step in enumerate(steps):
        place = step.positions and (step.positions.lineno, step.positions.col_offset)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            found.variables.add(step.argval)
            starting_at[place] = step.argval
        elif step.opname == "STORE_GLOBAL":
            found.assigned.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, names = steps[k - 2].argval, steps[k - 1].argval
            found.imports.add(("." * level + step.argval, names or ()))
        elif step.opcode in dis.hasname:
            found.words.add(step.argval)
        fills = step.opname == "STORE_SUBSCR" or (
            step.opcode in dis.hasname and step.argval in _FILLING_METHODS
        )
        if fills and place in starting_at:
            found.filled.add(starting_at[place])
    constants = list(code.co_consts)
    for constant in constants:
        if isinstance(constant, types.CodeType):
            _read(constant, found)
        elif isinstance(constant, str):
            found.words.add(constant)
        elif isinstance(constant, tuple | frozenset):
            constants += constant
