"""Stores in every released format still open. The folders under `stores/` are never rewritten."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import statmech as sm
from nn import experiments as ex

STORES = Path(__file__).parent / "stores"

# Everyday kinds of setting. A change in how one of them is recognized would make its run start again.
SETTINGS = [
    {"kind": "plain", "value": [1, 2.5, None, ("a", True), {"b": b"c"}]},
    {"kind": "plain", "value": np.arange(3.0)},
    {"kind": "plain", "value": sm.SoftCommittee(sm.ErfGELU(2, 0.25), 5)},
    {"kind": "plain", "value": ex.Burgers(nu=0.05)},
    {"kind": "comparison", "value": 0},
    {"kind": "solution", "value": 0},
]


def must_not_run(kind, value):
    raise AssertionError("a saved run was started again")


def as_in_version1(kind, value):
    """The function that wrote `version2`, from the repository's root."""
    setting = {"kind": kind, "value": value}
    return ex.sweep(must_not_run, [setting], store="tests/released/stores/version1", accept_changes=True)[0]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the store knows the bytecode of Python 3.11")
def test_format_2_still_knows_its_function(tmp_path):
    store = shutil.copytree(STORES / "version2", tmp_path / "store")
    assert len(ex.sweep(as_in_version1, SETTINGS, store=store).resumed) == len(SETTINGS)
    with pytest.raises(ValueError, match="a different one"):
        ex.sweep(must_not_run, SETTINGS, store=store)


@pytest.mark.parametrize("store", sorted(STORES.iterdir()), ids=lambda p: p.name)
def test_a_released_store_opens_whole(store, tmp_path):
    runs = ex.sweep(
        must_not_run, SETTINGS, store=shutil.copytree(store, tmp_path / "store"), accept_changes=True
    )
    plain, *_, comparison, solution = runs.results
    assert runs.resumed == tuple(range(len(SETTINGS)))
    assert plain["floats"] == (0.1, float("inf"))
    assert plain["array"].tolist() == [[1, 2]]
    assert plain["tensor"].dtype == torch.float16
    assert comparison.best()["xavier"].tolist() == [0.7, 0.9]
    assert (solution.status, solution.error, solution.u.shape) == ("finished", 0.5, (2, 1))
