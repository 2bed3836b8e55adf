"""How long the command keeps a user waiting, imports included, beside what it is to be measured against.

python tests/benchmarks/waits.py refusals small photos memory --records docs/results/waits.jsonl
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from common import NL, append_record, hardware, timed
from PIL import Image
from pyarrow import parquet
from sklearn.datasets import load_sample_images

from nlcore.engine import Hardware, keep_freed_memory

CLEANLAB = """
import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

data = np.load("data.npz")
p = cross_val_predict(LogisticRegression(), data["x"], data["y"], method="predict_proba")
flagged, wrong = find_label_issues(data["y"], p, n_jobs=1), data["y"] != data["y_clean"]
print(2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum()))
"""


def write_gaussians(count, classes, width):
    generator, clean = np.random.default_rng(0), np.arange(count) % classes
    centres = generator.normal(size=(classes, width)) * 4.8 / width**0.5
    features = (centres[clean] + generator.normal(size=(count, width))).astype(np.float32)
    labels = np.where(
        (generator.random(count) < 0.2) & (np.arange(count) >= classes),
        generator.integers(classes, size=count),
        clean,
    )
    np.savez("data.npz", x=features, y=labels, y_clean=clean)


def refusals():
    count = 21_000_000
    Path("long.csv").write_bytes(b"x,label\n" + b"0.5,a\n0.7,b\n" * (count // 2))
    parquet.write_table(
        pa.table({"x": np.zeros(count, np.float32), "label": np.arange(count) % 2}), "long.parquet"
    )
    calls = ("run --estimator meidmt", "audit missing.csv", "audit long.csv", "audit long.parquet")
    figures = {call: timed(*NL, *call.split())[0] for call in calls}
    return figures | {"import torch": timed(sys.executable, "-c", "import torch")[0]}


def beside_cleanlab(*size):
    write_gaussians(*size)
    ours, (theirs, f1) = (
        timed(*NL, "audit", "data.npz", "--out", "out")[0],
        timed(sys.executable, "-c", CLEANLAB),
    )
    ours["f1"] = json.loads(Path("out/result.json").read_text())["flag_f1"]
    return {"size": size, "nl": ours, "cleanlab": theirs | {"f1": float(f1)}}


def photos(count=2000):
    """Pieces of two photographs stand in for a folder. The bare backbone gets batches that are ready."""
    from transformers import AutoModel

    generator, whole = np.random.default_rng(0), load_sample_images().images
    for index in range(count):
        (path := Path(f"photos/{index % 2}/{index}.jpg")).parent.mkdir(parents=True, exist_ok=True)
        top, left = generator.integers((52, 140))
        Image.fromarray(whole[index % 2][top : top + 375, left : left + 500]).save(path)
    model, precision = AutoModel.from_pretrained("facebook/dinov2-small"), Hardware().best_precision
    os.environ |= {"HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))}
    os.environ["XDG_CACHE_HOME"] = str(Path("cache").absolute())
    keep_freed_memory()

    def bare_seconds(batch):
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            model(batch)
            started = time.perf_counter()
            for _ in range(2):
                model(batch)
        return round(count / (2 * len(batch)) * (time.perf_counter() - started), 1)

    batch = torch.randn(32, 3, 224, 224)
    before, audit = bare_seconds(batch), timed(*NL, "audit", "photos", "--out", "out")[0]
    return {
        "count": count,
        "precision": precision,
        "nl": audit,
        "bare_seconds": [before, bare_seconds(batch)],
    }


def memory():
    figures = {}
    for size, flags in (
        ((20_000, 5000, 8), ""),
        ((20_000, 5000, 8), "--utilizer ce"),
        ((10_000, 200, 8), ""),
        ((50_000, 10, 384), ""),
    ):
        write_gaussians(*size)
        call = [*NL, "run", "--data", "data.npz", "--epochs", "2", *flags.split()]
        planned = float(re.search(r"Memory +about ([\d.]+) GB", timed(*call, "--dry-run")[1])[1])
        figures[f"{size} {flags}".strip()] = {"planned_gb": planned, **timed(*call)[0]}
    return figures


CASES = {
    "refusals": refusals,
    "small": lambda: beside_cleanlab(20, 2, 8),
    "photos": photos,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument(
        "--records", type=lambda text: Path(text).absolute(), help="a JSON Lines file to append to"
    )
    flags = parser.parse_args()
    for case in flags.cases:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            record = {"case": case, **CASES[case](), "hardware": hardware()}
        print(json.dumps(record), flush=True)
        append_record(flags.records, record)
