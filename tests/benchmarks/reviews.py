"""What 200 reviews gain. The clean labels play the reviewer, and score the rest.

python tests/benchmarks/reviews.py noisy-ag-news/minilm.npz
python tests/benchmarks/reviews.py cifar10n-dinov2/ --label-column aggre_label --clean-column label --seeds 2
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from cleanlab.rank import get_label_quality_scores
from common import append_record, hardware
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict

import nlcore
from nlcore.config import Request, choose
from nlcore.engine import Hardware, load_data

REVIEWS = 200


def reviewed(data, rows, folder):
    """The accuracy of a default run after these reviews, and each sample's chance of a wrong label."""
    lines = (f"{row},{data.classes[data.train.clean[row]]}\n" for row in rows)
    (path := Path(folder, "reviews.csv")).write_text("id,label\n" + "".join(lines))
    result = nlcore.run(data=data, labels=path if len(rows) else None)
    return result.test_accuracy, result.issues["p_wrong"][result.issues["id"].astype(int).argsort()]


def by_cleanlab(inputs, labels, clean):
    """The rows that it has had reviewed after two rounds."""
    labels, rows = labels.copy(), np.zeros(0, int)
    for _ in range(2):
        q = cross_val_predict(LogisticRegression(), inputs, labels, method="predict_proba")
        order = get_label_quality_scores(labels, q).argsort()
        rows = np.append(rows, order[~np.isin(order, rows)][: REVIEWS // 2])
        labels[rows] = clean[rows]
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "--label-column", "--clean-column", "--records"):
        parser.add_argument(name)
    parser.add_argument("--seeds", type=int, default=5)
    flags = vars(parser.parse_args())
    records, seeds = flags.pop("records"), flags.pop("seeds")
    data = load_data(choose(Request.of(flags)), Hardware())
    labels, clean = data.train.labels.numpy(), data.train.clean.numpy()
    with tempfile.TemporaryDirectory() as folder:
        accuracy, first = reviewed(data, [], folder)

        def report(pick, rows, **more):
            (after, p_wrong), rest = reviewed(data, rows, folder), np.setdiff1d(np.arange(len(labels)), rows)
            f1 = [round(f1_score((labels != clean)[rest], p[rest] > 0.5), 3) for p in (first, p_wrong)]
            record = {
                "data": Path(flags["data"]).name,
                "labels": flags["label_column"],
                "pick": pick,
                "f1": f1,
            }
            record |= {"accuracy": [accuracy, after], "corrected": int((labels != clean)[rows].sum()), **more}
            append_record(records, record | {"hardware": hardware()})
            print(json.dumps(record), flush=True)

        for seed in range(seeds):
            report(f"random {seed}", np.random.default_rng(seed).permutation(len(labels))[:REVIEWS])
        rows = np.argsort(-first, kind="stable")[: REVIEWS // 2]
        rows = np.append(rows, np.argsort(-reviewed(data, rows, folder)[1], kind="stable")[: REVIEWS // 2])
        peer = int((labels != clean)[by_cleanlab(data.train.inputs.numpy(), labels, clean)].sum())
        report("two rounds", rows, corrected_by_cleanlab=peer)


if __name__ == "__main__":
    main()
