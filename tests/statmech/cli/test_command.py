"""The `statmech` command."""

import json
import os
import subprocess
import sys

import matplotlib.image
import pandas as pd
import pytest

from statmech._cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        main(line.split())
        return capsys.readouterr().out

    return run


def test_curve_prints_the_transition_and_writes_both_files(run):
    assert "α_c = 5.63261" in run(
        "curve --activation gelu -K 5 --alpha-max 20 --plot curve.png --csv curve.csv"
    )
    assert matplotlib.image.imread("curve.png").std() > 0
    frame = pd.read_csv("curve.csv").set_index("alpha")
    assert frame.index[-1] == 20
    assert frame.eps_g[8] == pytest.approx(0.064489988222505078, rel=1e-12)
    assert sorted(os.listdir()) == ["curve.csv", "curve.png"]


@pytest.mark.parametrize(
    ("flags", "alpha_c"),
    [
        ("--activation ErfGELU --gamma 1 --delta 0.75 -K 3", 36.270706156196182),
        ("--activation ERF -K 1e6", 69.087343518251793),
        ("--activation erf -K inf", 69.087482942563874),
        ("--activation SiLU", 8.2229914305),
        ("--activation Leaky_ReLU --negative-slope 0 -K 2 --dps 30", 6.0940738933223778),
        ("--activation erf -K INF --beta 1e-12 --approximation Replica", 69.087482942563874),
    ],
)
def test_transition_as_strict_json(run, flags, alpha_c):
    fields = json.loads(run(f"transition --json {flags}"), parse_constant=pytest.fail)
    assert float(fields["alpha_c"]) == pytest.approx(alpha_c, rel=1e-10)
    assert float(fields["alpha_d"]) >= float(fields["alpha_c"])


def test_phase_diagram(run):
    text = run(
        "phase-diagram --activation erfgelu --delta 0:1:3 -K 2:100:4:log --csv d.csv --plot d.svg -y jump"
    )
    frame = pd.read_csv("d.csv")
    assert list(frame)[:2] == ["delta", "K"]
    assert frame.K.unique().tolist() == [2, 7, 27, 100]
    assert "9 first order, 3 continuous" in text
    assert os.path.getsize("d.svg") > 1000


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("curve -K 0", "K must be an integer"),
        ("curve -K five", "-K"),
        ("curve --gamma -1", "gamma must be positive"),
        ("curve --activation erfgelu --delta 2", "delta must be in [0, 1]"),
        ("curve --activation relu --gamma 2", "--gamma applies to gelu, erf"),
        ("curve --activation mish", "gelu"),
        ("curve --alpha-max nan", "--alpha-max must be positive"),
        ("curve --points 1e12", "--points must be an integer"),
        ("curve --beta 1", "needs an approximation"),
        ("curve --plot curve.docx", "--plot must be one of"),
        ("curve --plot curve.png -y loss", "y must be one of"),
        ("curve --plot missing/curve.png", "cannot write 'missing/curve.png'"),
        ("phase-diagram --gamma 1:2", "LOW:HIGH:COUNT"),
        ("phase-diagram --gamma 0:2:5:log", "its ends must be positive"),
        ("phase-diagram --plot curve.png", "one or two axes"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(run, capsys, tmp_path, line, words):
    for name in ("curve.csv", "curve.png"):
        (tmp_path / name).write_text("precious")
    with pytest.raises(SystemExit) as stop:
        run(f"{line} --csv curve.csv")
    (message,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == 2
    assert words in message
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"] * 2


def test_a_table_that_cannot_be_written_spares_the_picture(run, tmp_path):
    (tmp_path / "curve.png").write_text("precious")
    with pytest.raises(SystemExit):
        run("curve --plot curve.png --csv missing/curve.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_terminal_without_greek_letters():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"alpha_c = 5.63261" in subprocess.check_output(
        [sys.executable, "-m", "statmech", "transition"], env=environment
    )
