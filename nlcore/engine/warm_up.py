"""A warm-up that one run does and others take over, to end exactly as if each had done it."""

import hashlib
from pathlib import Path

import torch
from torch import nn

from nlcore.api import UsageError
from nlcore.engine.job import Job
from nlcore.engine.recorder import Recorder
from nlcore.store import RunFolder, read_tensors, versions, write_tensors


class SharedWarmUp:
    """Make it before the job trains or resumes: the first weights are part of its name."""

    def __init__(self, folder: Path, job: Job, fingerprint: int) -> None:
        self._job = job
        self._networks = nn.ModuleList(learner.network for learner in job.learners)
        tables, train = job.config.tables(), job.settings.train
        run = tables["run"]
        labels = [run[key] for key in ("data", "backbone", "head") if key in run]
        causes = (
            (fingerprint, [(label, tables.get(label.partition(":")[0])) for label in labels]),
            (job.seed, job.warm_up_recipe, job.settings.warmup, job.settings.data),
            (train.batch_size, train.precision, train.compile, job.hardware.describe()),
            (job.prepared.original.reviews_checksum(), versions()),
        )
        digest = hashlib.blake2b(repr(causes).encode(), digest_size=12)
        for tensor in self._networks.state_dict().values():
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
        self._path = folder / f"{digest.hexdigest()}.safetensors"

    def take(self, recorder: Recorder) -> bool:
        try:
            body, weights = read_tensors(self._path, "")
        except UsageError:
            return False  # not there yet, or damaged: either way, this run does it
        self._networks.load_state_dict(weights)
        recorder.replay(body["metrics"])
        return True

    def leave(self) -> None:
        body = {"metrics": self._job.progress.metrics}
        with RunFolder(self._path.parent).turn() as folder:
            folder.write(self._path.name, lambda path: write_tensors(path, body, self._networks.state_dict()))
