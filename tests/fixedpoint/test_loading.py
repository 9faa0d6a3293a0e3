"""What a fresh interpreter loads, and where it writes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fixedpoint
import statmech

SCRIPT = """
import sys
import fixedpoint as fp

assert not {"numba", "matplotlib", "torch"} & set(sys.modules)
fp.propagate([[1, 2], [3, 4]], [2, 2])
fp.xi(2, dps=20)
assert not {"numba", "matplotlib", "torch"} & set(sys.modules)
print(fp.__file__, fp.xi(2), fp.sample_gains([1, 2], 3, rng=0).sum(), sep="\\n")
"""


@pytest.mark.parametrize("home_is_writable", [False, True])
def test_a_read_only_install_works_and_loads_numba_late(tmp_path, home_is_writable):
    # Permissions do not bind root, so a plain file stands wherever a cache folder would go.
    for package in (fixedpoint, statmech):
        copy = tmp_path / package.__name__
        shutil.copytree(Path(package.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for module in copy.rglob("__init__.py"):
            module.with_name("__pycache__").touch()
    home = tmp_path / "home"
    if not home_is_writable:
        home.touch()
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "PYTHONPATH": str(tmp_path)}
    environment.pop("NUMBA_CACHE_DIR", None)

    command = [sys.executable, "-W", "error", "-c", SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")
    origin, xi, total = done.stdout.splitlines()
    assert Path(origin).is_relative_to(tmp_path)
    assert (float(xi), float(total)) == (fixedpoint.xi(2), fixedpoint.sample_gains([1, 2], 3, rng=0).sum())
    assert len(list(tmp_path.rglob("*.nbi"))) == (2 if home_is_writable else 0)
