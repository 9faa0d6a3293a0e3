"""Read a plain `Sequential`, which the tuned training loops can stand in for."""

from __future__ import annotations

from collections.abc import Iterator

from torch import nn


def in_sequence(module: nn.Module) -> Iterator[nn.Module]:
    """The modules in the order that they run. A subclass may run them otherwise, so it stays whole."""
    if type(module) is nn.Sequential:
        for child in module:
            yield from in_sequence(child)
    else:
        yield module
