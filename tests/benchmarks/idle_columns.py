"""The default's accuracy on texts alone, and beside three columns that say nothing of the class.

python tests/benchmarks/idle_columns.py DATA --records docs/results/idle-columns.jsonl

The seed draws the columns (a number, a count and a category), and is that of both runs.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import append_record, hardware, print_table

import nlcore

SETS = {"yoruba": "yoruba/items.csv", "trec-rules": "trec-rules/items.csv", "news": "noisy-ag-news/news.csv"}


def with_idle_columns(table, seed):
    generator, size = np.random.default_rng(seed), len(table)
    return table.assign(
        score=generator.normal(size=size).round(3),
        views=generator.poisson(20, size),
        desk=generator.choice(["north", "south", "east", "west"], size),
    )


def accuracy(table, seed):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "items.csv"), index=False)
        return round(nlcore.run(data=file, clean_column="clean", seed=seed).test_accuracy, 4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--records")
    arguments, rows = parser.parse_args(), []
    for name, path in SETS.items():
        table, pairs = pd.read_csv(arguments.data / path), []
        for seed in arguments.seeds:
            alone, beside = accuracy(table, seed), accuracy(with_idle_columns(table, seed), seed)
            record = {"data": name, "seed": seed, "alone": alone, "beside": beside, "hardware": hardware()}
            append_record(arguments.records, record)
            pairs.append([100 * alone, 100 * beside, 100 * (beside - alone)])
        means, spreads = np.mean(pairs, 0), np.std(pairs, 0, ddof=1)
        rows.append([name, *(f"{mean:.1f} ± {sd:.1f}" for mean, sd in zip(means, spreads, strict=True))])
    print_table(["Data", "Text alone", "Beside idle columns", "Change"], rows)
