"""Checks of the arguments that are, or may be, torch objects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.nn import Module

from statmech._core import checks

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def check_model(model: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")


def check_generator(generator: object) -> None:
    if generator is not None and not isinstance(generator, torch.Generator):
        raise TypeError(
            f"generator must be None or a torch.Generator, such as torch.Generator().manual_seed(0), "
            f"got {generator!r:.60}"
        )


def check_dtype(name: str, dtype: object) -> None:
    if dtype not in DTYPES:
        raise TypeError(f"{name} must be floating-point (float16, bfloat16, float32 or float64), got {dtype}")


def check_integers(name: str, values: Any, minimum: int, example: str) -> tuple[int, ...]:
    """Return a sequence, an array or a tensor as integers of at least `minimum`."""
    if isinstance(values, torch.Tensor | np.ndarray):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a sequence of integers such as {example}, got {values!r:.60}")
    return tuple(checks.integer(f"{name}[{k}]", value, minimum) for k, value in enumerate(values))


def check_noise_fits(noise: float, dtype: torch.dtype) -> None:
    """Refuse a noise whose ten-sigma draws would be infinite."""
    limit = torch.finfo(dtype).max / 10
    if noise > limit:
        raise ValueError(f"noise must be at most {limit:.3g} for {dtype}, got {noise}")
