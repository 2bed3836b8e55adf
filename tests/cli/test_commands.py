import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import attrs
import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

import nlcore
from nl_cli import summaries, terminal
from nl_plugins.backbones.hf import HuggingFace
from support import blobs, picture_folder, rows_of, same_weights

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


def test_help_and_the_list_import_no_torch():
    script = (
        "import sys; from nl_cli.app import app\n"
        "for call in (['--help'], ['run', '--help'], ['list-plugins']): app(call, standalone_mode=False)\n"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "meidtm" in done.stdout


def test_mistakes_in_names_and_paths_are_refused_before_torch_is_imported(tmp_path):
    (tmp_path / "long.csv").write_text("a\n" * 100)
    parquet.write_table(pa.table({"label": [0, 1, 2] * 2}), tmp_path / "big.parquet")
    calls = {
        "run --estimator meidmt": "Did you mean 'meidtm'",
        "run --utilizer anchor": "for --estimator",
        "run --noise pairflp:0.2": "'pairflip'",
        "run --preset rnt": "'rent'",
        "run --config nothing.toml": "nothing.toml does not exist",
        "audit lung.csv": "Did you mean 'long.csv'",
        "audit long.csv": "has 100 lines",
        "audit big.parquet": "has 6 samples",
        "audit . --labels nothing.csv": "nothing.csv does not exist",
        "predict nowhere digits": "nowhere does not exist",
    }
    script = f"""
import sys, nlcore.api.limits
nlcore.api.limits.MOST_ROWS = 5
from nl_cli.app import UsageError, app
for call in {[*calls]}:
    try: app(call.split(), standalone_mode=False)
    except UsageError as error: print(error)
assert "torch" not in sys.modules
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path).splitlines()
    assert [words in line for words, line in zip(calls.values(), lines, strict=True)] == [True] * len(calls)


def test_a_run_shows_its_plan_and_summary_and_equals_the_python_call(nl, tmp_path):
    code, out, err = nl(
        "run", "--estimator", "anchor", "--backbone", "mlp", "--epochs", 8, "--set", "mlp.width=64"
    )
    assert code == 0
    assert "uses the embedded digits with instance:0.3" in err
    assert "warm-up 2, train 8" in err
    (folder,) = (tmp_path / "runs").iterdir()
    result = nlcore.run(estimator="anchor", backbone="mlp", epochs=8, set={"mlp.width": 64})
    assert same_weights(nlcore.load(folder), result)
    assert f"{result.test_accuracy:.2%}" in out
    assert " look like " in out


def test_a_dry_run_estimates_and_writes_nothing(nl, tmp_path):
    code, out, _ = nl("run", "--estimator", "bltm", "--epochs", 20, "--dry-run")
    assert code == 0
    assert all(words in out for words in ("warm-up 5, transition 5, train 20", "Time", " GB"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--utilizer", "rnet"], "Did you mean 'rent'?"),
        (["run", "--set", "train.lr"], "has no value"),
        (["run", "--data", "[bold]nowhere.npz"], "[bold]nowhere.npz"),
        (["resume", "."], "holds no run"),
        (["list-plugins", "volmin"], "Did you mean 'volminnet'?"),
        (["check-plugin", "volmin"], "volminnet"),
        (["new-plugin", "mine", "--kind", "utiliser"], "utilizer"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(nl, arguments, message):
    code, out, err = nl(*arguments)
    assert (code, out) == (2, "")
    (line,) = err.splitlines()
    assert message in line


def test_plugins_are_listed_and_described(nl):
    listed = json.loads(nl("list-plugins", "--json")[1])
    assert {"kind": "utilizer", "name": "rent", "package": "nlcore"} in [
        {key: plugin[key] for key in ("kind", "name", "package")} for plugin in listed
    ]
    assert all(nl("list-plugins", plugin["name"])[0] == 0 for plugin in listed)
    (dws,) = json.loads(nl("list-plugins", "dws", "--json")[1])
    assert ("dws.alpha", "float", "10.0") in [
        (each["name"], each["type"], each["default"]) for each in dws["options"]
    ]
    assert "timm.stem" in nl("list-plugins", "resnet34")[1]


def test_check_plugin_counts_its_checks(nl):
    code, out, _ = nl("check-plugin", "pairflip", "--set", "rate=0.3")
    assert code == 0
    assert f"{out.count('passed ')} passed, 0 failed" in out


def test_an_audit_leads_to_a_model_and_to_predictions(nl, tmp_path):
    root = picture_folder(tmp_path / "digits", each=20)  # a folder goes before the data set of its name
    (root / "red/0.png").rename(root / "blue/moved.png")
    code, out, _ = nl(
        "audit", "digits", "--backbone", "linear", "--set", "train.lr=0.02", "--out", "an audit"
    )
    assert (code, "1 of 40 labels" in out, "blue/moved.png: 'blue' looks like 'red'" in out) == (
        0,
        True,
        True,
    )
    assert nl(*shlex.split(out.splitlines()[-1])[1:], "--backbone", "linear", "--out", "model")[0] == 0
    assert nl("predict", "model", "digits/blue", "--out", "p.csv")[0] == 0
    assert rows_of(tmp_path / "p.csv")[-1]["label"] == "red"
    assert nl("predict", "model", "digits/blue/moved.png")[1].splitlines()[1].startswith("moved.png,red,")


def test_class_names_stay_text_on_the_terminal(capsys):
    data = attrs.evolve(blobs(), classes=["[red]a[/blue]", "\x1b[2J", ":smile:"])
    terminal.out.print(summaries.summary_table(nlcore.run(data=data, noise="pairflip:0.3", epochs=2)))
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("[red]a[/blue]", r"\x1b[2J", ":smile:"))


def started(command, out):
    flags = [
        "-m",
        "nl_cli",
        "run",
        "--backbone",
        "mlp",
        "--utilizer",
        "ce",
        "--epochs",
        "100000",
        "--out",
        out,
    ]
    process = subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True, start_new_session=True)
    while not (out / "checkpoint.safetensors").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    return process


def ended(process):
    try:
        return process.communicate(timeout=120)[1]
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.usefixtures("heeded_ctrl_c")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_with_the_resume_command(number, nl, tmp_path, monkeypatch):
    def signal_once_saved(*_):
        if (tmp_path / "my run/checkpoint.safetensors").exists():
            signal.raise_signal(number)

    monkeypatch.setattr("nl_cli.display.Display.advanced", signal_once_saved)
    code, _, err = nl("run", "--backbone", "mlp", "--utilizer", "ce", "--out", tmp_path / "my run")
    assert code == 128 + number
    assert err.splitlines()[-1] == f"Go on with: nl resume '{tmp_path}/my run'"
    assert "Traceback" not in err


@pytest.mark.slow
def test_a_process_that_dies_ends_the_other(tmp_path):
    process = started(TORCHRUN, tmp_path / "run")
    workers = psutil.Process(process.pid).children()
    next(worker for worker in workers if worker.environ()["RANK"] == "1").kill()
    err = ended(process)
    assert process.returncode != 0
    assert "2 processes" in err
    assert "nl resume" in err
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.slow
def test_an_audit_under_a_launcher_equals_one_in_a_single_process(tmp_path):
    model = HuggingFace.example_options(tmp_path / "model", None)["model"]
    root = picture_folder(tmp_path / "in", each=21)
    (root / "red/0.png").rename(root / "blue/moved.png")
    flags = ["--backbone", f"hf:{model}", "--set", "train.precision=fp32", "--out", tmp_path / "two"]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [*TORCHRUN, "-m", "nl_cli", "audit", root, *flags], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("report.html") == 1
    alone = nlcore.audit(root, backbone=f"hf:{model}", set={"train.precision": "fp32"})
    together = {row["id"]: float(row["p_wrong"]) for row in rows_of(tmp_path / "two/issues.csv")}
    assert [together[name] for name in alone.ids] == pytest.approx(alone.p_wrong, abs=1e-3)


@pytest.mark.slow
def test_two_processes_share_the_member_that_streams_and_flag_what_one_does(tmp_path):
    train = blobs(1000, 5).train
    np.save(tmp_path / "x.npy", train.inputs.numpy())
    np.save(tmp_path / "y.npy", np.where(np.arange(1000) % 5, train.labels, train.labels.roll(1)))
    flags = ["--set", "panel.most_samples=100", "--out", tmp_path / "two"]
    subprocess.run([*TORCHRUN, "-m", "nl_cli", "audit", tmp_path / "x.npy", *flags], check=True)
    alone = nlcore.audit(tmp_path / "x.npy", set={"panel.most_samples": 100})
    together = {row["id"]: float(row["p_wrong"]) for row in rows_of(tmp_path / "two/issues.csv")}
    assert alone.record["panel_shares"]["lda on all samples"] > 0.1
    assert [together[name] for name in alone.ids] == pytest.approx(alone.p_wrong, abs=1e-3)


def test_an_audits_dry_run_estimates_the_memory_and_writes_nothing(nl, tmp_path):
    code, out, _ = nl("audit", "digits", "--dry-run", "--out", tmp_path / "audit")
    assert code == 0
    assert re.search(r"Classes +10 *\nMemory +about [01]\.\d GB", out)
    assert not (tmp_path / "audit").exists()


@pytest.mark.slow
def test_spawned_workers_serve_a_script_that_has_no_guard(tmp_path):
    picture_folder(tmp_path / "in")
    (tmp_path / "script.py").write_text("""
import multiprocessing, nlcore, torch, nl_plugins.data.images
multiprocessing.set_start_method("spawn")
nl_plugins.data.images.MEMORY_LIMIT = 0
print("started")
nlcore.run(data="in", utilizer="ce", epochs=1, set={"data.workers": 1})
class Own(torch.utils.data.Dataset):
    def __len__(self): return 8
    def __getitem__(self, index): return torch.ones(2) * index, index % 2
nlcore.run(data=Own(), utilizer="ce", epochs=1)
""")
    assert subprocess.check_output([sys.executable, "script.py"], text=True, cwd=tmp_path) == "started\n"
