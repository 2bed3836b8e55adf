"""cleanlab on five folds of a linear model, for x.npy and y.npy in this folder. It prints its flags' F1."""

import sys

import numpy as np


def logistic(features, labels):
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression())
    return find_label_issues(
        labels, cross_val_predict(model, features, labels, method="predict_proba"), n_jobs=1
    )


def batched(features, labels, epochs=2):
    """scikit-learn would hold N x K numbers, so Adam fits the models, and cleanlab reads their answers from disk."""
    import torch
    from cleanlab.experimental.label_issues_batched import find_label_issues_batched

    torch.manual_seed(0)
    x, y, classes = torch.from_numpy(features), torch.from_numpy(labels), int(labels.max()) + 1
    std, mean = torch.std_mean(x[:10_000], 0)
    fold_of = torch.randperm(len(y)) % 5
    p = np.lib.format.open_memmap("p.npy", "w+", np.float32, (len(y), classes))
    for fold in range(5):
        rows, model = (fold_of != fold).nonzero()[:, 0], torch.nn.Linear(x.shape[1], classes)
        batches = [batch for _ in range(epochs) for batch in rows[torch.randperm(len(rows))].split(1024)]
        optimiser = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(batches))
        for batch in batches:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model((x[batch] - mean) / std), y[batch]).backward()
            optimiser.step()
            schedule.step()
        for batch in (fold_of == fold).nonzero()[:, 0].split(1024):
            p[batch.numpy()] = model((x[batch] - mean) / std).detach().softmax(1).numpy()
    return find_label_issues_batched(labels, p, n_jobs=1, verbose=False, return_mask=True)


if __name__ == "__main__":
    labels = np.load("y.npy")
    flagged = {"logistic": logistic, "batched": batched}[sys.argv[1]](np.load("x.npy"), labels)
    wrong = labels != np.load("y_clean.npy")
    print(2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum()))
