"""How this package compiles a loop. Importing this module loads numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., None]) -> Any:
    """Compile `function` at its first call, and keep the machine code on disk if there is a place for it."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Both the install folder and the home folder are read-only.
        return njit(**options)(function)
