"""A bench's runs happen in other processes, one for each GPU, so that a run that dies takes nothing with it."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partialmethod
from queue import Empty, SimpleQueue
from typing import IO, Any

import cloudpickle
import psutil
import torch

from nlcore.api import TrainingError, UsageError
from nlcore.apps.bench.runner import Order, do_runs, record_failure
from nlcore.engine import Observer, keep_freed_memory

# Not `multiprocessing`, which would run the caller's script again. The worker sees the modules that we see.
_ENTRY = f"""
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import serve
serve()
"""
_SECONDS_BETWEEN_ADVANCES = 0.2

Message = tuple[str, tuple[Any, ...]]
"""A method of `Observer` and its arguments; or `error`, or `exited`."""


def local_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


def work_in_processes(order: Order, observer: Observer, between: Callable[[], None] = lambda: None) -> None:
    gpus = local_gpus()[: len(order.runs)] if order.device in (None, "auto", "cuda") else []
    threads = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // max(1, len(gpus))))}
    inbox: SimpleQueue[tuple[_Worker, Message]] = SimpleQueue()
    workers = [_Worker(order, threads | {"CUDA_VISIBLE_DEVICES": gpu}, inbox) for gpu in gpus]
    workers = workers or [_Worker(order, threads, inbox)]
    shows_progress = len(workers) == 1
    try:
        for worker in workers:
            worker.start()
        while any(worker.at_work for worker in workers):
            with suppress(Empty):  # on Windows, a wait without an end would not notice Ctrl-C
                worker, (name, arguments) = inbox.get(timeout=1)
                worker.receive(name, arguments, observer, shows_progress)
                if name == "run_ended":
                    between()
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    """Our end of a process that takes one free run after the other. If a run ends it, another takes its place."""

    def __init__(
        self, order: Order, environment: dict[str, str], inbox: SimpleQueue[tuple["_Worker", Message]]
    ) -> None:
        self._order, self._environment, self._inbox = order, environment, inbox
        self._process: subprocess.Popen[bytes] | None = None
        self._under_way: Sequence[Any] = ()
        """The arguments of `run_started`."""

    @property
    def at_work(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        self._process = process = subprocess.Popen(
            [sys.executable, "-c", _ENTRY],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | self._environment,
        )
        threading.Thread(target=self._listen, args=[process], daemon=True).start()
        assert process.stdin
        with suppress(OSError), process.stdin:  # if it has died already, `_listen` says so
            process.stdin.write(pickle.dumps(sys.path) + cloudpickle.dumps((os.getpid(), self._order)))

    def stop(self) -> None:
        """Its files are whole at every moment, so it needs no warning."""
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        with suppress(EOFError, pickle.UnpicklingError), process.stdout:
            while True:
                self._inbox.put((self, pickle.load(process.stdout)))
        self._inbox.put((self, ("exited", (process.wait(),))))

    def receive(self, name: str, arguments: Sequence[Any], observer: Observer, shows_progress: bool) -> None:
        if name == "error":
            raise arguments[0]
        if name == "exited":
            self._exited(arguments[0], observer)
        elif name == "run_ended":
            self._end_run(arguments[0], observer)
        else:
            if name == "run_started":
                self._under_way = arguments
            if shows_progress:
                getattr(observer, name)(*arguments)

    def _end_run(self, outcome: str, observer: Observer) -> None:
        observer.run_started(*self._under_way)  # another worker's may have been named since
        observer.run_ended(outcome)
        self._under_way = ()

    def _exited(self, code: int, observer: Observer) -> None:
        self._process = None
        how = (
            f"by the signal {-code}; 9 often means too little memory" if code < 0 else f"with the code {code}"
        )
        if self._under_way:
            reason = f"Its process ended {how}."
            record_failure(self._order.runs[self._under_way[1] - 1], self._order.out, reason)
            self._end_run(f"failed: {reason}", observer)
            self.start()
        elif code:
            raise TrainingError(f"Between two runs, the bench's worker ended {how}.")


class _Relay(Observer):
    """The worker's end, which passes on what it is told."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._last_advance = pipe, 0.0

    def send(self, name: str, *arguments: object) -> None:
        try:
            self._pipe.write(pickle.dumps((name, arguments)))
            self._pipe.flush()
        except OSError:  # the parent is gone; raised inside a run, this would be recorded as its failure
            os._exit(1)

    run_started = partialmethod(send, "run_started")
    run_ended = partialmethod(send, "run_ended")
    stage_started = partialmethod(send, "stage_started")
    pass_started = partialmethod(send, "pass_started")
    epoch_ended = partialmethod(send, "epoch_ended")
    noted = partialmethod(send, "noted")
    warned = partialmethod(send, "warned")

    def advanced(self, done: float) -> None:
        if done % 1 == 0 or time.monotonic() > self._last_advance + _SECONDS_BETWEEN_ADVANCES:
            self._last_advance = time.monotonic()
            self.send("advanced", done)


def serve() -> None:
    """The whole life of a worker."""
    # A terminal or a scheduler signals every process. The parent decides, or its stop would be blamed on a run.
    for name in ("SIGINT", "SIGTERM", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, frame: None)
    relay = _Relay(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # what a plugin prints must not get between the messages
    parent, order = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    keep_freed_memory()
    try:
        do_runs(order, relay)
    except (UsageError, TrainingError) as error:
        relay.send("error", error)


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)
