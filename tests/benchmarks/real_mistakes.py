"""The default beside tuned logistic regression on real mistakes, without reviews and with 100 random ones.

python tests/benchmarks/real_mistakes.py DATA --records docs/results/real-mistakes.jsonl

Both read the features that a default run makes. The regression's penalty has the least cross-validated log loss on the
noisy labels. The clean labels play the reviewer. A gain's standard error is paired, by the bootstrap for the ranking.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import append_record, hardware
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict

import nlcore
from nlcore.config import Request, choose
from nlcore.engine import Hardware, Silent
from nlcore.runs import assemble

REVIEWS, DRAWS = 100, 5
SETS = {
    "news": "noisy-ag-news/news.csv",
    "yoruba": "yoruba/items.csv",
    "trec-rules": "trec-rules/items.csv",
    "labelme": "labelme",
    "music": "music/items.csv",
}


def encoded(path):
    """As features, under row numbers; and whether they share one scale."""
    with (machine := Hardware()).session():
        job = assemble(choose(Request.of({"data": path, "clean_column": "clean"})), machine, Silent())
    train, test = job.splits.data.train, job.splits.data.test
    train, test = (
        nlcore.Samples(train.inputs, train.labels, clean=train.clean),
        nlcore.Samples(test.inputs, test.labels),
    )
    return nlcore.Data(train, job.splits.data.classes, test=test), job.config.run.freeze


def losses(p, labels):
    return -np.log(p[np.arange(len(labels)), labels].clip(1e-15))


def tuned_regression(inputs, labels):
    """Fitted; and its out-of-fold probabilities."""
    present, fits = np.unique(labels, return_inverse=True)[1], []
    with warnings.catch_warnings(action="ignore"):
        for strength in (0.001, 0.003, 0.01, 0.03, 0.1):
            model, folds = LogisticRegression(C=strength), KFold(shuffle=True, random_state=0)
            fits.append((model, cross_val_predict(model, inputs, labels, cv=folds, method="predict_proba")))
        model, q = min(fits, key=lambda fit: losses(fit[1], present).mean())
        return model.fit(inputs, labels), q


def compared(own, other):
    return [
        round(float(each), 4) for each in (own.mean(), other.mean(), (own - other).std() / len(own) ** 0.5)
    ]


def measured(path):
    data, one_scale = encoded(path)
    inputs, labels, clean, right = (
        each.numpy() for each in (data.train.inputs, data.train.labels, data.train.clean, data.test.labels)
    )
    centre, spread = inputs.mean(0), inputs.std(0).mean() if one_scale else inputs.std(0)
    inputs, tested = (inputs - centre) / spread, (data.test.inputs.numpy() - centre) / spread
    result, (model, q) = nlcore.run(data=data), tuned_regression(inputs, labels)
    own, other = nlcore.predict(result, data.test.inputs).probabilities, model.predict_proba(tested)
    scores = result.issues["p_wrong"][result.issues["id"].astype(int).argsort()], losses(q, labels)
    generator, wrong = np.random.default_rng(0), labels != clean
    resamples = [np.arange(len(labels)), *generator.integers(len(labels), size=(200, len(labels)))]
    precisions = np.array(
        [[average_precision_score(wrong[rows], each[rows]) for each in scores] for rows in resamples]
    )
    taught, alone = [], []
    for _ in range(DRAWS):
        rows = generator.permutation(len(labels))[:REVIEWS]
        with tempfile.TemporaryDirectory() as folder:
            lines = (f"{row},{data.classes[clean[row]]}\n" for row in rows)
            (file := Path(folder, "reviews.csv")).write_text("id,label\n" + "".join(lines))
            taught.append(nlcore.run(data=data, labels=file))
        alone.append(tuned_regression(inputs[rows], clean[rows])[0].score(tested, right))
    return {
        "accuracy": compared(*((p.argmax(1) == right).astype(float) for p in (own, other))),
        "average_precision": [
            *precisions[0].round(4).tolist(),
            round(float(np.diff(precisions[1:]).std()), 4),
        ],
        "log_loss": compared(losses(own, right), losses(other, right)),
        "calibration_error": round(result.record["calibration_error"], 4),
        "reviewed": [round(each.test_accuracy, 4) for each in taught],
        "reviewed_calibration_error": [round(each.record["calibration_error"], 4) for each in taught],
        "reviews_alone": np.round(alone, 4).tolist(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--records")
    arguments = parser.parse_args()
    print("Each comparison is nl, the regression, and the standard error of their gap.")
    for name, path in SETS.items():
        record = {"data": name, **measured(arguments.data / path), "hardware": hardware()}
        append_record(arguments.records, record)
        print(record, flush=True)
