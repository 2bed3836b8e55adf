"""Text, several annotators and unlabelled samples, beside their peers. It needs `pip install ".[peers]"`.

python tests/benchmarks/data_kinds.py text noisy-ag-news/
python tests/benchmarks/data_kinds.py crowd cifar10n-dinov2/
python tests/benchmarks/data_kinds.py simulated cifar10n-dinov2/
python tests/benchmarks/data_kinds.py unlabelled cifar10n-dinov2/
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import append_record, hardware
from scipy.stats import spearmanr

import nlcore
from nl_plugins.data.parquet import Parquet
from nl_plugins.noise.annotators import Annotators

THREE = "random_label1,random_label2,random_label3"
PEER = """
import sys, pandas
from cleanlab.classification import CleanLearning
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
rows = pandas.read_csv(sys.argv[2])
x = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(rows.text.tolist())
y, train = rows.label.astype("category").cat.codes.to_numpy(), (rows.split == "train").to_numpy()
model = CleanLearning(LogisticRegression(), find_label_issues_kwargs={"n_jobs": 1})
model.fit(x[train], y[train]).predict(x[~train]) if sys.argv[1] == "run" else model.find_label_issues(x, y)
"""


def timed(*arguments):
    """A whole process, with its imports and without cached features."""
    with tempfile.TemporaryDirectory() as cache:
        models = os.environ.get("HF_HOME", Path.home() / ".cache/huggingface")
        environment, started = (
            {**os.environ, "XDG_CACHE_HOME": cache, "HF_HOME": str(models)},
            time.perf_counter(),
        )
        subprocess.run(
            [sys.executable, *map(str, arguments)], env=environment, check=True, capture_output=True
        )
        return round(time.perf_counter() - started, 1)


def text(folder, seed):
    record = {}
    for job, path in (("run", ["--data"]), ("audit", [])):
        for name, data in (
            ("csv", [folder / "news.csv", "--clean-column", "clean"]),
            ("npz", [folder / "minilm.npz"]),
        ):
            with tempfile.TemporaryDirectory() as out:
                seconds = timed("-m", "nl_cli", job, *path, *data, "--seed", seed, "--out", out)
                result = json.loads(Path(out, "result.json").read_text())
            record[f"{job} {name}"] = {
                "seconds": seconds,
                **{key: result.get(key) for key in ("test_accuracy", "flag_f1")},
            }
        record[f"{job} peer"] = {"seconds": timed("-c", PEER, job, folder / "news.csv")}
    return record


def crowd(folder, seed):
    from cleanlab.multiannotator import get_label_quality_multiannotator, get_majority_vote_label
    from crowdkit.aggregation import DawidSkene
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale

    data = Parquet(path=folder, label_column=THREE, clean_column="label").load()
    answers = pd.DataFrame(
        {"task": data.answers.rows, "worker": data.answers.annotators, "label": data.answers.labels}
    )
    wide, inputs = answers.pivot(index="task", columns="worker", values="label"), data.train.inputs.numpy()
    found = {"nl": nlcore.audit(inputs, wide, seed=seed).suggested_labels}
    found |= {
        "majority": get_majority_vote_label(wide),
        "Dawid-Skene": DawidSkene().fit_predict(answers).sort_index(),
    }
    for name, features in (("raw", inputs), ("standardised", scale(inputs))):
        q = cross_val_predict(
            LogisticRegression(max_iter=300), features, found["majority"], method="predict_proba"
        )
        quality = get_label_quality_multiannotator(
            wide, q, return_detailed_quality=False, return_annotator_stats=False, verbose=False
        )
        found[f"CROWDLAB, {name}"] = quality["label_quality"]["consensus_label"]
    return {
        name: float(np.mean(np.asarray(labels) == data.train.clean.numpy())) for name, labels in found.items()
    }


def simulated(folder, seed):
    train, noise = Parquet(path=folder).load().train, Annotators()
    data = nlcore.Data(nlcore.Samples(train.inputs[:3000], train.labels[:3000]), range(10))
    torch.manual_seed(seed)
    answers = noise.corrupt(data).answers
    found = nlcore.audit(nlcore.Data.from_answers(data.train, answers, data.classes), seed=seed)
    right = {
        name: np.mean(labels.astype(int) == data.train.labels.numpy())
        for name, labels in (("majority", found.labels), ("nl", found.suggested_labels))
    }
    return {"spearman": spearmanr(found.annotators["accuracy"], 1 - noise.error_rates(10))[0], **right}


def unlabelled(folder, seed):
    data = Parquet(path=folder, label_column="worse_label", clean_column="label").load()
    rows = torch.randperm(len(data.train), generator=torch.Generator().manual_seed(seed))
    few = nlcore.Samples(data.train.inputs[rows[:500]], data.train.labels[rows[:500]])
    sets = {
        "500 alone": nlcore.Data(few, data.classes, test=data.test),
        "with the rest": nlcore.Data(data.train, data.classes, test=data.test, unlabelled_rows=rows[500:]),
    }
    return {name: nlcore.run(data=each, seed=seed).test_accuracy for name, each in sets.items()}


def main():
    jobs = {job.__name__: job for job in (text, crowd, simulated, unlabelled)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--records", help="a JSON Lines file to append to")
    flags = parser.parse_args()
    for seed in range(flags.seeds):
        record = {
            "job": flags.job,
            "seed": seed,
            **jobs[flags.job](flags.folder, seed),
            "hardware": hardware(),
        }
        append_record(flags.records, record)
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
