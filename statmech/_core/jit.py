"""How the project compiles a loop. Importing this module loads numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any], *, fused: bool = True, inline: bool = False) -> Any:
    """Compile `function` at its first call, and keep the machine code on disk if there is a place for it.

    `fused` lets a product and a sum share one rounding. `inline` makes the function part of each compiled
    caller, whose loops can then use vector instructions.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "forceinline": inline,
        "error_model": "numpy",
        "fastmath": {"contract"} if fused else False,
    }
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Both the install folder and the home folder are read-only.
        return njit(**options)(function)
