"""Time and memory at many samples and classes, imports and files included. Each command has a process of its own.

python tests/benchmarks/scale.py audit 1280000 1000 --peer batched --records docs/results/scale.jsonl
python tests/benchmarks/scale.py run 1280000 1000 --flags "--estimator meidtm --utilizer rent --epochs 2"
"""

import argparse
import json
import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from common import NL, append_record, hardware, timed
from embeddings import embeddings

from nlcore.config.choosing import choose
from nlcore.config.request import Request
from nlcore.engine import Hardware, Silent
from nlcore.runs.starting import assemble

PEER = str(Path(__file__).with_name("scale_peer.py"))
LAUNCHER = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
LAUNCHER += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "nl_cli"]


def write_arrays(flags):
    if flags.clinc:
        request = {"data": "problem:clinc-symmetric", "data_dir": flags.clinc, "set": {"hf.ngrams": 0}}
        train = assemble(
            choose(Request.of(request)), Hardware(), Silent()
        ).splits.data.train  # MiniLM's embeddings
        arrays = train.inputs, train.labels, train.clean
    else:
        arrays = embeddings(flags.samples, flags.classes, flags.mistakes)
    for name, array in zip(("x", "y", "y_clean"), arrays, strict=True):
        np.save(name, array.numpy())


def flagged_ids(folder):
    return {line.split(",")[0] for line in Path(folder, "suggestions.csv").read_text().splitlines()[1:]}


def measure(flags):
    call = ["audit", "x.npy"] if flags.job == "audit" else ["run", "--data", "x.npy"]
    call += flags.flags.split()
    planned = float(re.search(r"Memory +about ([\d.]+) GB", timed(*NL, *call, "--dry-run")[1])[1])
    if flags.plan_only:
        return {"nl": {"planned_gb": planned}}
    figures = {"nl": {"planned_gb": planned, **timed(*NL, *call, "--out", "out")[0]}}
    figures["nl"]["f1"] = json.loads(Path("out/result.json").read_text())["flag_f1"]
    if flags.peer:
        theirs, f1 = timed(sys.executable, PEER, flags.peer)
        figures[f"cleanlab, {flags.peer}"] = theirs | {"f1": float(f1.split()[-1])}
    if flags.two_processes:
        figures["two processes"] = timed(*LAUNCHER, *call, "--out", "two")[0]
        figures["two processes"]["flags_that_differ"] = len(flagged_ids("out") ^ flagged_ids("two"))
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=("audit", "run"))
    parser.add_argument("samples", type=int)
    parser.add_argument("classes", type=int)
    parser.add_argument("--mistakes", choices=("symmetric", "alike"), default="symmetric")
    parser.add_argument(
        "--clinc", type=lambda text: Path(text).absolute(), help="the folder that has clinc150/"
    )
    parser.add_argument("--flags", default="", help="for nl")
    parser.add_argument("--peer", choices=("logistic", "batched"))
    parser.add_argument("--plan-only", action="store_true", help="stop after --dry-run")
    parser.add_argument("--two-processes", action="store_true")
    parser.add_argument(
        "--records", type=lambda text: Path(text).absolute(), help="a JSON Lines file to append to"
    )
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_arrays(flags)
        record = {name: getattr(flags, name) for name in ("job", "samples", "classes", "mistakes", "flags")}
        record |= {"data": "clinc150" if flags.clinc else "made up", **measure(flags), "hardware": hardware()}
    print(json.dumps(record), flush=True)
    append_record(flags.records, record)
