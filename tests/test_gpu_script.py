"""The order and the resuming of `gpu.sh`, with a `python` that only says how it was called."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from nlcore.apps.bench.file import BenchFile
from nlcore.apps.bench.grid import Grid
from nlcore.apps.bench.picking import runs_named

pytestmark = pytest.mark.skipif(
    not (shutil.which("bash") and shutil.which("timeout")), reason="needs bash and timeout"
)
SCRIPT = Path(__file__).parent / "benchmarks/gpu.sh"


@pytest.fixture
def call(tmp_path):
    (python := tmp_path / "python").write_text(
        '#!/usr/bin/env bash\nprintf "%q " "$@"; echo\n[[ " $* " != *" $RUNS_OUT_AT "* ]] || exit 124\n'
    )
    python.chmod(0o755)

    def call(runs_out_at="never"):
        environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "RUNS_OUT_AT": runs_out_at}
        command = [SCRIPT, "5", tmp_path / "out", "my data"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        return done.returncode, [shlex.split(line) for line in done.stdout.splitlines()[1:]]

    return call


def test_it_goes_on_with_the_step_that_ran_out_of_time(call):
    code, first = call(runs_out_at="MEIDTM")
    assert (code, first[0][1], first[-1][-2:]) == (124, "pytest", ["--data-dir", "my data"])
    code, second = call()
    assert (code, second[0]) == (0, first[-1])
    assert call() == (0, [])


def test_each_cell_is_one_run_of_its_bench(call):
    cells = [words for words in call()[1] if "bench" in words]
    grids = {name: Grid.of(BenchFile.read(name, {"seeds": 1})) for name in {words[3] for words in cells}}
    assert [len(runs_named(grids[words[3]], [words[5], words[7]])) for words in cells] == [1] * 12
