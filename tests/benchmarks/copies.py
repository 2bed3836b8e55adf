"""The audit's F1 when every sample is repeated with its label, and nl is told nothing of it.

python tests/benchmarks/copies.py DATA --records docs/results/copies.jsonl

A fifth of the labels are changed at random. Features get noise of 1% of their spread as a near copy, and of 30% in
groups of ten. A text gets a full stop, or a number. A picture is mirrored, or gets noise and another brightness.
"""

import argparse
import csv
import io
from pathlib import Path

import numpy as np
import pyarrow.parquet as parquet
from common import append_record, hardware, print_table
from PIL import Image
from sklearn.metrics import f1_score

import nlcore

SAMPLES = 400


def features(folder, generator):
    rows = parquet.read_table(next(iter(sorted((folder / "cifar10n-dinov2").glob("train*")))))[:SAMPLES]
    inputs = np.stack(rows["embedding"].to_numpy()).astype(np.float32)

    def moved(share):
        return inputs + share * inputs.std(0) * generator.normal(size=inputs.shape).astype(np.float32)

    return rows["label"].to_numpy(), [inputs], [inputs, moved(0.01)], [moved(0.3) for _ in range(10)]


def texts(folder, generator):
    with (folder / "clinc150/items.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    names = sorted({row["label"] for row in rows})[:10]
    rows = generator.permutation([row for row in rows if row["label"] in names])[:SAMPLES]

    def ending(end):
        return [row["text"] + end for row in rows]

    labels = np.array([names.index(row["label"]) for row in rows])
    return labels, [ending("")], [ending(""), ending(".")], [ending(f" ({number})") for number in range(10)]


def pictures(folder, generator):
    rows = parquet.read_table(next(iter(sorted((folder / "cifar10n").glob("train*")))))[:SAMPLES]
    inputs = np.stack(
        [Image.open(io.BytesIO(each["bytes"])).convert("RGB") for each in rows["image"].to_pylist()]
    )

    def changed():
        noisy = inputs * generator.uniform(0.9, 1.1) + 2 * generator.normal(size=inputs.shape)
        return noisy.clip(0, 255).astype(np.uint8)

    return rows["label"].to_numpy(), [inputs], [inputs, inputs[:, :, ::-1]], [changed() for _ in range(10)]


def f1_of(versions, clean, labels):
    inputs = np.concatenate(versions)
    found = nlcore.audit(
        inputs.tolist() if inputs.dtype.kind == "U" else inputs, np.tile(labels, len(versions))
    )
    return round(f1_score(np.tile(labels != clean, len(versions)), found.flagged), 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--records")
    arguments, table = parser.parse_args(), []
    for make in (features, texts, pictures):
        generator = np.random.default_rng(0)
        clean, *cases = make(arguments.data, generator)
        labels = np.where(
            generator.random(SAMPLES) < 0.2, (clean + generator.integers(1, 10, SAMPLES)) % 10, clean
        )
        scores = dict(
            zip(
                ("plain", "near copies", "groups of ten"),
                (f1_of(each, clean, labels) for each in cases),
                strict=True,
            )
        )
        append_record(arguments.records, {"inputs": make.__name__, **scores, "hardware": hardware()})
        table.append([make.__name__, *scores.values()])
    print_table(["Inputs", "Plain", "Near copies", "Groups of ten"], table)
