"""What sets the digests of store format 1 apart: they see objects as version 0.1.0 named and built them."""

from __future__ import annotations

import types
from typing import Any

from nn.experiments._sweep.fingerprint import Digester, is_own_function
from statmech._core.old_names import NAMES

_OLD_MODULES = {
    (module.partition("._")[0], name): module for module, names in NAMES.items() for name in names.split()
}
_COUNTED_AT_DEFAULT = {
    "GELU": "gamma",
    "Erf": "gamma",
    "ErfGELU": "gamma delta",
    "LeakyReLU": "negative_slope",
    "Swish": "gamma",
    "Activation": "_kinks _parity _has_jump",
    "SoftCommittee": "beta approximation",
    "Transition": "_dps",
}
_COUNTED_WITH_DECORATOR = {
    "error_from_overlaps",
    "Committee.normalize_",
    *(f"SoftCommittee.{name}" for name in ("generalization_error", "entropy", "free_energy")),
    *(f"Activation.{name}" for name in ("__call__", "derivative", "kernel", "hermite")),
}


def digest(value: object, *, strict: bool = True) -> str:
    """The digest of `value` in format 1. `Digester` explains `strict`."""
    return _Format1(strict).digest(value)


def made_by(run: object, function: dict[str, Any]) -> bool:
    """Whether `run` is a function of ours that made a record in version 0.1.0, which digested its bytecode.

    Each of those whose result a store can hold read `_checks`, or was wrapped around a `func`.
    """
    return (
        is_own_function(run)
        and function["name"] == run.__qualname__
        and not function["digests"].keys().isdisjoint({"run.<_checks>", "run.<func>"})
    )


class _Format1(Digester):
    def _name(self, value: Any) -> str:
        outermost = value.__qualname__.partition(".")[0]
        return f"{_OLD_MODULES.get((value.__module__, outermost), value.__module__)}.{value.__qualname__}"

    def _defaults(self, kind: type) -> dict[str, Any]:
        counted = " ".join(_COUNTED_AT_DEFAULT.get(base.__name__, "") for base in kind.__mro__).split()
        return {name: value for name, value in super()._defaults(kind).items() if name not in counted}

    def _own_function(self, value: types.FunctionType) -> str:
        decorated = value.__closure__ and value.__qualname__ in _COUNTED_WITH_DECORATOR
        return self._function(value) if decorated else self._name(value)
