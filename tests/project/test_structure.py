"""Imports point one way, and the public names are deliberate."""

import ast
import importlib
import inspect
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ["statmech", "fixedpoint", "nn", "nn.experiments"]
FORBIDDEN = {"statmech": {"fixedpoint", "nn", "torch"}, "fixedpoint": {"nn", "torch"}}


def imported(path):
    """The modules that a file imports by absolute name, at any depth."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_one_way(package):
    roots = {name.split(".")[0] for path in (ROOT / package).rglob("*.py") for name in imported(path)}
    assert "numpy" in roots
    assert not roots & FORBIDDEN[package]


def test_the_initializers_do_not_import_the_experiments():
    paths = [path for path in (ROOT / "nn").rglob("*.py") if not path.is_relative_to(ROOT / "nn/experiments")]
    assert "nn.experiments" not in {name for path in paths for name in imported(path)}


@pytest.mark.parametrize("package", PACKAGES)
def test_all_is_the_whole_public_api(package):
    module = importlib.import_module(package)
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    assert {name for name, value in public.items() if not inspect.ismodule(value)} == set(module.__all__)
    assert all(public[name].__doc__ for name in module.__all__)
    assert all(path.name.startswith("_") for path in Path(module.__file__).parent.glob("*.py"))


def test_the_reference_has_every_public_name_once():
    text = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs/api").glob("*.md"))
    names = [f"{package}.{name}" for package in PACKAGES for name in importlib.import_module(package).__all__]
    assert sorted(re.findall(r"^::: (.*)", text, re.M)) == sorted(names)


def test_the_citation_has_the_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
