"""The pieces for a user's own loop, each beside what it stands in for.

python tests/benchmarks/own_loop.py DATA accuracy monitor overhead daily rare --records docs/results/own-loop.jsonl
"""

import argparse
import json
import statistics
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import append_record, hardware
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score, recall_score
from torch import nn
from torch.nn.functional import cross_entropy

import nlcore
from nl_plugins.backbones.small_cnn import SmallCnn
from nlcore.config import Request, choose
from nlcore.engine import Hardware, Silent, f1_of, keep_freed_memory
from nlcore.engine.selection import Selection
from nlcore.runs import assemble

SEEDS = range(3)


@cache
def job_on(**flags):
    return assemble(choose(Request.of(flags)), Hardware(), Silent())


def cifar_flags(folder):
    return {"data": folder / "cifar10n-dinov2", "label_column": "worse_label", "clean_column": "label"}


def in_a_plain_loop(job, name, seed):
    """With the engine's network, split, optimiser, schedule and rule for the epoch to keep."""
    data, train, rows = job.splits.data, job.settings.train, job.splits.train_rows
    inputs, labels, held_out = data.train.inputs[rows], data.train.labels[rows], job.splits.validation_rows
    epochs, steps = sum(stage.epochs for stage in job.stages), -(-len(rows) // train.batch_size)
    torch.manual_seed(seed)
    network, facts = job.context.new_network(), {"labels": labels, "epochs": epochs}
    criterion = {
        "rent": lambda: nlcore.loss("rent", nlcore.estimate_transition(inputs, labels, seed=seed)),
        "elr": lambda: nlcore.loss("elr", **facts),
        "meidtm": lambda: nlcore.loss("rent", estimator="meidtm", num_features=inputs.shape[1], **facts),
    }[name]()
    groups = [{"params": network.parameters()}, *criterion.param_groups()]
    optimiser = torch.optim.AdamW(groups, train.lr, weight_decay=train.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: train.lr_at(min(1, (step + 0.5) / (steps * epochs))) / train.lr
    )
    selection, accuracies = Selection(), []
    for _ in range(epochs):
        network.train()
        for ids in torch.randperm(len(labels)).tensor_split(steps):
            optimiser.zero_grad()
            criterion(network(inputs[ids]).logits, labels[ids], ids, inputs[ids]).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            held_out_guesses, test_guesses = (
                network.eval()(each).logits.argmax(1)
                for each in (data.train.inputs[held_out], data.test.inputs)
            )
        accuracies.append(float((test_guesses == data.test.labels).float().mean()))
        selection.consider(len(accuracies), held_out_guesses == data.train.labels[held_out], {})
    return accuracies[selection.epoch - 1]


def accuracy(folder):
    """`rent` gets one T from the panel in both, which in the engine also sees the validation labels."""
    methods = {
        "rent": {"estimator": "panel", "utilizer": "rent"},
        "elr": {"utilizer": "elr"},
        "meidtm": {"estimator": "meidtm", "utilizer": "rent"},
    }
    figures = {}
    for name, method in methods.items():
        flags = [cifar_flags(folder) | method | {"seed": seed} for seed in SEEDS]
        figures[name] = {
            "engine": [nlcore.run(**each).test_accuracy for each in flags],
            "loop": [round(in_a_plain_loop(job_on(**each), name, each["seed"]), 4) for each in flags],
        }
        job_on.cache_clear()
    return figures


def monitor(folder):
    """A loop on cross-entropy that runs until it has memorised the labels."""
    train = job_on(**cifar_flags(folder), utilizer="ce").splits.data.train
    inputs, labels = (train.inputs - train.inputs.mean(0)) / train.inputs.std(0), train.labels
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(inputs.shape[1], 512), nn.ReLU(), nn.Linear(512, 10))
    optimiser, watcher = torch.optim.AdamW(network.parameters(), fused=True), nlcore.LabelMonitor(labels)
    figures = {
        "audit": f1_of(torch.from_numpy(nlcore.audit(train.inputs, labels).flagged), labels != train.clean)
    }
    for epoch in range(1, 31):
        for ids in torch.randperm(len(labels)).split(256):
            optimiser.zero_grad()
            cross_entropy(logits := network(inputs[ids]), labels[ids]).backward()
            optimiser.step()
            watcher.update(ids, logits)
        if epoch in (3, 10, 30):
            figures[f"after {epoch} epochs"] = {
                "f1": f1_of(torch.from_numpy(watcher.audit().flagged), labels != train.clean),
                "labels_repeated": float((network(inputs).argmax(1) == labels).float().mean()),
            }
    return figures


def overhead(folder):
    """Steps of `small-cnn` at batch 128 with and without them, in turns. The median ratio."""
    inputs, labels = torch.rand(128, 3, 32, 32), torch.arange(50_000) % 10
    network, ids = nlcore.Network(SmallCnn().build((3, 32, 32)), (3, 32, 32), 10), torch.arange(128)
    optimiser, watcher = torch.optim.AdamW(network.parameters()), nlcore.LabelMonitor(labels)

    def seconds(criterion):
        started, output = time.perf_counter(), network(inputs)
        if criterion:
            watcher.update(ids, output.logits)
        value = (
            criterion(output.logits, labels[ids], ids)
            if criterion
            else cross_entropy(output.logits, labels[ids])
        )
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        return time.perf_counter() - started

    matrix = 0.7 * torch.eye(10) + 0.03
    criteria = {
        "rent": nlcore.loss("rent", matrix),
        "elr": nlcore.loss("elr", labels=labels),
        "volminnet": nlcore.loss("volminnet", matrix),
    }
    return {
        name: round(statistics.median(seconds(each) / seconds(None) for _ in range(30)), 3)
        for name, each in criteria.items()
    }


def daily(folder):
    """30 of clinc150's intents. Each of 100 batches has 30 test rows, of which three get any other label."""
    data = job_on(data="problem:clinc-symmetric", data_dir=folder).splits.data
    figures, generator = {}, np.random.default_rng(0)
    trained, tested = data.train.clean < 30, data.test.labels < 30
    inputs, right = data.test.inputs[tested].numpy(), data.test.labels[tested].numpy()
    for rate in (0, 0.2):
        clean = data.train.clean[trained].numpy()
        labels = (clean + (generator.random(len(clean)) < rate) * generator.integers(1, 30, len(clean))) % 30
        run, counts = (
            nlcore.run(data=nlcore.Data(nlcore.Samples(data.train.inputs[trained], labels), range(30))),
            [],
        )
        for _ in range(100):
            rows = generator.choice(len(right), 30, replace=False)
            given = (right[rows] + (np.arange(30) < 3) * generator.integers(1, 30, 30)) % 30
            flagged = nlcore.audit(inputs[rows], given, model=run, set={"audit.skip": "all"}).flagged
            counts.append((flagged[:3].sum(), flagged[3:].sum()))
        found, false = np.mean(counts, 0).tolist()
        figures[f"trained with {rate:.0%} wrong"] = {"found": found, "false_flags": false}
    return figures


def rare(folder):
    """A made-up table with 2% positives: recall and balanced accuracy, as means of the seeds."""
    figures = {"nl": [], "nl, balanced": [], "boosting, balanced": []}
    for seed in SEEDS:
        inputs, labels = make_classification(
            25_000, 20, n_informative=6, weights=[0.98], flip_y=0, random_state=seed
        )
        models = (
            nlcore.NoisyLabelClassifier(),
            nlcore.NoisyLabelClassifier(class_weight="balanced"),
            HistGradientBoostingClassifier(class_weight="balanced", random_state=0),
        )
        for name, model in zip(figures, models, strict=True):
            guesses = model.fit(inputs[:5000], labels[:5000]).predict(inputs[5000:])
            figures[name].append(
                [score(labels[5000:], guesses) for score in (recall_score, balanced_accuracy_score)]
            )
    return {name: np.mean(each, 0).round(3).tolist() for name, each in figures.items()}


CASES = {case.__name__: case for case in (accuracy, monitor, overhead, daily, rare)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--records")
    flags = parser.parse_args()
    keep_freed_memory()
    for case in flags.cases:
        record = {"case": case, **CASES[case](flags.data), "hardware": hardware()}
        print(json.dumps(record), flush=True)
        append_record(flags.records, record)
