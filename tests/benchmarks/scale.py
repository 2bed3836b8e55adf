"""How time and memory grow with samples and classes. Each size runs in a process of its own.

python tests/benchmarks/scale.py
"""

import multiprocessing
import resource
import statistics
import tempfile
from pathlib import Path

import torch
from common import print_table

import nlcore

WIDTH = 384
CASES = [
    (50_000, 10, "dual-t"),
    (500_000, 10, "dual-t"),
    (50_000, 10, "meidtm"),
    (500_000, 10, "meidtm"),
    (20_000, 1000, "dual-t"),
]


def measure(count, classes, estimator):
    torch.manual_seed(0)
    labels = torch.arange(count) % classes
    features = torch.randn(count, WIDTH)
    features.view(-1, classes, WIDTH).add_(0.5 * torch.randn(classes, WIDTH))
    data = nlcore.Data(nlcore.Samples(features, labels), range(classes))
    with tempfile.TemporaryDirectory() as folder:
        result = nlcore.run(
            data=data,
            noise="symmetric:0.2",
            estimator=estimator,
            utilizer="rent",
            epochs=3,
            out=Path(folder, "run"),
        )
    epoch = statistics.median(line["seconds"] for line in result.metrics if line["stage"] == "train")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [f"{count:,}", classes, f"{estimator} + rent", f"{epoch:.2f}", f"{peak:.2f}"]


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.starmap(measure, CASES, chunksize=1)
    print_table(["Embeddings", "Classes", "Method", "Seconds an epoch", "Peak GB"], rows)
