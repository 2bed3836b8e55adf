"""Times one training step of each method against a step of `ce`, in turns, on 32 x 32 images.

python tests/benchmarks/steps.py --backbone resnet18
"""

import argparse
import statistics
import time

import torch
from common import print_table

import nlcore
from nlcore.config import choose
from nlcore.config.request import Request
from nlcore.engine.hardware import Hardware
from nlcore.engine.observer import Silent
from nlcore.engine.optimisers import Optimisers
from nlcore.runs import assemble

BATCH = 128
METHODS = {
    10: {
        "rent": {"estimator": "dual-t", "utilizer": "rent"},
        "dws": {"estimator": "dual-t", "utilizer": "dws"},
        "volminnet": {"estimator": "volminnet"},
        "bltm, cached": {"estimator": "bltm"},
        "kmeidtm": {"estimator": "kmeidtm"},
    },
    100: {"kmeidtm": {"estimator": "kmeidtm"}},
}


def timed_step(method, classes, backbone):
    """The main stage's own step. Its cost does not depend on the pixels, so they are random."""
    images = torch.randint(256, (BATCH, 32, 32, 3), dtype=torch.uint8)
    data = nlcore.Data(nlcore.Samples(images, torch.arange(BATCH) % classes), range(classes))
    job = assemble(
        choose(Request.of({"data": data, "backbone": backbone, "batch_size": BATCH, **method})),
        Hardware(),
        Silent(),
    )
    for stage in job.stages:
        job.call(stage.start)
    optimisers = Optimisers(stage.trains, job.context.optimiser, job.hardware)
    batch = next(job.train.in_order(BATCH))
    for trainable in stage.trains:
        trainable.module.train()

    def step():
        started = time.perf_counter()
        for _ in range(1 if job.hardware.device.type == "cpu" else 10):
            loss = stage.loss(batch)
            optimisers.step(loss, 0.001)
        loss.item()
        return time.perf_counter() - started

    step()
    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="resnet18")
    parser.add_argument("--rounds", type=int, default=15)
    flags = parser.parse_args()
    rows = []
    for classes, methods in METHODS.items():
        plain = timed_step({"utilizer": "ce"}, classes, flags.backbone)
        steps = {name: timed_step(method, classes, flags.backbone) for name, method in methods.items()}
        ratios = {name: [] for name in steps}
        for _ in range(flags.rounds):
            reference = plain()
            for name, step in steps.items():
                ratios[name].append(step() / reference)
        for name, values in ratios.items():
            low, middle, high = statistics.quantiles(values)
            rows.append([name, classes, f"{middle:.2f} ({low:.2f} to {high:.2f})"])
    print_table(["Method", "Classes", "Step time / ce: median (quartiles)"], rows)


if __name__ == "__main__":
    main()
