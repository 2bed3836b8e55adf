"""`recount` on awkward data, against plain cross-entropy and against itself with one ingredient left out.

    python tests/benchmarks/recount.py --embeddings cifar10n-dinov2/ --cases 500-samples --variants recount ce

The figure is balanced accuracy on clean test labels, as a mean over the seeds.
"""

import argparse
import statistics
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch
from common import append_record, hardware, print_table

import nlcore
from nl_plugins.data.mnist import FashionMnist
from nl_plugins.data.parquet import Parquet
from nl_plugins.strategies import recount

CAT, DOG = 3, 5


def embeddings(flags, column="label"):
    clean = None if column == "label" else "label"
    return Parquet(path=Path(flags.embeddings), label_column=column, clean_column=clean).load()


def photographs(flags):
    return Parquet(path=Path(flags.images), label_column="worse_label", clean_column="label").load()


def fashion(flags):
    return FashionMnist(data_dir=Path(flags.fashion_mnist)).load()


def thinned(data, shares):
    """The first rows of each clean class, up to its share. A class with no share is gone from the test too."""
    kept = [index for index, share in enumerate(shares) if share]
    numbers = torch.zeros(len(shares), dtype=torch.long).index_put_(
        (torch.tensor(kept),), torch.arange(len(kept))
    )

    def part(samples, shares):
        clean = samples.labels if samples.clean is None else samples.clean
        members = [(clean == index).nonzero().flatten() for index in kept]
        rows = torch.cat(
            [rows[: round(shares[k] * len(rows))] for k, rows in zip(kept, members, strict=True)]
        )
        rows = rows.sort().values
        truth = None if samples.clean is None else numbers[clean[rows]]
        return nlcore.Samples(samples.read(rows), numbers[samples.labels[rows]], clean=truth)

    names = [data.classes[index] for index in kept]
    return nlcore.Data(part(data.train, shares), names, test=part(data.test, [1] * len(shares)))


def as_features(data):
    def flat(samples):
        return nlcore.Samples(samples.inputs[:, ::2, ::2].flatten(1) / 255, samples.labels)

    return nlcore.Data(flat(data.train), data.classes, test=flat(data.test))


def pets(dogs):
    return [{CAT: 1, DOG: dogs}.get(index, 0) for index in range(10)]


LONG_TAIL = [10 ** (-index / 9) for index in range(10)]
STEEP_TAIL = [share**2 for share in LONG_TAIL]
CASES = {  # the data, and the noise to add
    "clean": lambda flags: (embeddings(flags), None),
    "aggre_label": lambda flags: (embeddings(flags, "aggre_label"), None),
    "worse_label": lambda flags: (embeddings(flags, "worse_label"), None),
    "instance": lambda flags: (embeddings(flags), "instance:0.5"),
    "long-tail": lambda flags: (thinned(embeddings(flags, "worse_label"), LONG_TAIL), None),
    "rare-classes": lambda flags: (thinned(embeddings(flags, "aggre_label"), STEEP_TAIL), None),
    "rare-clean-classes": lambda flags: (thinned(embeddings(flags), STEEP_TAIL), None),
    "2-classes": lambda flags: (thinned(embeddings(flags), pets(1)), "instance:0.3"),
    "2-unequal-classes": lambda flags: (thinned(embeddings(flags), pets(0.1)), "symmetric:0.2"),
    "500-samples": lambda flags: (thinned(embeddings(flags, "worse_label"), [0.01] * 10), None),
    "1500-samples": lambda flags: (thinned(embeddings(flags, "worse_label"), [0.03] * 10), None),
    "pixels": lambda flags: (as_features(thinned(fashion(flags), [1 / 3] * 10)), "instance:0.3"),
    "images": lambda flags: (thinned(fashion(flags), [1 / 12] * 10), "instance:0.5"),
    "photographs": lambda flags: (photographs(flags), None),
}


def one_rate(logits, labels):
    """T with the counted share of mistakes, spread evenly."""
    classes, right = logits.shape[1], (logits.argmax(1) == labels).float().mean().clamp(max=0.999)
    return torch.full((classes, classes), float(1 - right) / (classes - 1)).fill_diagonal_(float(right))


VARIANTS = {  # arguments of `nlcore.run`, and a patch
    "recount": ({}, nullcontext()),
    "ce": ({"utilizer": "ce"}, nullcontext()),
    "no-T": ({}, patch.object(recount, "counted", one_rate)),
    "no-first-step": ({}, patch.object(recount, "first_logits", lambda logits: logits)),
    "no-repeats": ({}, patch.object(recount.Recount, "choose_samples", lambda self, ids: ids)),
    "no-sharpening": ({"set": {"recount.sharpening": 0}}, patch.object(recount, "_BOLD_MARGIN", 0)),
    "no-caution": ({"set": {"recount.caution": 0}}, nullcontext()),
    "no-dropout": ({"set": {"recount.dropout": 0}}, nullcontext()),
    "no-surer": (
        {},
        patch.object(recount, "above_mean_margin", lambda logits: torch.ones(len(logits), dtype=torch.bool)),
    ),
    "no-rival": ({}, patch.object(recount.Recount, "setup", lambda self: None)),
    "no-average": ({}, patch.object(recount.Recount, "setup", lambda self: None)),
}


def measure(data, noise, variant, seed, epochs):
    arguments, change = VARIANTS[variant]
    arguments = arguments if variant == "ce" else arguments | {"strategy": "recount"}
    with change:
        result = nlcore.run(data=data, noise=noise, seed=seed, epochs=epochs, **arguments)
    counts = result.record["per_class"]
    recalls = [right / count for right, count in zip(counts["right"], counts["test"], strict=True)]
    return {"balanced_accuracy": round(statistics.mean(recalls), 5), "seconds": result.seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--embeddings", help="the folder of CIFAR-10N's embeddings")
    parser.add_argument("--images", help="the folder of CIFAR-10N's images")
    parser.add_argument("--epochs", type=int, help="in place of each case's default")
    parser.add_argument("--fashion-mnist", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--cases", nargs="+", choices=CASES, required=True)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["recount", "ce"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--records", help="a JSON Lines file to append to")
    flags = parser.parse_args()
    rows = []
    for case in flags.cases:
        data, noise = CASES[case](flags)
        rows.append([case])
        for variant in flags.variants:
            scores = []
            for seed in flags.seeds:
                record = measure(data, noise, variant, seed, flags.epochs)
                run = {"case": case, "variant": variant, "seed": seed, "epochs": flags.epochs}
                append_record(flags.records, run | {"hardware": hardware()} | record)
                scores.append(record["balanced_accuracy"])
            rows[-1].append(f"{100 * statistics.mean(scores):.2f}")
    print_table(["Case", *flags.variants], rows)


if __name__ == "__main__":
    main()
