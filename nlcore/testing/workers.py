"""Real CPU processes that train together over gloo on the loopback interface.

Starting one costs seconds, so they are kept for the next run. Each ends when its standard input closes,
which the system sees to however the parent ends.
"""

import atexit
import os
import pickle
import queue
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import torch

from nlcore.engine import Silent
from nlcore.runs import train_new
from nlcore.testing.promises import Unchecked, Violation
from nlcore.testing.runs import Learned, sandbox

PATIENCE = 180.0
"""Seconds that a run may take, the start of the processes included."""
_GRACE = 3.0
_REMEDY = "Every process must call the same networks in the same order, whatever its share of the batch."
_teams: dict[int, "_Team"] = {}


def run_in_processes(count: int, arguments: Mapping[str, Any]) -> list[Learned]:
    """What each of `count` processes has learned after one run together."""
    try:
        job = pickle.dumps(dict(arguments))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise _not_importable(error) from None
    if count not in _teams:
        _teams[count] = _Team(count)
    try:
        answers = _teams[count].ask(job)
    except BaseException:
        _teams.pop(count).close()  # they may be waiting for each other
        raise
    if isinstance(answers[0], BaseException):
        raise answers[0]
    return answers


def _not_importable(error: Exception) -> Unchecked:
    return Unchecked(
        f"Other processes cannot import it ({error}). Define the class at the top level of a module on sys.path."
    )


@atexit.register
def close() -> None:
    while _teams:
        _teams.popitem()[1].close()


class _Team:
    def __init__(self, count: int) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="nl-workers-")
        self._log = Path(self._folder.name, "log")
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.processes = [self._start(rank, count) for rank in range(count)]

    def _start(self, rank: int, count: int) -> "subprocess.Popen[bytes]":
        environment = {
            **os.environ,
            **dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
            **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count)),
            "MASTER_ADDR": "127.0.0.1",
            "ACCELERATE_USE_CPU": "true",
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        if loopback := [name for _, name in socket.if_nameindex() if name in ("lo", "lo0")]:
            environment["GLOO_SOCKET_IFNAME"] = loopback[0]
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()", self._folder.name]
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment
            )
        threading.Thread(target=self._listen, args=[process.stdout], daemon=True).start()
        return process

    def _listen(self, pipe: IO[bytes]) -> None:
        with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._answers.put(pickle.load(pipe))
        self._answers.put(None)

    def ask(self, job: bytes) -> list[Any]:
        """All results, or the same error from all. Anything else is raised, and ends the team."""
        for process in self.processes:
            assert process.stdin
            # In a thread, since a process that hangs while it starts would never empty the pipe.
            threading.Thread(target=_send, args=[process.stdin, (sys.path, job)], daemon=True).start()
        answers: list[Any] = []
        errors: list[BaseException] = []
        while len(answers) < len(self.processes):
            try:
                answers.append(self._answers.get(timeout=_GRACE if errors else PATIENCE))
            except queue.Empty:
                raise errors[0] if errors else Violation(f"The processes hang. {_REMEDY}") from None
            if answers[-1] is None:
                last_words = self._log.read_text(errors="replace")[-600:].strip()
                raise Violation(f"A process died. {_REMEDY} {last_words}".strip())
            errors = [answer for answer in answers if isinstance(answer, BaseException)]
        if errors and [str(error) for error in errors] != [str(errors[0])] * len(answers):
            raise errors[0]
        return answers

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
            with suppress(OSError):
                assert process.stdin
                process.stdin.close()
        self._folder.cleanup()


def _send(pipe: IO[bytes], message: object) -> None:
    with suppress(OSError, ValueError):  # the reader reports a process that is gone
        pipe.write(pickle.dumps(message))
        pipe.flush()


def serve() -> None:
    """A worker's whole life."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a plugin may print
    jobs: queue.SimpleQueue[tuple[list[str], bytes]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # even in the middle of a run

    threading.Thread(target=listen, daemon=True).start()
    if (count := int(os.environ["WORLD_SIZE"])) > 1:
        # They meet through a file, so there is no port to agree on.
        meeting = Path(sys.argv[1], "meeting").as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=int(os.environ["RANK"]), world_size=count)
    while True:
        sys.path[:], job = jobs.get()
        _send(answers, _answer(job))


def _answer(job: bytes) -> Learned | BaseException:
    try:
        arguments = pickle.loads(job)
    except (ImportError, AttributeError) as error:
        return _not_importable(error)
    try:
        with sandbox():
            return Learned.of(train_new(arguments, Silent()))
    except Unchecked as reason:
        return reason
    except Exception as error:
        return Violation(f"It fails on several processes ({type(error).__name__}: {error}). {_REMEDY}")
