"""A registered scheme is drawn as itself, or not at all."""

import itertools

import numpy as np
import pytest
import torch

import fixedpoint as fp
import nn as snn
from fixedpoint._schemes.registry import SCHEMES, Scheme
from tests.nn.helpers import changed, seeded, stack, values


@pytest.mark.parametrize("chained", [False, True])
def test_a_name_without_a_way_to_draw_it_is_refused(chained, monkeypatch):
    monkeypatch.setitem(SCHEMES, "new", Scheme(chained=chained))
    with pytest.raises(NotImplementedError, match="NumPy has no way"):
        fp.weights([4, 4], "new")
    model = stack(4, 4, 4)
    before = values(model)
    with pytest.raises(NotImplementedError, match="torch has no way"):
        snn.initialize(model, "new")
    assert not changed(model, before)


def test_no_two_schemes_draw_the_same_weights():
    for one, other in itertools.combinations(SCHEMES, 2):
        assert not np.allclose(*(list(fp.weights([4] * 3, name, rng=0)) for name in (one, other)))
        assert not torch.allclose(
            *(snn.mlp([4] * 3, name, generator=seeded())[2].weight for name in (one, other))
        )
