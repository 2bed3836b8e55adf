"""Does the runs that a bench's folder lacks. Each is an ordinary run folder, claimed by its lock."""

import gc
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import torch

from nlcore.api import Data, TrainingError, UsageError
from nlcore.apps.bench import freshness, peer
from nlcore.apps.bench.grid import Run
from nlcore.config import Choices, Request, choose, has_weights
from nlcore.engine import Hardware, Job, Observer, Silent, cost, load_data
from nlcore.runs import assemble, train
from nlcore.store import CONFIG, Checkpoint, RunFolder

_WARM_UPS = "warm-ups"
FAILURE = "failure.txt"
"""Its first paragraph is the reason; a traceback may follow."""


def folder_of(run: Run, out: Path) -> RunFolder:
    return RunFolder(out / "runs" / run.folder)


def _source_of(choices: Choices) -> str:
    """Alike for runs that read the same data, the seed aside."""
    run, chosen = choices.run, choices.chosen["data"]
    backbone = choices.plugin("backbone")  # a pretrained one says how image files are read
    framing = (backbone, run.freeze) if backbone and has_weights(backbone) else bool(backbone)
    return repr((chosen.label, chosen.options(), run.labels, run.unlabelled, choices.imbalance, framing))


class _Jobs:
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
    jobs, codes, checksums = _Jobs(hardware), dict[str, int](), dict[str, int]()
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


def do_runs(
    runs: Sequence[Run],
    out: Path,
    hardware: Hardware,
    observer: Observer,
    between: Callable[[], None],
    with_peer: bool,
) -> None:
    jobs = _Jobs(hardware)
    if runs:  # torch's first optimiser takes seconds to import, which is no method's time
        torch.optim.SGD([torch.zeros(1)])
    for number, run in enumerate(runs, 1):
        folder = folder_of(run, out)
        if not folder.claim():
            continue
        with hardware.session(), folder:
            if folder.finished or (folder.path / FAILURE).exists():
                continue
            observer.run_started(str(run), number, len(runs))
            observer.run_ended(_attempt(run, jobs, folder, out, observer, with_peer))
        gc.collect()  # plugins and their context refer to each other, and hold whole networks
        between()


def _attempt(run: Run, jobs: _Jobs, folder: RunFolder, out: Path, observer: Observer, with_peer: bool) -> str:
    try:
        choices, checkpoint = run.choices, folder.read_checkpoint()
        if checkpoint:  # it goes on with the defaults that it began with, wherever the data is now
            choices = _stored_choices(run, folder)
        job = jobs.make(choices, observer, checkpoint)
        if checkpoint is None:
            folder.write_config(job.config.tables())
            freshness.record(folder, choices, jobs.data(choices))
        if with_peer:
            peer.measure(job, out)
        result = train(job, folder, checkpoint, time.perf_counter(), out / _WARM_UPS)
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


def estimate(runs: Sequence[Run], hardware: Hardware) -> tuple[float | None, list[str]]:
    """Seconds on one device for the runs that can start, and why the others cannot."""
    jobs, total, reasons = _Jobs(hardware), 0.0, []
    seconds: dict[object, float] = {}
    steps: dict[object, cost.Step] = {}
    for run in runs:
        shared = repr({key: value for key, value in run.cell.axes.items() if key != "run.noise"})
        kind = (shared, run.cell.method)
        if kind not in seconds:
            try:
                with hardware.session():
                    job = jobs.make(run.choices, Silent(), dry=True)
                    network = (shared, repr(job.config.trained_backbone.plugin), job.context.batch_size)
                    steps[network] = steps.get(network) or cost.timed_step(job)
                seconds[kind], _ = cost.estimate(job, steps[network])
            except UsageError as error:
                seconds[kind] = 0
                reasons.append(str(error))
        total += seconds[kind]
    return None if reasons and not total else total, list(dict.fromkeys(reasons))
