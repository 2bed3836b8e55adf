"""Audits CIFAR-10N's embeddings with nl and with cleanlab, in turns, and scores both against the clean labels.

    python tests/benchmarks/audit.py cifar10n-dinov2/
    python tests/benchmarks/audit.py cifar10n-dinov2/ --scale

cleanlab gets five-fold logistic regression on the raw and on the standardised features, and each figure is that
of its best variant. Its time is for the quicker of the two, with its default variant.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from common import append_record, hardware, print_table
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import nlcore
from nl_plugins.data.parquet import Parquet

COLUMNS = ["aggre_label", "random_label1", "random_label2", "random_label3", "worse_label"]
FILTERS = ["prune_by_class", "both", "confident_learning", "low_normalized_margin", "low_self_confidence"]
SCORES = ["self_confidence", "normalized_margin", "confidence_weighted_entropy"]


def read(path, column):
    train = Parquet(path=Path(path), label_column=column, clean_column="label").load().train
    return train.inputs.numpy(), train.labels.numpy(), (train.labels != train.clean).numpy()


def calibration_error(p_wrong, wrong, bins=15):
    gaps = np.bincount(np.minimum(p_wrong * bins, bins - 1).astype(int), p_wrong - wrong)
    return np.abs(gaps).sum() / len(wrong)


def with_cleanlab(features, labels, wrong):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    f1s, aurocs, seconds = {}, {}, []
    for name, inputs in (("raw", features), ("standardised", scale(features))):
        started = time.perf_counter()
        q = cross_val_predict(LogisticRegression(), inputs, labels, cv=5, method="predict_proba")
        flags = {"prune_by_noise_rate": find_label_issues(labels, q, n_jobs=1)}
        seconds.append(time.perf_counter() - started)
        flags |= {rule: find_label_issues(labels, q, filter_by=rule, n_jobs=1) for rule in FILTERS}
        flags["argmax != label"] = q.argmax(1) != labels
        f1s |= {f"{name}, {rule}": f1_score(wrong, flagged) for rule, flagged in flags.items()}
        for method in SCORES:
            aurocs[f"{name}, {method}"] = roc_auc_score(
                wrong, -get_label_quality_scores(labels, q, method=method)
            )
    best = {"f1_by": max(f1s, key=f1s.get), "auroc_by": max(aurocs, key=aurocs.get)}
    return {"f1": max(f1s.values()), "auroc": max(aurocs.values()), "seconds": min(seconds), **best}


def with_nl(features, labels, wrong, seed):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        audit = nlcore.audit(features, labels, seed=seed, out=folder)
        seconds = time.perf_counter() - started
    quality = {"f1": f1_score(wrong, audit.flagged), "auroc": roc_auc_score(wrong, audit.p_wrong)}
    return quality | {"calibration_error": calibration_error(audit.p_wrong, wrong), "seconds": seconds}


def compare(flags):
    rows = []
    for column in COLUMNS:
        data = read(flags.path, column)
        ours, theirs = with_nl(*data, flags.seed), with_cleanlab(*data)
        record = {
            "labels": column,
            "seed": flags.seed,
            "nl": ours,
            "cleanlab": theirs,
            "hardware": hardware(),
        }
        append_record(flags.records, record)
        pairs = [
            f"{ours[key]:.{digits}f} / {theirs[key]:.{digits}f}"
            for key, digits in (("f1", 3), ("auroc", 4), ("seconds", 1))
        ]
        rows.append([f"`{column}`", *pairs, f"{ours['calibration_error']:.3f}"])
    print_table(["Labels", "F1, nl / cleanlab", "AUROC", "Seconds", "nl's calibration error"], rows)


def timed_copies(path, copies):
    """Copies get a little jitter, or they would be duplicates and share a fold."""
    features, labels, wrong = (np.concatenate([array] * copies) for array in read(path, "worse_label"))
    generator = np.random.default_rng(0)
    for block in np.split(features, copies):
        block += 0.1 * generator.standard_normal(block.shape, np.float32)
    nlcore.audit(features[:100], labels[:100])  # so that neither size pays for the imports
    return with_nl(features, labels, wrong, 0)["seconds"], resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss * 1024 / 1e9


def grow(path):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        before, large, after = pool.starmap(timed_copies, [(path, 1), (path, 10), (path, 1)], chunksize=1)
    small = [statistics.fmean(pair) for pair in zip(before, after, strict=True)]
    rows = [
        [count, f"{seconds:.1f}", f"{peak:.2f}"]
        for count, (seconds, peak) in (("50,000", small), ("500,000", large))
    ]
    print_table(["Embeddings", "Seconds", "Peak GB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", help="Parquet shards with an embedding, label, and the five human label sets")
    parser.add_argument("--scale", action="store_true", help="time nl on ten times the samples")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--records", help="a JSON Lines file to append to")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    grow(flags.path) if flags.scale else compare(flags)


if __name__ == "__main__":
    main()
