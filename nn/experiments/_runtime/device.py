"""The check of a `device=` argument, and safe ways to get there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

Device = torch.device | str | None


def check_device(device: Device, default: torch.device, dtype: torch.dtype = torch.float32) -> torch.device:
    """Return `device`, or `default` for None, once it has shown that it can hold a number of `dtype`."""
    try:
        probe = torch.zeros(1, device=default if device is None else device, dtype=dtype)
        probe.item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"device must be one that torch can use here, got {device or default!r:.60} ({reason:.100})"
        ) from None
    return probe.device


def moved(tensor: Tensor, device: torch.device | str, dtype: torch.dtype) -> Tensor:
    """`tensor.to(device, dtype)` in two steps, so that no float64 passes through MPS, which has none."""
    return tensor.to(device).to(dtype) if dtype == torch.float64 else tensor.to(dtype).to(device)


@contextmanager
def own_settings(device: torch.device) -> Iterator[None]:
    """Set aside the caller's grad mode, autocast and default device. Each holds for this thread only."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        nullcontext() if torch.get_default_device() == device else device,  # which slows every torch call
    ):
        yield
