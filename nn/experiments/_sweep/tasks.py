"""One run, here or on an executor. Whatever goes wrong with it stays its own failure."""

from __future__ import annotations

import functools
import pickle
import traceback
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

from nn.experiments._runtime.threads import call_limited
from nn.experiments._sweep.settings import Isolation, Setting
from nn.experiments._sweep.workers import Expectation, turn_to


class Outcome(NamedTuple):
    result: Any = None
    error: str | None = None
    """The traceback, as text, since not every exception survives pickling."""
    differing: Mapping[str, str] = {}
    """The digests of the values in which the worker differed, as `accept_changes` allows."""


@dataclass(frozen=True)
class Guard:
    """What must hold before a run starts, for its result to be filed under its key."""

    code: str
    for_run: Expectation
    for_setting: Expectation
    isolation: Isolation


@dataclass(frozen=True)
class Task:
    """All of a run but its setting, in which Dask must be able to see its own futures."""

    run: Callable[..., Any] = field(repr=False)
    index: int
    """It also keeps Dask from merging the runs of equal settings."""
    threads: int | None
    guard: Guard | None

    def __call__(self, setting: Setting) -> Outcome:
        try:
            turn_to(self.guard.code if self.guard else None)
            differing = {}
            if self.guard:
                differing = self.guard.for_run.check(self.run)
                differing = differing | self.guard.for_setting.check(sorted(setting.items()))
                setting = self.guard.isolation.apply(setting)
            return Outcome(
                call_limited(functools.partial(self.run, **setting), self.threads), None, differing
            )
        except (Exception, SystemExit):
            return _failure()


def distribute(
    executor: Executor, tasks: Iterable[tuple[Task, Setting]], record: Callable[[int, Outcome], None]
) -> None:
    """Run the tasks, and `record` each as it ends."""
    futures: dict[Future[Any], int] = {}
    try:
        for task, setting in tasks:
            try:
                if isinstance(executor, ProcessPoolExecutor):
                    futures[executor.submit(_open_and_attempt, _Sealed(task, setting))] = task.index
                else:
                    futures[executor.submit(_attempt, task, setting)] = task.index
            except BrokenExecutor:
                record(task.index, _failure())
            except Exception:  # Dask pickles at once
                executor.submit(int)  # which raises if the executor is at fault, and not this setting
                record(task.index, _failure())
        for future in as_completed(futures):
            record(futures[future], _outcome(future))
            del futures[future]
    finally:
        # After an interrupt: start nothing more, and keep what has finished.
        for future in futures:
            future.cancel()
        for future, index in futures.items():
            if future.done() and not future.cancelled() and future.exception() is None:
                record(index, _outcome(future))


class _Sealed:
    """Arrives as bytes. What a process pool itself fails to unpickle, on either side, breaks it for good."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(ForkingPickler.dumps(self.contents)),)


def _attempt(task: Task, setting: Setting) -> Outcome:
    return task(setting)


def _open_and_attempt(sealed: Any) -> bytes:
    try:
        return pickle.dumps(_attempt(*pickle.loads(sealed)))
    except Exception:
        return pickle.dumps(_failure())


def _outcome(future: Future[Any]) -> Outcome:
    try:
        outcome = future.result()
        return pickle.loads(outcome) if isinstance(outcome, bytes) else outcome
    except Exception:  # the worker died, or the function, the setting or the result could not be sent
        return _failure()


def _failure() -> Outcome:
    return Outcome(error=traceback.format_exc())
