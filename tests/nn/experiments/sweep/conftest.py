import importlib
import linecache
import sys
import types

import pytest


class Project:
    """A user's folder of modules, and the sessions in which they work on it."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.store, self.monkeypatch = folder / "code", folder / "store", monkeypatch
        self.folder.mkdir()
        monkeypatch.syspath_prepend(self.folder)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        importlib.invalidate_caches()

    def forget(self):
        """As a new process would have."""
        for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "tools", "study")]:
            del sys.modules[name]
        linecache.clearcache()

    def notebook(self, cell=""):
        """The variables of a new notebook, which has no file, after its first cell."""
        self.forget()
        main = types.ModuleType("__main__")
        self.monkeypatch.setitem(sys.modules, "__main__", main)
        exec(cell, vars(main))
        return vars(main)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    yield project
    project.forget()
