"""Drafts that a killed command left behind."""

import shutil
import subprocess
import sys

from nlcore.store import created

KILLED = """
import os, runpy, sys, types
from pathlib import Path
sys.modules["nlcore.api"] = types.SimpleNamespace(UsageError=Exception)  # the real one would import torch
with runpy.run_path(sys.argv[1])["created"](Path(sys.argv[2])) as draft:
    draft.write_text("half")
    os._exit(9)
"""


def test_the_next_command_removes_an_abandoned_draft_and_nothing_else(tmp_path):
    source = sys.modules[created.__module__].__file__
    assert subprocess.run([sys.executable, "-c", KILLED, source, tmp_path / "a"]).returncode == 9
    (abandoned,) = tmp_path.iterdir()
    shutil.copytree(abandoned, tmp_path / ".nl-rescued")
    (tmp_path / ".nl-notes").mkdir()
    (tmp_path / ".nl-file").write_text("mine")
    with created(tmp_path / "live") as live:
        live.write_text("whole")
        with created(tmp_path / "next") as draft:
            draft.write_text("")
    assert {path.name for path in tmp_path.iterdir()} == {
        ".nl-rescued",
        ".nl-notes",
        ".nl-file",
        "live",
        "next",
    }
    assert (tmp_path / "live").read_text() == "whole"
    assert [path.read_text() for path in (tmp_path / ".nl-rescued").rglob("a")] == ["half"]
