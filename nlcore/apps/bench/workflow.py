"""`nlcore.bench`, which the CLI calls too."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from nlcore.api import UsageError, discover, suggestion
from nlcore.apps.bench import freshness, peer
from nlcore.apps.bench import slurm as slurm_jobs
from nlcore.apps.bench.file import BenchFile
from nlcore.apps.bench.grid import Grid, Run
from nlcore.apps.bench.picking import runs_named, shard_of
from nlcore.apps.bench.runner import FAILURE, Order, do_runs, failure_of, folder_of, outdated, set_aside
from nlcore.apps.bench.sheets import Sheet, sheets_of
from nlcore.apps.bench.summary import Outcome, records_of, rows_of, trials_of
from nlcore.apps.bench.timing import timed
from nlcore.apps.bench.workers import work_in_processes
from nlcore.config import AnyPath
from nlcore.engine import Hardware, NeedsDownload, Observer, is_launched, offline
from nlcore.io import FORMAT_VERSION, csv_text, read_toml
from nlcore.store import FileInUse, RunFolder

_MARKER, _RECORDS, _TRIALS, _CSV = "bench-folder.toml", "records.jsonl", "trials.jsonl", "table.csv"
_SECONDS_BETWEEN_DRAWINGS = 120
_EXECUTORS, DEFAULT_EXECUTOR = ("local", "inline", "slurm"), "local"


@attrs.frozen(kw_only=True, eq=False)
class Comparison:
    """Where a bench stands. The counts are of runs: this shard's, if there is one."""

    rows: tuple[Mapping[str, Any], ...] = attrs.field(repr=False)
    """The lines of `table.csv`."""
    out: Path
    runs: int
    done: int
    failed: int
    seconds: float | None = None
    """After a dry run: roughly how long the rest takes on one device, leaving out runs that cannot start."""
    obstacles: tuple[str, ...] = ()
    """After a dry run: why some runs cannot start."""
    not_downloaded: int = 0
    """After a dry run: the runs that `seconds` leaves out, since their data or weights need a download."""


@attrs.frozen(kw_only=True)
class Call:
    """Which of a bench's runs to do, and where. `bench` explains each."""

    out: AnyPath | None = None
    only: Sequence[str] = ()
    shard: str | None = None
    dry_run: bool = False
    executor: str | None = None
    jobs: int | None = None
    slurm: Mapping[str, object] = attrs.Factory(dict)

    def __attrs_post_init__(self) -> None:
        if self.executor and self.executor not in _EXECUTORS:
            raise UsageError(
                f"There is no executor '{self.executor}'. {suggestion(self.executor, _EXECUTORS)}"
            )
        if self.executor != "slurm" and (self.jobs is not None or self.slurm):
            raise UsageError("--jobs and --slurm are for a cluster. Add --executor slurm.")
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"--jobs must be 1 or more, not {self.jobs}.")


def bench(
    source: AnyPath,
    /,
    *,
    out: AnyPath | None = None,
    only: str | Sequence[str] = (),
    shard: str | None = None,
    dry_run: bool = False,
    executor: str | None = None,
    jobs: int | None = None,
    slurm: Mapping[str, object] | None = None,
    **overrides: object,
) -> Comparison:
    """Do the runs of a named bench or a bench file that `out` lacks, and write the tables and plots.

    Args:
        source: The bench's name, or a TOML file.
        out: The folder to write, or to go on with. By default, runs/NAME.
        only: Names of the methods or columns to do, in which `*` stands for anything.
        shard: "I/N", to do only that part.
        dry_run: Only count the runs and estimate their time. It downloads nothing.
        executor: `local`, the default: a process for each GPU. `slurm`: a cluster's jobs. `inline`: this process,
            for a debugger.
        jobs: With `slurm`, the most jobs to divide the runs among; 20 by default.
        slurm: Options of sbatch, such as `{"gres": "gpu:1", "time": 240}`.
        overrides: Keys of a bench file, such as `data`, `seeds`, or `set` with a dict of options; and `device`.

    Example:
        nlcore.bench("mine.toml", seeds=5).rows
    """
    patterns = [only] if isinstance(only, str) else only
    call = Call(
        out=out, only=patterns, shard=shard, dry_run=dry_run, executor=executor, jobs=jobs, slurm=slurm or {}
    )
    return compare(os.fspath(source), overrides, call, Observer())[0]


def compare(
    source: str, overrides: Mapping[str, object], call: Call, observer: Observer
) -> tuple[Comparison, list[Sheet]]:
    if is_launched():
        raise UsageError(
            "A bench spreads its runs over the GPUs by itself. Start it without a launcher, or by srun --mpi=none."
        )
    overrides = dict(overrides)
    device = overrides.pop("device", None)
    # A login node lacks the jobs' devices.
    hardware = Hardware(None if call.executor == "slurm" else device)
    file = BenchFile.read(source, overrides)
    folder = RunFolder(Path(call.out or Path("runs", file.name)))
    grid = _grid(file, folder.path)
    runs = shard_of(runs_named(grid, call.only), call.shard)
    _require_bench_or_unused(folder)
    if call.dry_run:
        return _dry_run(grid, runs, folder, hardware, observer), []
    with folder.turn() if (folder.path / _MARKER).exists() else nullcontext():
        for run in _stale(runs, folder.path, hardware, observer):
            set_aside(run, folder.path)
    pending = _pending(runs, folder.path)
    if pending and grid.file.peer:
        peer.require_cleanlab()
    if pending and call.executor == "slurm":
        slurm_jobs.require_slurm()
    with folder.turn():
        folder.write_text(_MARKER, f"format_version = {FORMAT_VERSION}\n")
    for run in pending:
        (folder_of(run, folder.path).path / FAILURE).unlink(missing_ok=True)
    observer.folder_opened(folder.path)
    if pending:
        cells = {run.cell.identity: run.cell for run in pending}
        code = {identity: freshness.code_checksum(cell.choices) for identity, cell in cells.items()}
        order = Order(grid.file, pending, folder.path.absolute(), device, code)
        _execute(order, call, hardware, observer, _redrawing(grid, folder))
    rows, sheets = _report(grid, folder, write=True)
    return _standing(rows, runs, _pending(runs, folder.path), folder.path), sheets


def _execute(
    order: Order, call: Call, hardware: Hardware, observer: Observer, between: Callable[[], None]
) -> None:
    match call.executor or DEFAULT_EXECUTOR:
        case "inline":
            do_runs(order, observer, between)
        case "local":
            work_in_processes(order, observer, between)
        case "slurm":  # timing also downloads the data, which a compute node often cannot
            costs = timed(order.runs, hardware).seconds
            slurm_jobs.work_on_slurm(
                order, costs, call.jobs or slurm_jobs.JOBS, call.slurm, observer, between
            )


def _dry_run(
    grid: Grid, runs: Sequence[Run], folder: RunFolder, hardware: Hardware, observer: Observer
) -> Comparison:
    with offline(NeedsDownload("It needs a download, which a dry run never starts.")):
        pending = _pending(runs, folder.path, _stale(runs, folder.path, hardware, observer))
        timing = timed(pending, hardware)
    standing = _standing(_report(grid, folder, write=False)[0], runs, pending, folder.path)
    return attrs.evolve(
        standing, seconds=timing.total, obstacles=timing.obstacles, not_downloaded=timing.not_downloaded
    )


def _stale(runs: Sequence[Run], out: Path, hardware: Hardware, observer: Observer) -> list[Run]:
    if stale := [*outdated(runs, out, hardware)]:
        observer.bench_noted(
            f"The data or a plugin's code has changed since {len(stale):,} run(s), so they are to be done again. "
            f"The old ones are kept in {out / 'outdated'}."
        )
    return stale


def _standing(
    rows: tuple[Mapping[str, Any], ...], runs: Sequence[Run], left: Sequence[Run], out: Path
) -> Comparison:
    broken = {run.folder for run in left if failure_of(run, out)}
    # A search may well try settings that diverge. Such a trial has been spent.
    left = [run for run in left if not (run.cell.drawn and run.folder in broken)]
    failed = sum(run.folder in broken for run in left)
    return Comparison(rows=rows, out=out, runs=len(runs), done=len(runs) - len(left), failed=failed)


def _grid(file: BenchFile, out: Path) -> Grid:
    """Runs that recorded curves also serve a file that no longer asks for them."""

    def begun(grid: Grid) -> bool:
        return any(folder_of(run, out).path.exists() for run in grid.runs())

    plain = Grid.of(file)
    if "validation.curves" in file.shared or not (out / "runs").exists() or begun(plain):
        return plain
    with_curves = Grid.of(attrs.evolve(file, shared=file.shared | {"validation.curves": True}))
    return with_curves if begun(with_curves) else plain


def _redrawing(grid: Grid, folder: RunFolder) -> Callable[[], None]:
    """A function that writes the tables so far, now and then."""
    due = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS

    def draw_if_due() -> None:
        nonlocal due
        if (started := time.monotonic()) > due:
            with suppress(FileInUse):  # the runs go on, and the last report tries that file again
                _report(grid, folder, write=True)
            due = started + max(_SECONDS_BETWEEN_DRAWINGS, 50 * (time.monotonic() - started))

    return draw_if_due


def _pending(runs: Sequence[Run], out: Path, stale: Sequence[Run] = ()) -> list[Run]:
    again = {run.folder for run in stale}
    return [run for run in runs if run.folder in again or not folder_of(run, out).finished]


def _require_bench_or_unused(folder: RunFolder) -> None:
    if (folder.path / _MARKER).exists():
        read_toml(folder.path / _MARKER)
        return
    folder.require_unused()
    for name in ("table.md", "table.tex", _CSV, _RECORDS, _TRIALS, "plots", "tables"):
        if (folder.path / name).exists():
            raise UsageError(
                f"{folder.path} is no bench's folder, and its {name} would be overwritten. Name another --out."
            )


def _report(
    grid: Grid, folder: RunFolder, *, write: bool
) -> tuple[tuple[Mapping[str, Any], ...], list[Sheet]]:
    def read() -> tuple[list[Outcome], list[dict[str, Any]]]:
        outcomes = [Outcome.read(cell, grid.file.seeds, folder.path) for cell in grid.cells]
        return outcomes, rows_of(grid, outcomes)

    if not write:
        return tuple(read()[1]), []
    with folder.turn():  # read inside, so that of several shards the last to write has seen the most
        outcomes, rows = read()
        sheets = sheets_of(grid, outcomes, rows)
        cells = [each.for_a_view(row, grid.file.plots) for each, row in zip(outcomes, rows, strict=True)]
        rounded = ([round(v, 4) if isinstance(v, float) else v for v in row.values()] for row in rows)
        files: dict[str, bytes | None] = {
            _CSV: csv_text([rows[0], *rounded]).encode(),
            _RECORDS: _json_lines(records_of(outcomes)),
        }
        if grid.file.trials > 1:
            files[_TRIALS] = _json_lines(trials_of(outcomes))
        view, tables = (
            discover().function("view of a bench"),
            [attrs.asdict(sheet, recurse=False) for sheet in sheets],
        )
        _update(folder, files | view(grid.file.name, grid.file.about, tables, cells, folder.path))
    return tuple(rows), sheets


def _json_lines(lines: Sequence[Mapping[str, Any]]) -> bytes:
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def _update(folder: RunFolder, files: Mapping[str, bytes | None]) -> None:
    """None removes a file. One that another program holds open does not keep the others from being written."""
    held = []
    for name, content in files.items():
        try:
            if content is None:
                folder.remove(name)
            else:
                folder.write(name, partial(Path.write_bytes, data=content))
        except FileInUse as error:
            held.append(str(error))
    if held:
        raise FileInUse("\n".join([*held, "Every finished run is kept."]))
