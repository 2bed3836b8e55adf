"""What differs on Windows, simulated: the encoding and line ends of a pipe, and files that are held open."""

import io
import sys
from pathlib import Path

import pandas as pd
import pytest

import nlcore

QUICK = ("--backbone", "linear", "--epochs", 1)


def test_redirected_output_takes_any_letter_and_a_table_is_utf8(nl, tmp_path, monkeypatch):
    pd.DataFrame({"x": [0.1, 0.9] * 10, "label": ["猫", "é"] * 10}).to_csv("d.csv", index=False)
    nlcore.run(data="d.csv", backbone="linear", utilizer="ce", epochs=1, out="run")

    def printed(*arguments):
        pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n", write_through=True)
        with monkeypatch.context() as patched:
            patched.setattr(sys, "stdout", pipe)
            assert nl(*arguments)[0] == 0
        return pipe.buffer.getvalue()

    assert rb"\u732b.csv" in printed("predict", "run", "d.csv", "--out", "猫.csv").replace(b"\r\n", b"")
    table = printed("predict", "run", "d.csv")
    assert table == (tmp_path / "猫.csv").read_bytes()
    assert table.startswith("id,label,confidence,é,猫\r\n0,".encode())


@pytest.fixture
def held_open(monkeypatch):
    """The names of the files that cannot be replaced."""
    names, replace = set(), Path.replace

    def refusing(source, target):
        if target.name in names:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    return names


def test_a_bench_does_all_its_runs_while_its_table_is_open(
    nl, tmp_path, monkeypatch, held_open, no_needless_plots
):
    monkeypatch.setattr("nlcore.apps.bench.workflow._SECONDS_BETWEEN_DRAWINGS", -1)
    (tmp_path / "mine.toml").write_text('data = "digits"\nmethods = ["ce"]\nseeds = 2')
    held_open.add("table.csv")
    code, _, err = nl("bench", "mine.toml", *QUICK)
    assert code == 1
    assert all(words in err for words in ("table.csv", "close it", "The same command goes on"))
    results = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/mine/runs/*/result.json")}
    assert len(results) == 2
    assert (tmp_path / "runs/mine/report.html").exists()
    held_open.clear()
    assert nl("bench", "mine.toml", *QUICK)[0] == 0
    assert (tmp_path / "runs/mine/table.csv").exists()
    assert results == {path: path.stat().st_mtime_ns for path in results}


def test_a_run_whose_table_is_open_is_resumed(nl, tmp_path, held_open):
    held_open.add("transition.csv")
    code, _, err = nl("run", *QUICK, "--estimator", "anchor", "--utilizer", "forward", "--out", "run")
    assert code == 1
    assert all(words in err for words in ("transition.csv", "close it", "nl resume run"))
    held_open.clear()
    assert nl("resume", "run")[0] == 0
    assert (tmp_path / "run/transition.csv").exists()
