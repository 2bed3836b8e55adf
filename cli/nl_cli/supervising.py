"""A bench goes on after a run that kills its process, since a parent that does no work starts it again."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

from nl_cli import app
from nl_cli.journal import JOURNAL, Journal

_PATH = "NL_BENCH_PATH"
_CHILD = f"""
import json, os, sys
sys.path[:] = json.loads(os.environ["{_PATH}"])
from nl_cli.supervising import main
main()
"""


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _run_child(folder: str) -> tuple[int, bool]:
    """Its exit code, and whether the user stopped it."""
    command, stops = [sys.executable, "-c", _CHILD, *sys.argv[1:]], list[int]()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: stops.append(number))
    # It sees the modules that this process sees.
    child = subprocess.Popen(command, env=os.environ | {JOURNAL: folder, _PATH: json.dumps(sys.path)})
    while not stops and child.poll() is None:
        time.sleep(0.05)
    with suppress(subprocess.TimeoutExpired):  # a terminal's Ctrl-C reaches the child by itself
        child.wait(1)
    # Windows cannot send SIGINT to one process, and its console has given Ctrl-C to the child already.
    if stops and (stops[0] != signal.SIGINT or sys.platform != "win32"):
        child.send_signal(stops[0])
    return child.wait(), bool(stops)


def main() -> None:
    if JOURNAL in os.environ:
        threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    if JOURNAL in os.environ or sys.argv[1:2] != ["bench"] or {"--help", "--dry-run"} & {*sys.argv}:
        return app.main()
    with tempfile.TemporaryDirectory() as folder:
        while True:
            code, stopped = _run_child(folder)
            if stopped or not Journal(folder).blame(code):
                raise SystemExit(code if code >= 0 else 128 - code)
