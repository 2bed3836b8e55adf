"""How often the random check's intervals hold the truth, and how wide they are beside Wilson's.

python tests/benchmarks/random_check.py DATA --records docs/results/random-check.jsonl

A quarter of each set's noisy training rows serves as the test split. The clean labels play the reviewer of 100
samples a split, in 1,000 draws from one audit's predictions.
"""

import argparse
from pathlib import Path

import attrs
import torch
from common import append_record, hardware, print_table

from nlcore import Data
from nlcore.api import select
from nlcore.config import Request, choose
from nlcore.engine import Hardware, Silent
from nlcore.runs import accuracy_interval, assemble, noise_rate_interval
from nlcore.runs.intervals import share_interval
from nlcore.runs.random_check import checked_order

DRAWS, REVIEWS = 1000, 100
SETS = {
    "news": {"data": "noisy-ag-news/news.csv", "clean_column": "clean"},
    "yoruba": {"data": "yoruba/items.csv", "clean_column": "clean"},
    "trec-rules": {"data": "trec-rules/items.csv", "clean_column": "clean"},
    "labelme": {"data": "labelme", "clean_column": "clean"},
    "music": {"data": "music/items.csv", "clean_column": "clean"},
}


def job_of(**flags):
    with (machine := Hardware()).session():
        return assemble(choose(Request.of(flags)), machine, Silent())


def reviewed(samples, seed, names):
    """With the first labels of the random order put right; and the labels that those had."""
    rows = torch.tensor(checked_order(names, seed)[:REVIEWS])
    former = dict(zip(rows.tolist(), samples.labels[rows].tolist(), strict=True))
    return attrs.evolve(samples, labels=samples.labels.index_put((rows,), samples.clean[rows])), former, rows


def measured(flags):
    whole = job_of(**flags).splits.data
    order = torch.randperm(len(whole.train), generator=torch.Generator().manual_seed(0))
    test, train = (select(whole.train, rows) for rows in order.tensor_split([len(order) // 4]))
    predictions = job_of(
        data=Data(train, whole.classes), set={"validation.fraction": 0}
    ).predictor.predictions()
    logits = predictions.network(test.inputs).logits
    outcomes = {"noise rate": train.labels != train.clean, "accuracy": logits.argmax(1) == test.clean}
    found = {name: [] for name in outcomes}
    for seed in range(DRAWS):
        (trained, reviews, rows), (tested, former, test_rows) = (
            reviewed(each, seed, each.ids) for each in (train, test)
        )
        data = Data(trained, whole.classes, test=tested, reviews=reviews, former_test_labels=former)
        own = noise_rate_interval(data, predictions, seed), accuracy_interval(data, logits, seed)
        for (name, truth), checked, (low, high) in zip(outcomes.items(), (rows, test_rows), own, strict=True):
            plain = share_interval(truth[checked], checked, torch.zeros(10**7, 0))
            found[name].append((low <= truth.double().mean() <= high, high - low, plain[1] - plain[0]))
    means = {name: torch.tensor(each).mean(0).tolist() for name, each in found.items()}
    return {
        name: {
            "truth": round(float(outcomes[name].double().mean()), 4),
            "coverage": round(held, 3),
            "width": round(width / plain, 3),
        }
        for name, (held, width, plain) in means.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--records")
    arguments, rows = parser.parse_args(), []
    for name, flags in SETS.items():
        record = measured(flags | {"data": arguments.data / flags["data"]})
        append_record(arguments.records, {"data": name, **record, "hardware": hardware()})
        rows.append([name, *(str(figure) for each in record.values() for figure in each.values())])
    print_table(["Data", "Noise rate", "Coverage", "Width", "Accuracy", "Coverage", "Width"], rows)
