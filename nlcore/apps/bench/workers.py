"""One process for each local GPU. They share nothing but the bench's folder."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence

import torch

from nlcore.api import TrainingError

_ENTRY = "import sys; from nlcore.apps.bench.workflow import work_alone; work_alone(sys.argv[1])"


def local_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


def spread(order: Sequence[object], gpus: Sequence[str]) -> None:
    command = [sys.executable, "-c", _ENTRY, json.dumps(order, default=str)]
    threads = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // len(gpus)))}
    workers = [
        subprocess.Popen(command, env=os.environ | threads | {"CUDA_VISIBLE_DEVICES": gpu}) for gpu in gpus
    ]
    try:
        codes = [worker.wait() for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    for gpu, code in zip(gpus, codes, strict=True):
        if code:
            raise TrainingError(
                f"The process on GPU {gpu} ended with code {code}, and left its run unfinished."
            )
