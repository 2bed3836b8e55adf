"""This checkout against another: the same weights from every method in fp32, and the time of a training step.

    git worktree add ../earlier COMMIT && python tests/benchmarks/against_commit.py ../earlier weights

Both run in this environment, through the public interface alone. Each method is given as the config.toml that
the other checkout stored, so a default that has changed since makes no difference.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = {
    "mlp, ce": {"backbone": "mlp", "utilizer": "ce", "epochs": 40},
    "mlp, volminnet + rent": {"backbone": "mlp", "estimator": "volminnet", "utilizer": "rent", "epochs": 20},
    "small-cnn, ce": {"backbone": "small-cnn", "utilizer": "ce", "epochs": 4},
}


def serve():
    """Runs what each line asks for, and answers with a checksum of the weights and the seconds of a step."""
    import zlib

    import nlcore

    for threshold, size in ((-3, 256 << 20), (-1, 1 << 30)):  # as the command sets malloc
        ctypes.CDLL(None).mallopt(threshold, size)
    for line in sys.stdin:
        result = nlcore.run(**json.loads(line))
        weights = b"".join(tensor.numpy().tobytes() for tensor in result.model.state_dict().values())
        seconds = statistics.median(each["seconds"] / -(-each["samples"] // 64) for each in result.metrics)
        print(json.dumps([zlib.crc32(weights), seconds]), flush=True)


def started(checkout):
    paths = os.pathsep.join(str(checkout.resolve() / part) for part in (".", "plugins", "cli"))
    process = subprocess.Popen(
        [sys.executable, __file__], env=os.environ | {"PYTHONPATH": paths}, stdin=-1, stdout=-1, text=True
    )

    def run(**arguments):
        print(json.dumps(arguments, default=str), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return run


def compare_weights(ours, theirs, folder, checkout):
    import numpy as np
    from sklearn.datasets import load_digits

    from nlcore.api import discover

    x, y = load_digits(return_X_y=True)
    np.savez(folder / "features.npz", x=x[:400], y=y[:400])
    np.savez(folder / "images.npz", x=(15 * x[:200]).reshape(-1, 8, 8).astype(np.uint8), y=y[:200])
    np.save(folder / "t.npy", 0.7 * np.eye(10) + 0.03)
    registered = "".join(path.read_text() for path in checkout.glob("plugins/nl_plugins/*/__init__.py"))
    methods = [
        {entry.kind: f"fixed:{folder / 't.npy'}" if entry.name == "fixed" else entry.name}
        for entry in discover().entries
        if entry.kind in ("estimator", "utilizer", "strategy") and f'"{entry.name}"' in registered
    ]
    methods += [
        {"estimator": "meidtm", "utilizer": "rent", "revise": True},
        {"strategy": "dividemix", "estimator": "kmeidtm"},
    ]
    inputs = {"features": {}, "images": {"set": {"data.shift": 1, "data.flip": True}}}
    runs = [
        {"data": folder / f"{name}.npz", **own, **method}
        for name, own in inputs.items()
        for method in methods
    ]
    runs.append({"data": folder / "images.npz", "backbone": "resnet10t", **methods[-2]})
    differing = 0
    for number, arguments in enumerate(runs):
        out = folder / str(number)
        before, _ = theirs(**arguments, noise="instance:0.3", epochs=3, precision="fp32", out=out)
        if ours(config=out / "config.toml")[0] != before:
            differing += 1
            print("Differs:", arguments)
    print(f"{len(runs) - differing} of {len(runs)} runs give the same weights, bit for bit.")


def compare_steps(ours, theirs):
    from common import print_table, spread

    rows = []
    for name, arguments in STEPS.items():
        arguments |= {"batch_size": 64, "precision": "fp32", "set": {"validation.fraction": 0}}
        arguments["set"] |= {"train.warmup_epochs": 0}
        ratios = [ours(**arguments)[1] / theirs(**arguments)[1] for _ in range(11)]
        rows.append([name, spread(ratios)])
    print_table(["Step on digits", "This checkout's time / the other's"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("what", choices=["weights", "steps"])
    flags = parser.parse_args()
    ours, theirs = started(Path(__file__).parents[2]), started(flags.checkout)
    if flags.what == "steps":
        compare_steps(ours, theirs)
        return
    with tempfile.TemporaryDirectory() as folder:
        compare_weights(ours, theirs, Path(folder), flags.checkout)


if __name__ == "__main__":
    main() if sys.argv[1:] else serve()
