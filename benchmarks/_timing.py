"""Timing, memory and reporting for every benchmark."""

import math
import time
import tracemalloc
from collections.abc import Callable


def best_times(*jobs: Callable[[], object], repeats: int = 5) -> list[float]:
    """The shortest wall time of each job. The jobs take turns, so that a busy spell hits them alike."""
    best = [math.inf] * len(jobs)
    for _ in range(repeats):
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def peak_bytes(job: Callable[[], object]) -> int:
    """The most memory that Python and NumPy hold for `job` at one time."""
    tracemalloc.start()
    job()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def report(name: str, value: float, detail: str, *, at_least: float = 0, at_most: float = math.inf) -> None:
    """Print one measured figure beside its target."""
    target = f">= {at_least:g}" if at_least else f"<= {at_most:g}"
    verdict = "met" if at_least <= value <= at_most else "MISSED"
    print(f"{name:<58}{value:>9.4g}  target {target:<8} {verdict:<7}({detail})", flush=True)
