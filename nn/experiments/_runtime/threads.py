"""Keep runs that share a machine from each starting a thread per core."""

from __future__ import annotations

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import torch

_IMPORTED_BY = os.getpid()

# Limits overlap when threads set them, and end in any order. So the counts from before the first are kept
# until the last has ended. BLAS has one count for the process, and torch one for each thread.
_lock = threading.Lock()
_limits: dict[object, tuple[int, int]] = {}
"""The thread that set each limit in force, and its count."""
_before: dict[str, int] = {}


@contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """Hold torch and BLAS to `threads` threads for the duration. None changes nothing."""
    if threads is None:
        yield
        return
    from threadpoolctl import ThreadpoolController

    token, controller = object(), ThreadpoolController()
    try:
        with _lock:
            _limits[token] = threading.get_ident(), threads
            _apply(controller)
        yield
    finally:
        with _lock:
            _limits.pop(token, None)
            _apply(controller)


def call_limited(function: Callable[[], Any], threads: int | None) -> Any:
    """`function()` under `limited`, in a way that is safe in a forked process.

    A fork inherits its thread's OpenMP team but not the team's threads, and torch waits for those forever. A
    new thread starts a new team.
    """
    if (threads or 1) == 1 or not _is_forked():
        with limited(threads):
            return function()
    outcome: Future[Any] = Future()

    def call() -> None:
        try:
            with limited(threads):
                result = function()
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return outcome.result()


def _apply(controller: Any) -> None:
    own = torch.get_num_threads()  # a thread's first call to torch resets its count, so that must come first
    _before.setdefault("torch", own)
    counts = [count for _, count in _limits.values()]
    for library in controller.select(user_api="blas").lib_controllers:
        before = _before.setdefault(library.filepath, library.num_threads)
        library.set_num_threads(counts[-1] if counts else before)
    with controller.limit():  # since version 3.8, one thread has the say over BLAS until such a block ends
        pass
    counts = [count for thread, count in _limits.values() if thread == threading.get_ident()]
    torch.set_num_threads(counts[-1] if counts else _before["torch"])
    if not _limits:
        _before.clear()


def _is_forked() -> bool:
    by_pool = multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) == "fork"
    return bool(by_pool) or os.getpid() != _IMPORTED_BY
