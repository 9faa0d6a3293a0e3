"""Workers that differ from the caller, and things that cannot travel to them or back."""

import contextlib
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import threadpoolctl
import torch

from nn import experiments as ex
from nn.experiments._runtime.threads import limited

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]
THREE = [{"n": 3}]


@contextlib.contextmanager
def forked(**options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), **options) as pool:
        pool.submit(int).result()
        yield pool


# The first cell, in which run(3) is 6, and a later one that makes it 15.
CELLS = {
    "run": ("def run(n): return 2 * n", "def run(n): return 5 * n"),
    "default": ("def run(n, f=2): return f * n", "def run(n, f=5): return f * n"),
    "constant": ("F = 2\ndef run(n): return F * n", "F = 5"),
    "to None": ("F = 2\ndef run(n): return (F or 5) * n", "F = None"),
    "setter": ("F = 2\ndef use(f):\n global F\n F = f\ndef run(n): return F * n", "use(5)"),
    "written dict": ("C = {'f': 2}\ndef run(n):\n C['n'] = n\n return C['f'] * n", "C['f'] = 5"),
    "class": ("class C: f = 2\ndef run(n): return C.f * n", "class C: f = 5"),
    "callable": ("class C:\n def __call__(s, n): return 2 * n\nrun = C()", "C.__call__ = lambda s, n: 5 * n"),
    "module": ("import tools\ndef run(n): return tools.F * n", "tools.F = 5"),
}


@pytest.mark.parametrize("name", CELLS)
def test_an_outdated_worker_stores_nothing(project, name):
    project.write({"tools.py": "F = 2"})
    cells = project.notebook(CELLS[name][0])
    with forked() as pool:
        assert ex.sweep(cells["run"], THREE, store=project.folder / "first", executor=pool)[0] == 6
        exec(CELLS[name][1], cells)
        with pytest.warns(RuntimeWarning, match="this worker differs"):
            assert ex.sweep(cells["run"], THREE, store=project.store, executor=pool)[0] is None
    assert ex.sweep(cells["run"], THREE, store=project.store)[0] == 15


@pytest.mark.parametrize("other_store", [None, "other"])
def test_a_worker_that_another_sweep_has_changed_stores_nothing(project, other_store):
    cells = project.notebook(CELLS["setter"][0])
    with forked() as pool:
        ex.sweep(cells["run"], [{"n": 1}], store=project.store, executor=pool)
        ex.sweep(cells["use"], [{"f": 5}], store=other_store and project.folder / other_store, executor=pool)
        with pytest.warns(RuntimeWarning, match="this worker differs.*<F>"):
            assert ex.sweep(cells["run"], THREE, store=project.store, executor=pool)[0] is None


def test_a_worker_may_differ_in_its_own_runs_changes_and_in_what_was_drawn(project):
    cells = project.notebook(
        "import argparse, random\nARGS, RNG = argparse.Namespace(n=0), random.Random(0)\n"
        "def draw(): return RNG.random()\n"
        "def run(n):\n ARGS.n = n\n draw()\n return 2 * ARGS.n"
    )
    with forked() as pool:
        for n in (1, 2):
            assert ex.sweep(cells["run"], [{"n": n}], store=project.store, executor=pool)[0] == 2 * n
        assert not ex.sweep(cells["draw"], [{}], store=project.store, executor=pool).errors


def test_an_outdated_function_in_a_setting(project):
    cells = project.notebook("def f(): return 2\ndef run(f): return f()")
    with forked() as pool:
        exec("def f(): return 5", cells)
        with pytest.warns(RuntimeWarning, match="this worker differs.*<f>"):
            ex.sweep(cells["run"], [{"f": cells["f"]}], store=project.store, executor=pool)


def test_accepted_values_of_a_worker_are_recorded_as_they_were(project):
    cells = project.notebook(CELLS["constant"][0])
    with forked() as pool:
        cells["F"] = 5
        assert ex.sweep(cells["run"], THREE, store=project.store, executor=pool, accept_changes=True)[0] == 6
    with pytest.raises(ValueError, match="differ in <F>"):
        ex.sweep(cells["run"], THREE, store=project.store)


FILLED_BY_WORKERS = """
import numpy as np
DATA, STATE, LOG, LAZY, RNG = None, {}, [], None, np.random.default_rng(0)
def start():
    global DATA
    DATA = STATE["data"] = 1
def run(n):
    global LAZY
    LAZY = LAZY or 1
    LOG.append(RNG.random())
    return n * (DATA + STATE["data"]) * LAZY
"""


def test_what_a_worker_fills_for_itself_may_differ(project):
    cells = project.notebook(FILLED_BY_WORKERS)
    with forked(initializer=cells["start"]) as pool:
        for count in (2, 4):
            runs = ex.sweep(
                cells["run"], [{"n": n} for n in range(count)], store=project.store, executor=pool
            )
    assert (list(runs), runs.resumed) == ([0, 2, 4, 6], (0, 1))


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


def echo(value):
    return {"lock": threading.Lock(), "unloadable": Unloadable()}.get(str(value), value)


def test_what_cannot_travel_fails_its_own_run():
    values = [1, lambda: 0, Unloadable(), "lock", "unloadable", 2]
    with forked() as pool, pytest.warns(RuntimeWarning, match="4 of 6 runs failed"):
        runs = ex.sweep(echo, [{"value": value} for value in values], executor=pool)
    assert list(runs) == [1, None, None, None, None, 2]


def test_an_executor_that_is_shut_down_raises():
    with ThreadPoolExecutor(1) as pool:
        pass
    with pytest.raises(RuntimeError, match="after shutdown"):
        ex.sweep(echo, [{"value": 1}], executor=pool)


def add_one(weights, seed):
    return weights.add_(1).item()


def test_a_tensor_in_shared_memory_is_copied_too(tmp_path):
    weights = torch.zeros(1)
    with forked() as pool:
        runs = ex.sweep(
            add_one, [{"weights": weights, "seed": k} for k in range(3)], store=tmp_path, executor=pool
        )
    assert (list(runs), weights.item()) == ([1, 1, 1], 0)


def parallel_sum():
    return torch.ones(10**6).exp().gt(2).sum().item(), torch.get_num_threads()


def test_two_threads_in_a_process_forked_after_torch_used_two():
    with limited(2):
        parallel_sum()
    with forked() as pool:
        (worker,) = pool._processes.values()
        watchdog = threading.Timer(60, worker.kill)
        watchdog.start()
        try:
            assert list(ex.sweep(parallel_sum, [{}, {}], executor=pool, threads=2)) == [(10**6, 2)] * 2
        finally:
            watchdog.cancel()


def test_limits_that_overlap_in_two_threads_are_all_lifted():
    def counts():
        return torch.get_num_threads(), [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    before = counts()
    first, second = limited(before[0] + 1), limited(before[0] + 2)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(torch.get_num_threads).result() == before[0] + 2
        other.submit(second.__exit__, None, None, None).result()
        assert other.submit(counts).result() == counts() == before
