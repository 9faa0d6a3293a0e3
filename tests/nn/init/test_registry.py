"""A registered scheme is drawn as itself, or not at all."""

import itertools

import numpy as np
import pytest
import torch

import fixedpoint as fp
import nn as snn
import statmech as sm
from fixedpoint._schemes.registry import SCHEMES, Scheme
from nn._init.initialize import initialize_quietly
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
        if "auto" not in (one, other):
            drawn = (list(fp.weights([4] * 3, name, rng=0, activation=sm.ELU())) for name in (one, other))
            assert not np.allclose(*drawn)
        models = [stack(4, 4, 4, activation=torch.nn.ELU) for _ in range(2)]
        for model, name in zip(models, (one, other), strict=True):
            initialize_quietly(model, name, generator=seeded())
        assert not torch.allclose(*(model[2].weight for model in models))


def test_auto_needs_a_model():
    with pytest.raises(ValueError, match="needs a torch model"):
        fp.weights([4, 4], "auto")
