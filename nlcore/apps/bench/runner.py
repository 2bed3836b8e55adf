"""Does the runs that a bench's folder lacks. Each is an ordinary run folder, claimed by its lock."""

import gc
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import torch

from nlcore.api import Data, TrainingError, UsageError
from nlcore.apps.bench import freshness, peer
from nlcore.apps.bench.file import BenchFile
from nlcore.apps.bench.grid import Grid, Run
from nlcore.config import Choices, Request, choose, has_weights
from nlcore.engine import Hardware, Job, Observer, load_data
from nlcore.runs import assemble, train
from nlcore.store import CONFIG, Checkpoint, RunFolder

_WARM_UPS = "warm-ups"
FAILURE = "failure.txt"
"""Its first paragraph is the reason; a traceback may follow."""


@attrs.frozen
class Order:
    """Runs to be done, as another process or machine gets them."""

    file: BenchFile
    runs: Sequence[Run]
    out: Path
    device: object
    code: dict[str, int]
    """Each cell's `freshness.code_checksum` when the bench began, by its identity."""

    def of(self, runs: Sequence[Run]) -> "Order":
        return attrs.evolve(self, runs=runs)

    def __reduce__(self) -> tuple[Callable[..., "Order"], tuple[object, ...]]:
        """Runs travel by name, since their plugins may hold data by now."""
        return self._named, (self.file, [run.folder for run in self.runs], self.out, self.device, self.code)

    @classmethod
    def _named(cls, file: BenchFile, folders: Sequence[str], *rest: Any) -> "Order":
        runs = {run.folder: run for run in Grid.of(file).runs()}
        return cls(file, [runs[folder] for folder in folders], *rest)


def folder_of(run: Run, out: Path) -> RunFolder:
    return RunFolder(out / "runs" / run.folder)


def failure_of(run: Run, out: Path) -> str | None:
    path = folder_of(run, out).path / FAILURE
    return path.read_text("utf-8").partition("\n")[0] if path.exists() else None


def record_failure(run: Run, out: Path, reason: str) -> None:
    """Of a run whose process is gone, unless another has taken it up."""
    with (folder := folder_of(run, out)):
        if folder.claim() and not folder.finished:
            folder.write_text(FAILURE, f"{reason}\n")


def _source_of(choices: Choices) -> str:
    """Alike for runs that read the same data, the seed aside."""
    run, chosen = choices.run, choices.chosen["data"]
    backbone = choices.plugin("backbone")  # a pretrained one says how image files are read
    framing = (backbone, run.freeze) if backbone and has_weights(backbone) else bool(backbone)
    return repr((chosen.label, chosen.options(), run.labels, run.unlabelled, choices.imbalance, framing))


class Jobs:
    """Makes jobs, and reads the data once for as many as follow each other on it."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._source: object = None
        self._data: Data | None = None
        self._errors: dict[object, UsageError] = {}

    def data(self, choices: Choices) -> Data:
        run, source = choices.run, _source_of(choices)
        if source in self._errors:
            raise self._errors[source]
        if self._data is None or (source, run.seed) != self._source:
            self._source = self._data = None
            try:
                self._source, self._data = (source, run.seed), load_data(choices, self._hardware)
            except UsageError as error:
                self._errors[source] = error
                raise
        return self._data

    def make(
        self, choices: Choices, observer: Observer, checkpoint: Checkpoint | None = None, *, dry: bool = False
    ) -> Job:
        return assemble(choices, self._hardware, observer, checkpoint, dry=dry, data=self.data(choices))


def outdated(runs: Sequence[Run], out: Path, hardware: Hardware) -> Iterator[Run]:
    """Those whose data or code has changed. Where the data is not at hand, they stand."""
    jobs, codes, checksums = Jobs(hardware), dict[str, int](), dict[str, int]()
    for run in runs:
        if not (made_from := freshness.recorded(folder_of(run, out))):
            continue
        if run.cell.identity not in codes:
            codes[run.cell.identity] = freshness.code_checksum(run.choices)
        same = made_from["code"] == codes[run.cell.identity]
        source = repr((run.cell.column, _source_of(run.choices)))
        # Most files are read alike under every seed, so one reading vouches for all.
        if same and freshness.reads_own_files(run.choices) and checksums.get(source) != made_from["data"]:
            with suppress(UsageError), hardware.own_generators():
                checksums[source] = freshness.data_checksum(jobs.data(run.choices))
                same = checksums[source] == made_from["data"]
                if not same:  # nl may read the file in another way by now
                    as_then = jobs.data(_stored_choices(run, folder_of(run, out)))
                    same = freshness.data_checksum(as_then) == made_from["data"]
        if not same:
            yield run


def _stored_choices(run: Run, folder: RunFolder) -> Choices:
    return choose(Request.of({"config": folder.path / CONFIG, "data_dir": run.cell.settings.get("data_dir")}))


def set_aside(run: Run, out: Path) -> None:
    """Into `outdated`, unless another process is at work on it."""
    with (folder := folder_of(run, out)):
        if not folder.claim():
            return
    (out / "outdated").mkdir(exist_ok=True)
    folder.move_to(Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-"), dir=out / "outdated"), run.folder))
    shutil.rmtree(out / _WARM_UPS, ignore_errors=True)


def do_runs(order: Order, observer: Observer, between: Callable[[], None] = lambda: None) -> None:
    """In this process."""
    jobs = Jobs(hardware := Hardware(order.device))
    # torch's first optimiser takes seconds to import, which is no method's time.
    torch.optim.SGD([torch.zeros(1)])
    for number, run in enumerate(order.runs, 1):
        folder = folder_of(run, order.out)
        if not folder.claim():
            continue
        with hardware.session(), folder:
            if folder.finished or failure_of(run, order.out):
                continue
            observer.run_started(str(run), number, len(order.runs))
            observer.run_ended(_attempt(run, jobs, folder, order, observer))
        gc.collect()  # plugins and their context refer to each other, and hold whole networks
        between()


def _attempt(run: Run, jobs: Jobs, folder: RunFolder, order: Order, observer: Observer) -> str:
    try:
        choices, checkpoint = run.choices, folder.read_checkpoint()
        if checkpoint:  # it goes on with the defaults that it began with, wherever the data is now
            choices = _stored_choices(run, folder)
        job = jobs.make(choices, observer, checkpoint)
        if checkpoint is None:
            folder.write_config(job.config.tables())
            freshness.record(folder, order.code[run.cell.identity], jobs.data(choices))
        if order.file.peer:
            peer.measure(job, order.out)
        result = train(job, folder, checkpoint, time.perf_counter(), order.out / _WARM_UPS, bench=order.out)
    except (
        Exception,
        SystemExit,
    ) as error:  # an outside plugin may raise anything, and the other runs must go on
        expected = isinstance(error, UsageError | TrainingError)
        reason = " ".join((str(error) if expected else f"{type(error).__name__}: {error}").split())
        folder.write_text(FAILURE, f"{reason}\n" + ("" if expected else f"\n{traceback.format_exc()}"))
        return f"failed: {reason}"
    accuracy = "done" if result.test_accuracy is None else f"{result.test_accuracy:.2%}"
    return f"{accuracy} in {result.seconds:.0f} s"
