"""What the benchmark scripts share."""

import json
import platform
import statistics
import sys
from pathlib import Path

import torch


def spread(values, digits=2):
    """The median, with the range in brackets."""
    low, middle, high = (
        f"{value:,.{digits}f}" for value in (min(values), statistics.median(values), max(values))
    )
    return f"{middle} ({low} to {high})"


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{cpu}, {torch.get_num_threads()} threads{gpu}, torch {torch.__version__}"


def print_table(header, rows):
    print(f"\n{hardware()}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    sys.stdout.flush()


def append_record(path, record):
    if path:
        with Path(path).open("a") as file:
            file.write(json.dumps(record) + "\n")
