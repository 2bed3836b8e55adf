"""Times nl against the papers' usual loop and against the limit, in turns, on one model, batch and data.

    python tests/benchmarks/speed.py --data cifar10 --backbone small-cnn --precision fp32

nl is a real run: after each of its epochs, validation and checkpoint included, the other two take a turn.
The baseline has a process of its own, since nl's allocator settings would speed it up too.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from common import print_table, spread
from PIL import Image
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import nlcore
from nlcore.config.choosing import choose
from nlcore.config.request import Request
from nlcore.engine import keep_freed_memory
from nlcore.engine.muon import Muon
from nlcore.engine.observer import Observer
from nlcore.runs import train_new

BATCH = 128
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Pictures(Dataset):
    def __init__(self, samples):
        self.images, self.labels = samples.inputs.numpy(), samples.labels.tolist()
        self.transform = transforms.Compose(
            [
                transforms.RandomCrop(self.images.shape[1], padding=4),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize([0.5], [0.25]),
            ]
        )

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index].squeeze())), self.labels[index]


def bare_model(backbone, data):
    body = backbone.build(data.train.shape).eval()
    width = body(torch.zeros(2, *data.train.shape)).shape[1]
    return torch.nn.Sequential(body, torch.nn.Linear(width, len(data.classes))).to(DEVICE).train()


def images_a_second(step, batches, seconds):
    """Steps for about that long. The first few are not counted, so starting workers costs the baseline nothing."""
    for batch in itertools.islice(batches, 3):
        loss = step(*batch)
    loss.item()
    started, images = time.perf_counter(), 0
    for batch in batches:
        loss = step(*batch)
        images += len(batch[0])
        if time.perf_counter() - started > seconds:
            break
    loss.item()
    return images / (time.perf_counter() - started)


def start_baseline(backbone, data):
    global baseline_turn
    multiprocessing.set_start_method("fork", force=True)  # for the DataLoader, as in the papers' scripts
    model = bare_model(backbone, data)
    optimiser = torch.optim.AdamW(model.parameters())

    def step(images, labels):
        loss = cross_entropy(model(images.to(DEVICE)), labels.to(DEVICE))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    def turn(workers, seconds):
        loader = DataLoader(
            Pictures(data.train), BATCH, shuffle=True, num_workers=workers, pin_memory=DEVICE.type == "cuda"
        )
        return images_a_second(step, iter(loader), seconds)

    counts = [count for count in (0, 1, 2, 4, 8, 16) if count <= os.cpu_count()]
    best = max(counts, key=lambda workers: turn(workers, 2))
    print(f"The baseline is fastest with {best} workers.")
    baseline_turn = partial(turn, best)


def time_baseline(seconds):
    return baseline_turn(seconds)


def baseline(backbone, data):
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    process.submit(start_baseline, backbone, data).result()
    return lambda seconds: process.submit(time_baseline, seconds).result()


def limit(backbone, data, precision):
    model = bare_model(backbone, data).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    if backbone.recipe().get("train.algorithm") == "muon":
        optimiser = Muon(model, nlcore.Optimiser(), torch.bfloat16 if precision == "bf16" else torch.float32)
    images = data.train.inputs[:BATCH].permute(0, 3, 1, 2).to(DEVICE) / 255
    batch = images.contiguous(memory_format=torch.channels_last), data.train.labels[:BATCH].to(DEVICE)

    def step(images, labels):
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=precision == "bf16"):
            loss = cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss

    return lambda seconds: images_a_second(step, itertools.repeat(batch), seconds)


class Turns(Observer):
    """An epoch is timed from the end of one pause to the next, so it holds the checkpoint that follows it."""

    def __init__(self, backbone, data, seconds):
        self.backbone, self.data, self.seconds = backbone, data, seconds
        self.rates = {"nl": [], "baseline": [], "limit": []}
        self.resumed = None

    def planned(self, plan):
        self.precision = plan.config["train"]["precision"]
        self.rivals = {
            "baseline": baseline(self.backbone, self.data),
            "limit": limit(self.backbone, self.data, self.precision),
        }

    def epoch_ended(self, metrics):
        if self.resumed:  # the first epoch warms the caches
            self.rates["nl"].append(metrics["samples"] / (time.perf_counter() - self.resumed))
            for name, turn in self.rivals.items():
                self.rates[name].append(turn(self.seconds))
        self.resumed = time.perf_counter()


def main():
    keep_freed_memory()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--data-dir")
    parser.add_argument("--backbone", default="small-cnn")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
    parser.add_argument("--samples", type=int, default=50_000, help="use only the first so many")
    parser.add_argument("--compile", action="store_true", help="for nl alone")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="the length of a rival's turn")
    flags = parser.parse_args()
    config = choose(Request.of({"data": flags.data, "data_dir": flags.data_dir, "backbone": flags.backbone}))
    whole = config.plugin("data").load()
    part = nlcore.Samples(whole.train.inputs[: flags.samples], whole.train.labels[: flags.samples])
    data = nlcore.Data(part, whole.classes)
    turns = Turns(config.plugin("backbone"), data, flags.seconds)
    with tempfile.TemporaryDirectory() as folder:
        arguments = {"data": data, "backbone": flags.backbone, "utilizer": "ce", "precision": flags.precision}
        arguments |= {"epochs": flags.rounds + 1, "batch_size": BATCH, "out": Path(folder, "run")}
        settings = {"data.shift": 4, "data.flip": True, "train.compile": flags.compile}
        train_new({**arguments, "set": settings}, turns)
    ours, usual, most = turns.rates.values()
    ratios = [spread([a / b for a, b in zip(ours, rival, strict=True)]) for rival in (usual, most)]
    print_table(
        ["Backbone", "Precision", "nl, images/s", "Baseline", "Limit", "nl / baseline", "nl / limit"],
        [[flags.backbone, turns.precision, *(spread(rates, 0) for rates in (ours, usual, most)), *ratios]],
    )


if __name__ == "__main__":
    main()
