"""Switches off each part of the default's ensemble in turn, on the problems that were in view.

python tests/benchmarks/ablation.py --data-dir DATA --seeds 2 --records docs/results/ablation.jsonl
python tests/benchmarks/ablation.py --records docs/results/ablation.jsonl --table

It scores the ensemble alone: its test accuracy, the F1 of its flags, its estimate of the noise rate, and its T.
It goes on from the records that are there.
"""

import argparse
import json
import statistics
import time
import tomllib
from contextlib import nullcontext
from importlib.resources import files
from pathlib import Path
from unittest import mock

import torch
from common import append_record, hardware, print_table

from nl_plugins.ensemble import rounds
from nl_plugins.ensemble.members import neighbours
from nl_plugins.maths import noise_rate, scaling, stacking
from nlcore import Data, Predictor, Samples, Transition
from nlcore.config import Request, choose, choose_plugin
from nlcore.engine import Hardware, Silent, f1_of, predict_out_of_fold
from nlcore.engine.predicting import task_of_features
from nlcore.runs import ErrorScores, assemble

MOST_SAMPLES = 8000
WHOLE = "Nothing"
MEMBERS = ("kernel-ridge", "lda", "logistic", "neighbours", "trees")


def without(member):
    return {"panel.members": [name for name in MEMBERS if name != member]}


def always(value):
    return lambda *arguments: value


NO_COLUMNS = (torch.zeros(0, dtype=torch.long), torch.zeros(0))
# Settings, or else what to patch.
SWITCHES = {
    WHOLE: {},
    "Discriminant analysis": without("lda"),
    "Logistic regression": without("logistic"),
    "Kernel ridge": without("kernel-ridge"),
    "Nearest neighbours": without("neighbours"),
    "Boosted trees": without("trees"),
    "Third round": {"panel.rounds": 2},
    "Second and third rounds": {"panel.rounds": 1},
    "Early stop of the rounds": {"panel.stops_early": False},
    "Sharpening of the rounds' targets": (rounds, "sharpened_to_margin", lambda stacking, *_: stacking),
    "Noise rate from confident predictions": (noise_rate, "confident_rate", always(0)),
    "Noise rate from a Gaussian mixture": (noise_rate, "mixture_rate", always(0)),
    "That rate's penalty for a poor fit": (noise_rate, "_MIXTURE_PENALTY", 0),
    "That rate's cap": (noise_rate, "_MOST_FOR_EVIDENT", 1e9),
    "Test against the class prior": (noise_rate, "beats_class_prior", always(True)),
    "Symmetric T": {"panel.may_be_symmetric": False},
    "Pearson's test of symmetry": (stacking, "rejects_symmetry", always(False)),
    "Codes for missing values": (scaling, "_codes", always(NO_COLUMNS)),
    "Squashing of outliers": (scaling, "_SQUASH", 1e4),
    "Whitening for the neighbours": (neighbours, "partly_whitened", torch.ones_like),
    "One scale for all columns": (scaling, "_error", always(0)),
}


def one_way(count, classes):
    """Separate clusters, in which a third of one class has the next one's label. A softer p can imitate that."""
    generator, clean = torch.Generator().manual_seed(0), torch.arange(count + 500) % classes
    inputs = 5 * torch.eye(8)[clean] + torch.randn(len(clean), 8, generator=generator)
    labels = clean.index_fill(0, torch.arange(0, count, 3 * classes), 1)
    train = Samples(inputs[:count], labels[:count], clean=clean[:count])
    return Data(train, range(classes), test=Samples(inputs[count:], clean[count:]))


def problems(folder):
    """By name: the flags that read each."""
    for bench in ("robustness", "robustness-real"):
        listed = tomllib.loads(files("nl_plugins.presets").joinpath(f"benches/{bench}.toml").read_text())
        for name in (name for name in listed["data"] if name not in listed["set_aside"]):
            yield name.removeprefix("problem:"), {"data": name, "data_dir": folder}
    for count, classes in ((300, 2), (900, 3)):
        yield f"one-way-{classes}", {"data": one_way(count, classes)}


def features_of(flags, seed):
    """As a default run reads them, cut down to `MOST_SAMPLES` so that every switch can be tried on each."""
    machine = Hardware()
    with machine.session():
        job = assemble(choose(Request.of(flags | {"seed": seed})), machine, Silent())
        data = job.splits.data
        rows = torch.randperm(len(data.train), generator=torch.Generator().manual_seed(seed))[:MOST_SAMPLES]
        groups = job.prepared.copies.numbers(torch.arange(len(data.train)))
    return data, rows.sort().values, groups


def scored(data, rows, groups, seed, settings):
    labels, clean, classes = data.train.labels[rows], data.train.clean[rows], len(data.classes)
    panel, wrong = choose_plugin(Request.of({"set": settings}), Predictor, "panel").plugin, labels != clean
    started = time.process_time()
    task = task_of_features(data.train.inputs[rows].flatten(1), labels, classes, groups[rows])
    predictions = predict_out_of_fold(panel, task, seed)
    seconds, found = time.process_time() - started, predictions.out_of_fold
    error_scores = ErrorScores.of_predictions(predictions, labels)
    guesses = found.model(data.test.inputs).argmax(1)
    t_error = (found.matrix - Transition.counted(clean, labels, classes).matrix).abs().sum(1).mean()
    return {
        "accuracy": round(float((guesses == data.test.labels).double().mean()), 4),
        "f1": round(f1_of(error_scores.flagged, wrong), 4) if wrong.any() else None,
        "rate_error": round(abs(float(error_scores.p_wrong.mean() - wrong.double().mean())), 4),
        "t_error": round(float(t_error), 4),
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
                is_setting = isinstance(switch := SWITCHES[name], dict)
                with nullcontext() if is_setting else mock.patch.object(*switch):
                    scores = scored(*inputs, seed, switch if is_setting else {})
                append_record(path, {"off": name, "problem": problem, "seed": seed, **scores})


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
            f"{statistics.fmean(changes(name, 't_error').values()):+.3f}",
            f"{seconds:.2f}",
        )

    header = ("Switched off", "Accuracy", "At worst", "F1", "Error of the noise rate", "T error", "Time")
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
