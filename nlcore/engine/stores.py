"""Stored inputs: resident on the device if they fit, else streamed through workers."""

import multiprocessing
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import ModuleType
from typing import Any

import torch
from joblib import cpu_count
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from nlcore.api import Samples, UsageError
from nlcore.engine.hardware import Hardware
from nlcore.engine.memory import has_little_shared_memory

Store = Callable[[Sequence[Tensor]], Iterator[Tensor]]
"""Gives the stored inputs of each batch of rows, on the device."""


def open_store(samples: Samples, hardware: Hardware) -> Store:
    if not isinstance(samples.inputs, Tensor):
        return _Streamed(samples, hardware)
    inputs = samples.inputs
    if inputs.nbytes < hardware.memory // 3:
        inputs = inputs.to(hardware.device)
    return lambda batches: (
        samples.widened(inputs.index_select(0, rows.to(inputs.device)).to(hardware.device))
        for rows in batches
    )


class _Reader(Dataset[Tensor | UsageError]):
    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def __getitem__(self, rows: list[int]) -> Tensor | UsageError:
        try:
            return self._samples.read(torch.tensor(rows))
        except UsageError as error:
            return error  # raised in a worker, it would come back wrapped in a traceback


def _as_array(part: Any) -> Any:
    """A tensor would come from its worker through shared memory; an array comes through a pipe."""
    return part.numpy() if isinstance(part, Tensor) else part


def _needs_the_script(samples: Samples) -> bool:
    try:
        return b"__main__" in pickle.dumps(samples)
    except (pickle.PicklingError, AttributeError, TypeError):  # such as a lambda among its transforms
        return True


@contextmanager
def _without_the_script() -> Iterator[None]:
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


class _Streamed:
    def __init__(self, samples: Samples, hardware: Hardware) -> None:
        self._hardware, self._reader, workers = hardware, _Reader(samples), hardware.workers
        # A spawned worker runs the caller's script again, which fails unless that has a `__main__` guard.
        spawned = (
            workers != 0
            and (
                multiprocessing.get_start_method(allow_none=True)
                or multiprocessing.get_all_start_methods()[0]
            )
            != "fork"
        )
        self._hides_script = spawned and not _needs_the_script(samples)
        if workers is None:
            workers = 0 if spawned and not self._hides_script else min(8, cpu_count())
        self._queue: list[list[int]] = []
        self._busy = False
        self._loader = DataLoader(
            self._reader,
            batch_size=None,
            sampler=self._queue,
            collate_fn=_as_array if workers and has_little_shared_memory() else None,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=hardware.device.type == "cuda",
            generator=torch.Generator(),  # or each pass would draw from the global one
        )

    def __call__(self, batches: Sequence[Tensor]) -> Iterator[Tensor]:
        shares = [self._hardware.share(rows).tolist() for rows in batches]
        nested, self._busy = self._busy, True
        if not nested:
            self._queue[:] = shares
        try:
            # The workers serve one pass at a time, so a pass inside another reads for itself.
            with _without_the_script() if self._hides_script else nullcontext():
                parts = map(self._reader.__getitem__, shares) if nested else iter(self._loader)
            for rows, part in zip(batches, parts, strict=True):
                if isinstance(part, UsageError):
                    raise part
                inputs = torch.as_tensor(part).to(self._hardware.device, non_blocking=True)
                yield self._hardware.join(inputs, len(rows))
        finally:
            self._busy = nested
