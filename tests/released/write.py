"""Wrote `dcbe0a6/`, as ``python -m tests.released.write`` in a checkout of that commit with this folder."""

import gzip
import pickle
from pathlib import Path

import torch

from nn import experiments as ex
from tests.released import program


def main():
    folder = Path(__file__).parent / "dcbe0a6"
    folder.mkdir()
    torch.manual_seed(0)
    made = program.inputs()
    objects = made | program.results(made)
    # Asking for the numbers fills the cached properties, which then go into the pickles.
    expected = {name: (repr(value), program.numbers(value)) for name, value in objects.items()}
    objects["exports"] = program.exports()
    for name, content in {"objects": objects, "expected": expected}.items():
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(content)))
    (folder / "transition.pickle").write_bytes(pickle.dumps(objects["transition"]))
    torch.save({name: objects[name] for name in ("committee", "mlp", "burgers")}, folder / "models.pt")

    settings = [{"name": name, "value": value} for name, value in objects.items()]
    assert not ex.sweep(program.reader(objects), settings[:1], store=folder / "reads").errors
    assert not ex.sweep(program.reader(()), settings, store=folder / "settings").errors
    for run, setting in program.OWN_RUNS:
        assert not ex.sweep(run, [setting], store=folder / "own").errors


if __name__ == "__main__":
    main()
