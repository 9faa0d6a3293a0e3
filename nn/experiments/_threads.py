"""Keep runs that share a machine from each starting a thread per core."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class _Limit:
    """BLAS has one limit for the whole process: the first run in sets it, and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.runs = 0
        self.blas: Any = None
        self.torch_threads = 0

    def enter(self, threads: int) -> None:
        from threadpoolctl import threadpool_limits

        with self.lock:
            # Asking first makes torch set this thread up now, rather than later and over our limit.
            current = torch.get_num_threads()
            if not self.runs:
                self.torch_threads = current
                self.blas = threadpool_limits(threads, user_api="blas")
            self.runs += 1
            torch.set_num_threads(threads)

    def leave(self) -> None:
        with self.lock:
            self.runs -= 1
            if not self.runs:
                self.blas.restore_original_limits()
            torch.set_num_threads(self.torch_threads)


_LIMIT = _Limit()


@contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """Hold torch and BLAS to `threads` threads for the duration. None changes nothing."""
    if threads is None:
        yield
        return
    _LIMIT.enter(threads)
    try:
        yield
    finally:
        _LIMIT.leave()
