"""What is stored today survives moved modules and new fields."""

import dataclasses
import doctest
import inspect
import io
import pickle
import typing
from functools import cached_property

import numpy as np
import pytest

import statmech as sm
from nn import experiments as ex
from nn.experiments._sweep import encoding, fingerprint, format1
from statmech._core import stored
from statmech._core.old_names import NAMES
from tests.released import program
from tests.released.test_dcbe0a6 import load

DIGESTS = [format1.digest, fingerprint.Digester(strict=True).digest]
FIXED_NAMES = {f"{module}.{name}" for module, names in NAMES.items() for name in names.split()}


def add_fields(monkeypatch, kind):
    """Give `kind` two more fields and a cached property, as an edit of its source would."""
    fields = [("extra", float, 0.0), ("notes", dict, dataclasses.field(default_factory=dict))]
    later = dataclasses.make_dataclass("Later", fields, bases=(kind,), frozen=True, kw_only=True)
    cache = cached_property(lambda self: 1)
    cache.__set_name__(kind, "cache")
    for name in ("__init__", "__dataclass_fields__", "extra"):
        monkeypatch.setattr(kind, name, vars(later)[name], raising=False)
    monkeypatch.setattr(kind, "cache", cache, raising=False)


@pytest.mark.parametrize("digest", DIGESTS)
def test_a_new_field_counts_only_away_from_its_default(digest, monkeypatch):
    def machine(**new):
        return sm.SoftCommittee(sm.GELU(), 5, **new)

    key, old = digest(machine()), pickle.dumps(machine())
    add_fields(monkeypatch, sm.SoftCommittee)
    loaded = pickle.loads(old)
    assert (loaded.extra, loaded.notes, loaded.cache) == (0.0, {}, 1)
    assert digest(machine()) == digest(loaded) == key
    assert len({key, digest(machine(extra=1e-300)), digest(machine(notes={"a": 1}))}) == 3


@pytest.mark.parametrize("digest", DIGESTS)
def test_a_new_attribute_counts_only_away_from_the_class_attribute(digest, monkeypatch):
    problem = ex.Burgers()
    key = digest(problem)
    monkeypatch.setattr(ex.PDE, "_forcing", None, raising=False)
    problem._forcing = None
    assert digest(problem) == key
    problem._forcing = 0.0
    assert digest(problem) != key


@pytest.mark.parametrize("name", ["comparison", "solution"])
def test_an_old_result_gets_the_default_of_a_new_field(name, monkeypatch):
    result = load("objects")[name]
    record = encoding.encode(result)
    add_fields(monkeypatch, type(result))
    for old in (encoding.decode(record), load("objects")[name]):
        assert (old.to_dict()["extra"], old.to_dict()["notes"]) == (0.0, {})


def test_a_new_pickle_holds_only_public_and_fixed_names():
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if stored.is_ours(module):
                found.add(f"{module}.{name.partition('.')[0]}")
            return super().find_class(module, name)

    def leaves(kind):
        below = [child for child in kind.__subclasses__() if stored.is_ours(child.__module__)]
        return [leaf for child in below for leaf in leaves(child)] or [kind]

    made = program.inputs()
    everything = [made, load("objects"), program.exports(), leaves(sm.Activation)]
    everything += [made["wide machine"].transition(), made["machine"].learning_curve([1.0])]
    Recorder(io.BytesIO(pickle.dumps(everything))).load()
    assert found - FIXED_NAMES == set(program.exports())
    assert not {name for name in found & FIXED_NAMES if name.rpartition(".")[2] in sm.__all__}


def test_arrays_are_read_only_after_unpickling():
    curve = pickle.loads(pickle.dumps(sm.SoftCommittee(sm.Erf(), 2).learning_curve(np.ones(2))))
    with pytest.raises(ValueError, match="read-only"):
        curve.eps_g[0] = 0


def test_tools_still_see_into_what_has_a_public_name():
    assert "def transition" in inspect.getsource(sm.SoftCommittee.transition)
    assert "def gelu_alpha_c" in inspect.getsource(sm.gelu_alpha_c)
    assert typing.get_type_hints(sm.SoftCommittee)["g"] is sm.Activation
    examples = {test.name for test in doctest.DocTestFinder().find(sm) if test.examples}
    assert {"statmech.Activation.kernel", "statmech.Activation.from_function"} <= examples
