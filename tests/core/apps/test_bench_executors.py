"""A bench's runs in other processes, and as a cluster's jobs."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given, settings, strategies

import nlcore
from nlcore import UsageError
from nlcore.apps.bench import slurm, workers
from support import rows_of

GRID = """
data = "digits"
noise = ["pairflip:0.3", "symmetric:0.4"]
backbone = "mlp"
epochs = 6
seeds = 3
methods = ["ce", "gce", "dual-t + rent", "co-teaching"]
"""
DYING = """
import os, attrs, nlcore

@nlcore.hookimpl
def nl_utilizers():
    return [nlcore.Registration("dying", "Ends its process", "dying:Dying")]

@attrs.define
class Dying(nlcore.Utilizer):
    reads = "nothing"

    def loss(self, logits, batch, transition):
        print("last words", flush=True)
        os._exit(0)
"""
needs_slurm = pytest.mark.skipif(
    not os.environ.get("NL_TEST_SLURM"), reason="needs a Slurm of its own: run it under .ci/with-slurm"
)


@pytest.fixture
def bench(tmp_path, no_needless_plots):
    (tmp_path / "grid.toml").write_text(GRID)
    return lambda out, **arguments: nlcore.bench(tmp_path / "grid.toml", out=tmp_path / out, **arguments)


def untimed(comparison):
    return [{**row, "seconds": None} for row in comparison.rows]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def running_jobs():
    return subprocess.check_output(["squeue", "-h", "-r", "-t", "RUNNING", "-o", "%i"], text=True).split()


def test_the_dearest_runs_are_spread_first():
    assert slurm.balanced([1, 1, 1, 1, 4, 8], 2) == [[5], [0, 1, 2, 3, 4]]
    assert slurm.balanced([0, 0, 0, 0], 2) == [[0, 2], [1, 3]]


@settings(derandomize=True, deadline=None)
@given(strategies.lists(strategies.integers(0, 100), min_size=1), strategies.integers(1, 8))
def test_shares_hold_each_run_once_and_differ_by_at_most_one_run(costs, count):
    shares = slurm.balanced(costs, count)
    loads = [sum(costs[position] for position in share) for share in shares]
    assert all(shares)
    assert sorted(position for share in shares for position in share) == list(range(len(costs)))
    assert max(loads) - min(loads) <= max(costs)


@pytest.mark.slow
def test_two_workers_give_the_table_of_this_process(bench, monkeypatch):
    monkeypatch.setattr(workers, "local_gpus", lambda: ["", ""])  # two processes that see no GPU
    assert untimed(bench("spread", executor="local", seeds=1)) == untimed(bench("here", seeds=1))


@pytest.mark.slow
def test_a_script_without_a_main_guard_goes_on_after_a_run_that_ends_its_process(tmp_path):
    (tmp_path / "dying.py").write_text(DYING)
    (info := tmp_path / "dying-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: dying\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[nl.plugins]\ndying = dying\n")
    (tmp_path / "b.toml").write_text("methods = ['dying', 'ce']\nseeds = 1\nepochs = 1\nbackbone = 'linear'")
    (tmp_path / "script.py").write_text("import nlcore\nprint(nlcore.bench('b.toml').failed)")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr
    assert "last words" in done.stderr
    rows = [(row["seeds"], row["failure"]) for row in rows_of(tmp_path / "runs/b/table.csv")]
    assert rows == [("0", "Its process ended with the code 0."), ("1", "")]


def test_a_worker_that_finds_its_parent_gone_ends_at_once(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    codes = []
    monkeypatch.setattr(os, "_exit", codes.append)
    with os.fdopen(writing, "wb", buffering=0) as pipe:
        workers._Relay(pipe).advanced(1.0)
    assert codes == [1]


@pytest.mark.slow
@pytest.mark.usefixtures("heeded_ctrl_c")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_no_worker_and_blames_no_run(tmp_path, number):
    (tmp_path / "b.toml").write_text("methods = ['ce']\nseeds = 1\nepochs = 100000\nbackbone = 'linear'")
    command = subprocess.Popen(
        [sys.executable, "-m", "nl_cli", "bench", "b.toml"], cwd=tmp_path, process_group=0
    )
    wait_for(lambda: list(tmp_path.glob("runs/b/runs/*/checkpoint.safetensors")))
    (worker,) = psutil.Process(command.pid).children()
    (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)
    assert command.wait(120) == (130 if number == signal.SIGINT else -9)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert not list(tmp_path.glob("runs/b/runs/*/failure.txt"))


@pytest.mark.slow
@needs_slurm
def test_24_runs_on_slurm_with_one_job_killed_and_one_preempted_give_the_local_table(bench, tmp_path, caplog):
    def disturb():
        wait_for(lambda: list(tmp_path.glob("cluster/runs/*/result.json")))
        killed, preempted = running_jobs()
        subprocess.run(["scancel", "--signal=KILL", killed], check=True)
        subprocess.run(["scancel", "--signal=USR2", preempted], check=True)
        # Slurm would hold a requeued job back for a while.
        start = ["scontrol", "update", f"jobid={preempted}", "starttime=now"]
        wait_for(lambda: preempted not in running_jobs())
        wait_for(lambda: subprocess.run(start, check=False).returncode == 0)

    with ThreadPoolExecutor() as pool:
        disturbing = pool.submit(disturb)
        comparison = bench("cluster", executor="slurm", jobs=2, slurm={"time": 30, "cpus_per_task": 1})
        disturbing.result()
    assert (comparison.runs, comparison.done) == (24, 24)
    assert caplog.text.count("submitted again") == 1
    assert any("Requeued job" in log.read_text() for log in tmp_path.glob("cluster/slurm/*.out"))
    assert untimed(comparison) == untimed(bench("here"))


@pytest.mark.slow
@needs_slurm
@pytest.mark.parametrize(
    ("options", "words"),
    [({"partition": "none-such"}, "(?s)refused.*partition"), ({"time": "4:00:00"}, "minutes")],
)
def test_bad_slurm_options_are_refused(bench, options, words):
    with pytest.raises(UsageError, match=words):
        bench("cluster", executor="slurm", slurm=options, seeds=1)
