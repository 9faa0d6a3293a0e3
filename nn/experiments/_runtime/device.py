"""The check of a `device=` argument."""

from __future__ import annotations

import torch

Device = torch.device | str | None


def check_device(device: Device, default: torch.device) -> torch.device:
    """Return `device`, or `default` for None, once it has shown that it can hold a number."""
    try:
        probe = torch.zeros(1, device=default if device is None else device)
        probe.item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"device must be one that torch can use here, got {device or default!r:.60} ({reason:.100})"
        ) from None
    return probe.device
