"""Switches off each part of the default's ensemble in turn, on the problems that were in view and on real mistakes.

python tests/benchmarks/ablation.py --data-dir DATA --seeds 2 --records docs/results/ablation.jsonl
python tests/benchmarks/ablation.py --records docs/results/ablation.jsonl --table

It scores the ensemble alone: its test accuracy, the F1 of its flags, and its estimate of the noise rate. It goes on
from the records that are there.
"""

import argparse
import json
import statistics
import time
import tomllib
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from unittest import mock

import torch
from common import append_record, hardware, print_table

from nlcore.config import Request, choose
from nlcore.engine import Hardware, Silent, copies, f1_of
from nlcore.panel import fitting, noise_rate, rounds, sampling, scaling, stacking
from nlcore.runs import ErrorScores, assemble

MOST_SAMPLES = 8000
REAL_MISTAKES = {
    "labelme": "labelme",
    "music": "music/items.csv",
    "yoruba": "yoruba/items.csv",
    "trec-rules": "trec-rules/items.csv",
}
WHOLE = "Nothing"


def without_member(index):
    all_members = rounds._members

    def members(*arguments):
        return [member for position, member in enumerate(all_members(*arguments)) if position != index]

    names = [name for position, name in enumerate(rounds._MEMBERS) if position != index]
    return [(rounds, "_members", members), (rounds, "_MEMBERS", names)]


def always(value):
    return lambda *arguments: value


NO_COLUMNS = (torch.zeros(0, dtype=torch.long), torch.zeros(0))
SWITCHES = {
    WHOLE: [],
    "Gaussian discriminant": without_member(0),
    "Logistic regression": without_member(1),
    "Kernel ridge": without_member(2),
    "Nearest neighbours": without_member(3),
    "Boosted trees": [(fitting, "boosted_trees", always(None))],
    "Third round": [(rounds, "_ROUNDS", 2)],
    "Second and third rounds": [(rounds, "_ROUNDS", 1)],
    "Early stop of the rounds": [(fitting, "significantly_higher", always(False))],
    "Extra noise in the rounds' targets": [(rounds, "noise_rate_of", always(1))],
    "Noise rate from the surest predictions": [(noise_rate, "confident_rate", always(0))],
    "Noise rate from a Gaussian mixture": [(noise_rate, "mixture_rate", always(0))],
    "That rate's penalty for a poor fit": [(noise_rate, "_MIXTURE_PENALTY", 0)],
    "Test against no noise": [(noise_rate, "zero_rate_if_insignificant", lambda fit, *others: fit)],
    "Test against the class prior": [(noise_rate, "_LEAST_GAIN", -torch.inf)],
    "Symmetric T": [(stacking, "_rejects_symmetry", always(True))],
    "Pearson's test of symmetry": [(stacking, "_rejects_symmetry", always(False))],
    "Codes for missing values": [(scaling, "_codes", always(NO_COLUMNS))],
    "One scale for all columns": [(scaling, "_error", always(0))],
    "Ten folds on few samples": [(sampling, "_FEW_SAMPLES", 0)],
}


def problems(folder):
    """By name: the flags that read each."""
    for bench in ("robustness", "robustness-real"):
        listed = tomllib.loads(files("nl_plugins.presets").joinpath(f"benches/{bench}.toml").read_text())
        for name in (name for name in listed["data"] if name not in listed["set_aside"]):
            yield name.removeprefix("problem:"), {"data": name, "data_dir": folder}
    for name, path in REAL_MISTAKES.items():
        yield name, {"data": folder / path, "clean_column": "clean"}


def features_of(flags, seed):
    """As a default run reads them, cut down to `MOST_SAMPLES` so that every switch can be tried on each."""
    machine = Hardware()
    with machine.session():
        job = assemble(choose(Request.of(flags | {"seed": seed})), machine, Silent())
        data = job.splits.data
        rows = torch.randperm(len(data.train), generator=torch.Generator().manual_seed(seed))[:MOST_SAMPLES]
        groups = copies(job.prepared.original.data.train, machine)
    return data, rows.sort().values, groups


def scored(data, rows, groups, seed):
    labels, wrong = data.train.labels[rows], (data.train.labels != data.train.clean)[rows]
    started = time.process_time()
    out_of_fold = fitting.fit_panel(data.train.inputs[rows], labels, len(data.classes), groups[rows], seed)
    seconds = time.process_time() - started
    error_scores = ErrorScores.held_out(out_of_fold, labels)
    with torch.no_grad():
        guesses = out_of_fold.network(data.test.inputs).logits.argmax(1)
    return {
        "accuracy": round(float((guesses == data.test.labels).double().mean()), 4),
        "f1": round(f1_of(error_scores.flagged, wrong), 4) if wrong.any() else None,
        "rate_error": round(abs(float(error_scores.p_wrong.mean() - wrong.double().mean())), 4),
        "seconds": round(seconds, 2),
    }


def read_records(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {(each["off"], each["problem"], each["seed"]): each for each in map(json.loads, lines)}


def measure(folder, seeds, path):
    done = read_records(path)
    for seed in range(seeds):
        for problem, flags in problems(folder):
            waiting = [name for name in SWITCHES if (name, problem, seed) not in done]
            inputs = features_of(flags, seed) if waiting else ()
            for name in waiting:
                with ExitStack() as stack:
                    for module, attribute, value in SWITCHES[name]:
                        stack.enter_context(mock.patch.object(module, attribute, value))
                    append_record(
                        path, {"off": name, "problem": problem, "seed": seed, **scored(*inputs, seed)}
                    )


def table(path):
    records = read_records(path)
    whole = {(problem, seed): each for (name, problem, seed), each in records.items() if name == WHOLE}

    def changes(name, metric):
        """By problem: the mean over the seeds."""
        found = {}
        for (problem, seed), base in whole.items():
            if base[metric] is not None:
                found.setdefault(problem, []).append(records[name, problem, seed][metric] - base[metric])
        return {problem: statistics.fmean(each) for problem, each in found.items()}

    def row(name):
        accuracy, f1, rate = (changes(name, metric) for metric in ("accuracy", "f1", "rate_error"))
        worst = min(accuracy, key=accuracy.get)
        seconds = sum(records[name, *key]["seconds"] for key in whole) / sum(
            each["seconds"] for each in whole.values()
        )
        return (
            name,
            f"{100 * statistics.fmean(accuracy.values()):+.2f}",
            f"{100 * accuracy[worst]:+.1f} (`{worst}`)" if accuracy[worst] < 0 else "0",
            f"{statistics.fmean(f1.values()):+.3f}",
            f"{100 * statistics.fmean(rate.values()):+.2f}",
            f"{seconds:.2f}",
        )

    header = ("Switched off", "Accuracy", "At worst", "F1", "Error of the noise rate", "Time")
    print_table(header, [row(name) for name in SWITCHES if name != WHOLE])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--records", type=Path, required=True)
    parser.add_argument("--table", action="store_true")
    arguments = parser.parse_args()
    if not arguments.table:
        print(hardware())
        measure(arguments.data_dir, arguments.seeds, arguments.records)
    table(arguments.records)
