"""Devices, precision, seeds and processes: all that a plugin never sees."""

import atexit
import hashlib
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import (
    GradientAccumulationPlugin,
    InitProcessGroupKwargs,
    get_mixed_precision_context_manager,
)
from torch import Tensor, distributed, nn

from nlcore.api import KeepsLayout, TrainingError, UsageError, memory_limit
from nlcore.engine.devices import device_named, own_kernel_choice

T = TypeVar("T")
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_OF_LAUNCHERS = ("WORLD_SIZE", "RANK", "LOCAL_", "PMI_", "OMPI_", "MV2_", "MPI_", "ACCELERATE_")


def seed_of(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=7).digest())


def is_launched() -> bool:
    """As one of several processes that Accelerate would join: by torchrun, or by MPI or srun."""
    sizes = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
    return any(int(os.environ.get(name, 1)) > 1 for name in sizes)


@contextmanager
def apart_from_any_launcher() -> Iterator[str]:
    """For work within a script whose processes are not nl's to join, so each does all of it. It gives the device."""
    hidden = {name: os.environ.pop(name) for name in [*os.environ] if name.startswith(_OF_LAUNCHERS)}
    try:
        if torch.cuda.is_available():
            yield f"cuda:{int(hidden.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
        else:
            yield "cpu"
    finally:
        os.environ.update(hidden)


@cache
def _patient_group() -> Any:
    """For waiting while one process works, which may take hours. Gloo still notices at once if that one dies."""
    atexit.register(_leave_the_group)
    return distributed.new_group(backend="gloo", timeout=timedelta(days=7))


def _leave_the_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _only_cpu() -> bool:
    return not torch.accelerator.is_available() or os.environ.get("ACCELERATE_USE_CPU") == "true"


class Hardware:
    def __init__(self, device: object = None) -> None:
        self._states: list[dict[str, Any]] = []
        self._asked = device_named(device)
        self.workers: int | None = None
        """`data.workers`."""
        self.use_precision("fp32")
        self.on_cpu: bool = self.accelerator.device.type == "cpu"
        self.device: torch.device = (
            torch.device("cpu") if self.on_cpu else self._asked or self.accelerator.device
        )
        self.processes: int = self.accelerator.num_processes
        self.rank: int = self.accelerator.process_index
        self._key: tuple[object, ...] = ()
        self._forwards = 0
        self.work = 0
        """Samples that went through a backbone. One that a gradient will go back through counts three times."""
        if (launched := int(os.environ.get("WORLD_SIZE", 1))) != self.processes:
            raise UsageError(
                f"WORLD_SIZE is {launched}, but {self.processes} process(es) joined. Launch with "
                "`torchrun --nproc-per-node N -m nl_cli run ...`, or unset WORLD_SIZE."
            )

    def __deepcopy__(self, memo: object) -> "Hardware":
        return self

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def best_precision(self) -> str:
        """Emulated bf16 is far slower than fp32, so it is chosen only where the hardware has it."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = self.on_cpu and torch.cpu._is_avx512_bf16_supported()
        return "bf16" if native else "fp32"

    def use_precision(self, precision: str) -> None:
        self.dtype, self._states = _DTYPES[precision], [{}, {}, {}]
        self.accelerator = self.new_accelerator(mixed_precision="no" if precision == "fp32" else precision)
        if precision == "fp16" and self.accelerator.device.type == "cpu":  # where Accelerate would ignore it
            self.accelerator.native_amp, self.accelerator.scaler = True, torch.GradScaler("cpu")
        with self._own_state():
            self._autocast = get_mixed_precision_context_manager(self.accelerator.native_amp)

    @contextmanager
    def full_precision(self) -> Iterator[None]:
        """As a finished model computes, in `nl predict` and as ONNX."""
        reduced = self.dtype, self._autocast
        self.dtype, self._autocast = torch.float32, nullcontext()
        try:
            yield
        finally:
            self.dtype, self._autocast = reduced

    def new_accelerator(self, **options: Any) -> Accelerator:
        with self._own_state():
            return Accelerator(
                cpu=self._asked.type == "cpu" if self._asked else _only_cpu(),
                # Or the launcher's accumulation would divide the loss.
                gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),
                kwargs_handlers=[InitProcessGroupKwargs(timeout=timedelta(minutes=30))],
                **options,
            )

    @contextmanager
    def _own_state(self) -> Iterator[None]:
        """Accelerate fixes one precision and device for a whole process, so each run has a state of its own."""
        alone = self._asked and "WORLD_SIZE" not in os.environ  # a launcher's processes join only once
        owners = [AcceleratorState, GradientState, *([PartialState] if alone else [])]
        outer = [owner._shared_state for owner in owners]
        for owner, state in zip(owners, self._states, strict=False):
            owner._shared_state = state
        try:
            yield
        finally:
            for owner, state in zip(owners, outer, strict=True):
                owner._shared_state = state

    @property
    def memory(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return memory_limit()

    def describe(self) -> dict[str, object]:
        cuda = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(self.device) if cuda else self.device.type,
            "machine": platform.machine(),
            "threads": torch.get_num_threads(),
        }

    def seed(self, *key: object) -> None:
        """Every draw that follows depends on `key` alone, and is the same in every process."""
        self._key, self._forwards = key, 0
        self._seed_generators(seed_of(*key))

    def _seed_generators(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if not self.on_cpu:
            torch.get_device_module(self.device).manual_seed(seed)

    def own_generators(self) -> AbstractContextManager[Any]:
        """Draws made inside leave the global generators as they were."""
        if self.on_cpu:
            return torch.random.fork_rng(devices=[])
        return torch.random.fork_rng([self.device], device_type=self.device.type)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Around a whole job. The caller's generators, gradient mode and choice of kernels stay as they were."""
        try:
            with (
                self.own_generators(),
                torch.enable_grad(),
                own_kernel_choice(),
                torch.accelerator.device_index(self.device.index),
            ):
                yield
        except torch.OutOfMemoryError as error:
            raise TrainingError(
                "The device ran out of memory. Lower --batch-size or --image-size."
            ) from error

    def share(self, rows: Tensor) -> Tensor:
        """This process's part. Parts are padded to one length, and to two rows for BatchNorm's sake."""
        size = max(2, -(-len(rows) // self.processes))
        if size == len(rows) and self.processes == 1:
            return rows
        return rows[torch.arange(self.rank * size, (self.rank + 1) * size, device=rows.device) % len(rows)]

    def join(self, part: Tensor, length: int) -> Tensor:
        """Undoes `share`."""
        if self.processes == 1:
            return part[:length]
        with self._together():
            whole: Tensor = self.accelerator.gather(part.detach().contiguous())
        if part.requires_grad:
            # A gather drops gradients, so put the live part back, scaled to survive their averaging.
            live = part.detach() + (part - part.detach()) * self.processes
            whole = torch.cat([whole[: self.rank * len(part)], live, whole[(self.rank + 1) * len(part) :]])
        return whole[:length]

    def execute(self, encode: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """A backbone's float32 features for the whole batch, of which each process computes its part."""
        self.work += len(inputs) * (3 if torch.is_grad_enabled() else 1)
        part = self.share(inputs) if len(inputs) else inputs
        with self._autocast:
            if self.processes == 1 or not len(inputs):
                features = encode(part).float()
                return features if part is inputs else features[: len(inputs)]
            with self.own_generators():  # dropout alone differs between processes
                self._forwards += 1
                self._seed_generators(seed_of(*self._key, self._forwards, self.rank))
                features = encode(part).float()
        return self.join(features, len(inputs))

    def average(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.processes == 1 or not (listed := list(tensors)):
            return
        with self._together():
            flat = self.accelerator.reduce(torch.cat([tensor.reshape(-1) for tensor in listed]), "sum")
        flat /= self.processes
        for tensor, mean in zip(listed, flat.split([tensor.numel() for tensor in listed]), strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def on_main(self, action: Callable[[], T]) -> T:
        """Only the first process acts; all get its answer, or its error."""
        if self.processes == 1:
            return action()
        outcome: list[Any] = [None]
        group = _patient_group()
        if self.is_main:
            try:
                outcome = [action()]
            except (UsageError, TrainingError) as error:
                outcome = [error]
        with self._together():
            distributed.broadcast_object_list(outcome, src=0, group=group)
        (answer,) = outcome
        if isinstance(answer, Exception):
            raise answer
        return answer  # type: ignore[no-any-return]

    def in_parallel(self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """`map`. The processes take turns over the items, and each gets all results."""
        items = list(items)
        own = [*map(work, items[self.rank :: self.processes])]
        if self.processes == 1:
            return own
        shares: list[Any] = [None] * self.processes
        with self._together():
            distributed.all_gather_object(shares, own, group=_patient_group())
        return [shares[index % self.processes][index // self.processes] for index in range(len(items))]

    @contextmanager
    def first_of_each_machine_first(self) -> Iterator[None]:
        """So that a machine downloads once."""
        group = _patient_group() if self.processes > 1 else None
        is_first = self.accelerator.is_local_main_process
        if group and not is_first:
            with self._together():
                distributed.barrier(group)
        yield
        if group and is_first:
            with self._together():
                distributed.barrier(group)

    @contextmanager
    def _together(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise TrainingError(
                f"Process {self.rank} lost contact with the others, one of which has probably died ({error})."
            ) from error

    def place(self, module: nn.Module) -> None:
        module.to(self.device)
        if any(isinstance(part, KeepsLayout) for part in module.modules()):
            return
        for parameter in module.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
