"""Settings that runs change, and unusual settings and results."""

import functools
import json
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import fixedpoint as fp
import statmech as sm
from nn import experiments as ex

# How to make a value, and a change to it that returns 1 the first time.
SHARED = {
    "list": (list, lambda v: v.append(0) or len(v)),
    "nested": (lambda: ({"a": [[]]},), lambda v: v[0]["a"][0].append(0) or len(v[0]["a"][0])),
    "array": (lambda: np.zeros(1), lambda v: np.add(v, 1, out=v).item()),
    "object": (lambda: types.SimpleNamespace(n=0), lambda v: setattr(v, "n", v.n + 1) or v.n),
    "model": (lambda: torch.nn.BatchNorm1d(1), lambda v: v.num_batches_tracked.add_(1).item()),
    "generator": (lambda: np.random.default_rng(0), lambda v: v.random() / np.random.default_rng(0).random()),
    "partial": (lambda: functools.partial(lambda v: v.append(0) or len(v), []), lambda v: v()),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", SHARED)
def test_each_run_gets_what_its_key_says(tmp_path, name, workers):
    make, change = SHARED[name]

    def run(value, seed):
        return change(value[0])

    shared = make()
    with ThreadPoolExecutor(2) as pool:
        settings = [{"value": [shared], "seed": seed} for seed in range(3)]
        assert list(ex.sweep(run, settings, store=tmp_path, executor=pool if workers else None)) == [1, 1, 1]
    assert ex.sweep(run, [{"value": [make()], "seed": 2}], store=tmp_path).resumed == (0,)
    assert change(shared) == 1


@pytest.mark.parametrize("data", [np.zeros(3), torch.zeros(3)], ids=["array", "tensor"])
def test_views_of_one_array_are_shared(tmp_path, data):
    def run(x):
        x += 1
        return float(x.max())

    assert list(ex.sweep(run, [{"x": data[:2]}, {"x": data[:3]}], store=tmp_path)) == [1, 1]


def test_a_run_may_change_a_setting_of_its_own_and_it_is_filed_as_it_was(tmp_path):
    widths = [4]
    ex.sweep(lambda widths: widths.append(1), [{"widths": widths}], store=tmp_path)
    assert widths == [4, 1]
    assert json.loads(next(tmp_path.iterdir()).read_text())["setting"] == {"widths": [4]}


def test_what_run_itself_reads_keeps_its_identity_and_must_stay_unchanged(tmp_path):
    hidden = [4]

    def run(widths, grow):
        widths += [1] * grow
        return widths is hidden

    with pytest.warns(RuntimeWarning, match="this setting has changed since the sweep began"):
        runs = ex.sweep(run, [{"widths": hidden, "grow": grow} for grow in range(3)], store=tmp_path)
    assert (list(runs), len(list(tmp_path.iterdir()))) == ([True, True, None], 2)


def test_unusual_settings_are_told_apart_and_found_again(tmp_path):
    def values():
        column = torch.ones(1, 2)[:, 1]
        huge = torch.sparse_coo_tensor([[0], [1]], [1.0], (10**6, 10**6), check_invariants=True)
        tensors = [column, column.clone().requires_grad_(), column.to_sparse(), [huge], column.to("meta")]
        tensors += [torch.tensor([2j]).conj().imag, torch.ones(0), torch.ones(2).bfloat16()]
        g = sm.GELU()
        return [
            *tensors,
            2 * g,
            3 * g,
            g.centered(),
            sm.TeacherStudent(g, K=2, teacher=sm.Erf(), M=3),
            list(range(10**4)),
        ]

    def run(value):
        return 0

    for resumed in (0, len(values())):
        assert len(ex.sweep(run, [{"value": v} for v in values()], store=tmp_path).resumed) == resumed
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < 1000


def test_the_key_of_a_function_as_an_activation_has_no_rounding_in_it(tmp_path):
    def sweep(g):
        return ex.sweep(lambda g: 0, [{"g": g}, {"g": 2 * g}], store=tmp_path).resumed

    def make(slope):
        return sm.Activation.from_function(functools.partial(lambda a, x: np.tanh(a * x), slope))

    g, elsewhere = make(1), make(1)
    elsewhere.error *= 1.1
    assert (sweep(g), sweep(elsewhere), sweep(make(2))) == ((), (0, 1), ())


def test_a_result_that_cannot_be_saved_fails_its_own_run(tmp_path):
    def run(k):
        endless = []
        endless.append(endless)
        return [torch.eye(2).to_sparse(), torch.ones(1, device="meta"), endless, 10**5000, 1j, 7][k]

    with pytest.warns(RuntimeWarning, match="(?s)5 of 6 runs failed.*only dense"):
        runs = ex.sweep(run, [{"k": k} for k in range(6)], store=tmp_path)
    assert (runs[0].is_sparse, runs[5], len(list(tmp_path.iterdir()))) == (True, 7, 1)


def test_results_of_the_solvers_survive_a_store(tmp_path):
    def run():
        machine = sm.SoftCommittee(2 * sm.Erf(), 3)
        return machine.transition(), machine.learning_curve([1.0, 50.0]), fp.fixed_points([0.5, 2]), machine

    ex.sweep(run, [{}], store=tmp_path)
    runs = ex.sweep(run, [{}], store=tmp_path)
    assert (runs.resumed, repr(runs[0])) == ((0,), repr(run()))
    np.testing.assert_equal(runs[0][1].to_dict(), run()[1].to_dict())
    assert not runs[0][1].eps_g.flags.writeable


def test_a_sweep_as_a_table_and_with_dollars_in_a_plot():
    with pytest.warns(RuntimeWarning):
        runs = ex.sweep(lambda n, **_: {"$^$": 6 / n}, [{"n": n, "w": [n, n], "s": "$_$"} for n in (2, 0)])
    frame = runs.to_frame()
    assert list(frame) == ["run", "n", "w", "s", "$^$"]
    assert (frame["n"].tolist(), frame["w"].tolist()) == ([2, 0], [[2, 2], [0, 0]])
    np.testing.assert_equal(frame["$^$"].to_numpy(), [3, np.nan])
    assert runs.to_xarray().sizes == {"run": 2}
    runs.plot(x="s").figure.canvas.draw()
