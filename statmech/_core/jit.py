"""How the project compiles a loop. Importing this module loads numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., None], *, fused: bool = True) -> Any:
    """Compile `function` at its first call, and keep the machine code on disk if there is a place for it.

    `fused` lets a product and a sum share one rounding.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract"} if fused else False,
    }
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Both the install folder and the home folder are read-only.
        return njit(**options)(function)
