"""Runs a workflow under the display, and turns an interruption into the command that resumes it."""

import os
import signal
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from nl_cli.display import Display
from nl_cli.summaries import summary_table
from nl_cli.terminal import out, say
from nlcore import Result, TrainingError
from nlcore.engine import keep_freed_memory

T = TypeVar("T")


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(number: int, frame: FrameType | None) -> None:
    raise _Terminated


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def train(workflow: Callable[[Display], Result]) -> None:
    result = watched(workflow)
    if is_first_process():
        out.print(summary_table(result))


def watched(workflow: Callable[[Display], T], display: Display | None = None) -> T:
    display = display or Display()
    keep_freed_memory()
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        try:
            return workflow(display)
        finally:
            display.close()
            signal.signal(signal.SIGTERM, previous)
    except (KeyboardInterrupt, TrainingError) as error:
        if isinstance(error, TrainingError):
            say(str(error), "Error", "bold red")
            code = 1
        else:
            say("Interrupted.")
            code = 128 + (signal.SIGTERM if isinstance(error, _Terminated) else signal.SIGINT)
        if display.resumable or display.auditing:
            say(display.way_on())
        raise SystemExit(code) from None
