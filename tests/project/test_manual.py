"""The code of the README and the manual, and every example, runs."""

import contextlib
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from statmech._cli import main

pytestmark = pytest.mark.manual

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*/[!_]*.py"))


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def runs(language, text):
    return language == "python" or (language == "sh" and text.startswith("statmech "))


@pytest.mark.parametrize("page", [p for p in PAGES if any(runs(*b) for b in blocks(p))], ids=lambda p: p.name)
def test_page(page, tmp_path, monkeypatch):
    """An `output` block is what the block before it prints."""
    monkeypatch.chdir(tmp_path)
    namespace, printed = {"__name__": "__main__"}, io.StringIO()
    for language, text in blocks(page):
        if language == "output":
            assert printed.getvalue() == text
        elif runs(language, text):
            with contextlib.redirect_stdout(printed := io.StringIO()):
                if language == "python":
                    exec(compile(text, page.name, "exec"), namespace)
                else:
                    for line in text.splitlines():
                        main(shlex.split(line)[1:])
            plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    text = page.read_text(encoding="utf-8")
    paths = re.findall(
        r"\b(?:examples|benchmarks|tests|statmech|fixedpoint|nn|docs)/[\w/]+\.(?:py|md|png)", text
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_gallery_has_every_example():
    listed = re.findall(
        r"python -m examples\.([\w.]+)", (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    )
    assert sorted(listed) == [f"{script.parent.name}.{script.stem}" for script in EXAMPLES]


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: f"{script.parent.name}.{script.stem}")
def test_example(script, tmp_path):
    command = [
        sys.executable,
        "-m",
        f"examples.{script.parent.name}.{script.stem}",
        "--quick",
        "--out",
        tmp_path,
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert result.stdout
    assert "RuntimeWarning" not in result.stderr
