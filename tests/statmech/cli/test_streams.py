"""The command among other programs: standard output, closed pipes and Ctrl-C."""

import io
import subprocess
import sys

import pandas as pd
import pytest

from statmech._cli import command, main

CURVE = [sys.executable, "-m", "statmech", "curve"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout and signals")


def test_a_dash_is_standard_output_and_the_summary_steps_aside(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["curve", "--points", "3", "--csv", "-"])
    out, err = capsys.readouterr()
    assert len(pd.read_csv(io.StringIO(out))) == 3
    assert "α_c = 5.63261" in err
    assert not list(tmp_path.iterdir())


@posix
def test_dev_stdout_adds_to_a_log(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as stream:
        line = [*CURVE, "--points", "2", "--csv", "/dev/stdout"]
        ended = subprocess.run(line, stdout=stream, stderr=subprocess.PIPE, check=True)
    assert [line.split(",")[0] for line in log.read_text().splitlines()[:3]] == ["earlier", "alpha", "0.0"]
    assert len(log.read_text().splitlines()) == 4
    assert b"5.63261" in ended.stderr


@posix
@pytest.mark.parametrize("target", ["-", "/dev/stdout"])
def test_a_closed_pipe_ends_in_silence_and_keeps_the_picture(tmp_path, target):
    line = [*CURVE, "--csv", target, "--plot", tmp_path / "curve.svg"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert [path.name for path in tmp_path.iterdir()] == ["curve.svg"]


def test_ctrl_c_ends_in_silence(capsys, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "phase_diagram", interrupted)
    with pytest.raises(SystemExit) as stop:
        main(["phase-diagram"])
    assert (stop.value.code, *capsys.readouterr()) == (130, "", "")
