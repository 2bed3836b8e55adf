"""Runs `nl run` once for each method, one after the other, and prints accuracy, T error, time and memory.

    python tests/benchmarks/accuracy.py --shared "--data digits --noise pairflip:0.3" "--utilizer ce" "--utilizer rent"

Without methods, it runs every registered one, and a few pairings.
"""

import argparse
import json
import multiprocessing
import resource
import shlex
import tempfile
from pathlib import Path

from common import append_record, hardware, print_table

from nl_cli.app import app
from nlcore.api.registry import discover

PAIRS = [
    "--estimator anchor --utilizer reweight --revise",
    "--estimator bltm --revise",
    "--estimator ptd --utilizer reweight --revise",
    "--estimator tv --set tv.variant=dirichlet",
    "--estimator meidtm --utilizer rent",
    "--strategy dividemix --estimator kmeidtm",
]


def every_method():
    chosen = [entry for entry in discover().entries if entry.kind in ("estimator", "utilizer", "strategy")]
    left_out = ("fixed", "revise", "standard", "forward")  # the first needs a file; other rows cover the rest
    return [f"--{entry.kind} {entry.name}" for entry in chosen if entry.name not in left_out] + PAIRS


def measure(flags):
    with tempfile.TemporaryDirectory() as folder:
        app(["run", *shlex.split(flags), "--out", folder], standalone_mode=False)
        result = json.loads(Path(folder, "result.json").read_text())
        epochs = len(Path(folder, "metrics.jsonl").read_text().splitlines())
    kept = (
        "test_accuracy",
        "test_accuracy_last",
        "transition_error",
        "seconds",
        "seed",
        "oracles",
        "warnings",
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    setting = {"precision": result["hardware"]["precision"], "hardware": hardware()}
    return {key: result[key] for key in kept} | {"epochs": epochs, "peak_gb": round(peak, 2)} | setting


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--shared", default="", help="flags for every run")
    parser.add_argument("--records", help="a JSON Lines file to append to")
    flags = parser.parse_args()
    context = multiprocessing.get_context(
        "forkserver"
    )  # a process a run, for its peak, with the imports shared
    context.set_forkserver_preload(["nlcore.runs", "torch._dynamo"])
    rows = []
    for method in flags.methods or every_method():
        with context.Pool(1) as pool:
            record = pool.apply(measure, [f"{flags.shared} {method}"])
        append_record(flags.records, {"shared": flags.shared, "method": method, **record})
        error = "" if record["transition_error"] is None else f"{record['transition_error']:.3f}"
        accuracies = (f"{100 * record[key]:.2f}" for key in ("test_accuracy", "test_accuracy_last"))
        rows.append(
            [
                f"`{method}`",
                record["epochs"],
                *accuracies,
                error,
                f"{record['seconds']:.0f}",
                record["peak_gb"],
            ]
        )
    print_table(["Method", "Epochs in all", "Accuracy", "Last epoch", "T error", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
