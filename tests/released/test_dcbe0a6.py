"""What commit dcbe0a6 pickled and stored still opens. `write.py` wrote it, and it is never written again."""

import gzip
import json
import pickle
import platform
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

import fixedpoint as fp
import statmech as sm
from nn import experiments as ex
from nn.experiments._sweep import format1
from tests.released import program

FOLDER = Path(__file__).parent / "dcbe0a6"
WRITER = json.loads(next((FOLDER / "reads").iterdir()).read_text())["function"]["python"]
SAME_BYTECODE = WRITER.split(".")[:2] == list(platform.python_version_tuple()[:2])


def load(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


EXPECTED = load("expected")
same_numpy = pytest.mark.skipif(
    np.errstate.__slots__[0] != "_all", reason="these stores hold digests of the errstate of a newer NumPy"
)


@pytest.fixture(scope="module")
def objects():
    return load("objects")


@pytest.fixture(scope="module")
def rebuilt(objects):
    """The same objects, with the inputs built by today's code."""
    made = program.inputs()
    for name, g in made.items():
        if isinstance(g, sm.Activation) and hasattr(g, "error"):
            g.error = objects[name].error  # an estimate of rounding, which differs between CPUs
    return objects | made


def resume(run, settings, store, tmp_path):
    """Sweep with no flag. Another Python has other bytecode, so there the store must ask for the flag."""
    store = shutil.copytree(FOLDER / store, tmp_path / store)
    if not SAME_BYTECODE:
        with pytest.raises(ValueError, match="accept_changes"):
            ex.sweep(run, settings, store=store)
    return ex.sweep(run, settings, store=store, accept_changes=not SAME_BYTECODE)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_pickle_prints_plots_and_gives_its_numbers(name, objects):
    value, (text, numbers) = objects[name], EXPECTED[name]
    if "method" not in name:  # whose text holds an address
        assert repr(value) == text
    found = program.numbers(value)
    for key, number in numbers.items():
        if np.asarray(number).dtype.kind == "f":
            np.testing.assert_allclose(found[key], number, rtol=1e-6 if name == "mlp" else 1e-7)
        else:
            np.testing.assert_array_equal(found[key], number)
    if hasattr(value, "to_dict"):
        assert value.to_dict()
        assert not any(field.flags.writeable for field in found.values() if isinstance(field, np.ndarray))
    if hasattr(value, "plot") and name != "sweep":
        assert value.plot() is not None


def test_old_names_give_the_public_objects(objects):
    assert objects["exports"].items() <= program.exports().items()
    assert objects["static method"] is sm.Activation.from_function
    assert objects["method"]().alpha_c == sm.SoftCommittee(sm.ReLU(), 2).transition().alpha_c


def test_torch_loads_its_files():
    for name, value in torch.load(FOLDER / "models.pt", weights_only=False).items():
        for key, number in EXPECTED[name][1].items():
            np.testing.assert_allclose(program.numbers(value)[key], number, rtol=1e-6)


def test_a_pickle_loads_before_anything_is_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).alpha_c, 'torch' in sys.modules)"
    data = (FOLDER / "transition.pickle").read_bytes()
    output = subprocess.check_output([sys.executable, "-c", code], input=data, cwd=FOLDER.parents[2])
    assert output.decode().split() == [str(EXPECTED["transition"][1]["alpha_c"]), "False"]


@same_numpy
@pytest.mark.parametrize("source", ["objects", "rebuilt"])
def test_every_setting_resumes(source, request, tmp_path):
    values = request.getfixturevalue(source)
    names = [name for name in values if SAME_BYTECODE or name != "heat"]  # its key holds a user's bytecode
    settings = [{"name": name, "value": values[name]} for name in names]
    runs = resume(program.reader(()), settings, "settings", tmp_path)
    assert [names[k] for k in runs.resumed] == names
    for name in ("comparison", "solution"):
        assert repr(runs.results[names.index(name)]["result"]) == EXPECTED[name][0]


@same_numpy
def test_a_run_that_reads_every_object_resumes(rebuilt, tmp_path):
    settings = [{"name": "gelu", "value": sm.GELU()}]
    assert resume(program.reader(rebuilt), settings, "reads", tmp_path).resumed == (0,)
    with pytest.raises(ValueError, match="everything"):
        ex.sweep(program.reader(rebuilt | {"erf": sm.Erf(2)}), settings, store=tmp_path / "reads")


@same_numpy
def test_a_sweep_of_a_public_function_resumes(tmp_path):
    store = shutil.copytree(FOLDER / "own", tmp_path / "own")
    for run, setting in program.OWN_RUNS:
        assert ex.sweep(run, [setting], store=store).resumed == (0,)
    assert ex.sweep(fp.xi, [{"a": 2.0}, {"a": 3.0}], store=store).resumed == (0,)
    for a in (2.0, 3.0):
        with pytest.raises(ValueError, match="a different one"):
            ex.sweep(fp.xi_derivative, [{"a": a}], store=store)


def rounding():
    """A checksum of how this CPU and these libraries round."""
    x = np.linspace(0.001, 0.999, 756 * 700).reshape(756, 700)
    values = [f(x) for f in (np.exp, np.expm1, np.log, np.tanh, np.sin, np.tan, np.arcsin)]
    values += [x @ x[:22].T, x @ x[0], np.linalg.inv(np.cos(99 * x[:21, :21] ** 3) + np.eye(21))]
    return zlib.crc32(b"".join(each.tobytes() for each in values))


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


@same_numpy
@pytest.mark.parametrize(
    ("f", "kinks", "error"),
    [
        (np.tanh, [], 1.7588981733248652e-13),
        (np.abs, [0], 3.876271782547241e-13),
        (elu, [0], 8.628449938316201e-13),
    ],
)
def test_a_tabulated_activation_has_the_digest_that_it_had(f, kinks, error):
    """`error` is that of the release, on one thread."""
    with threadpool_limits(1):
        if rounding() != 1229051762:
            pytest.skip("the release's errors are those of another CPU")
        new, old = (sm.Activation.from_function(f, kinks=kinks) for _ in range(2))
        old.error = error
        assert new.error != error
        assert format1.digest(new) == format1.digest(old)
