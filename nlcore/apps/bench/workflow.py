"""`nlcore.bench`, which the CLI calls too."""

import json
import logging
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from nlcore.api import UsageError, discover
from nlcore.apps.bench import peer, workers
from nlcore.apps.bench.file import BenchFile
from nlcore.apps.bench.grid import Grid, Run
from nlcore.apps.bench.runner import FAILURE, do_runs, estimate, folder_of, outdated, set_aside
from nlcore.apps.bench.sheets import Sheet, sheets_of
from nlcore.apps.bench.summary import Outcome, records_of, rows_of
from nlcore.config import AnyPath
from nlcore.engine import Hardware, Observer
from nlcore.io import FORMAT_VERSION, csv_text, read_toml
from nlcore.store import FileInUse, RunFolder

_MARKER, _RECORDS, _CSV = "bench-folder.toml", "records.jsonl", "table.csv"
_SECONDS_BETWEEN_DRAWINGS = 120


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


def bench(
    source: AnyPath,
    /,
    *,
    out: AnyPath | None = None,
    shard: str | None = None,
    dry_run: bool = False,
    **overrides: object,
) -> Comparison:
    """Do the runs of a named bench or a bench file that `out` lacks, and write the tables and plots.

    Args:
        source: The bench's name, or a TOML file.
        out: The folder to write, or to go on with. By default, runs/NAME.
        shard: "I/N", to do only that part.
        dry_run: Only count the runs and estimate their time.
        overrides: Keys of a bench file, such as `data`, `seeds`, or `set` with a dict of options; and `device`.

    Example:
        nlcore.bench("mine.toml", seeds=5).rows
    """
    return compare(os.fspath(source), overrides, out, shard, dry_run, Observer())[0]


def compare(
    source: str,
    overrides: Mapping[str, object],
    out: AnyPath | None,
    shard: str | None,
    dry_run: bool,
    observer: Observer,
    crashed: Mapping[str, str] | None = None,
) -> tuple[Comparison, list[Sheet]]:
    """`crashed` says how each run that ended an earlier process of this same call did so."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UsageError("A bench spreads its runs over the GPUs by itself. Start it without a launcher.")
    overrides = dict(overrides)
    hardware = Hardware(device := overrides.pop("device", None))
    file = BenchFile.read(source, overrides)
    folder = RunFolder(Path(out or Path("runs", file.name)))
    grid = _grid(file, folder.path)
    runs = _shard(grid.runs(), shard)
    _require_bench_or_unused(folder)
    with nullcontext() if dry_run or not (folder.path / _MARKER).exists() else folder.turn():
        stale = [*outdated(runs, folder.path, hardware)]
        for run in () if dry_run else stale:
            set_aside(run, folder.path)
    if stale:
        observer.bench_noted(
            f"The data or a plugin's code has changed since {len(stale):,} run(s), so they are to be done again. "
            f"The old ones are kept in {folder.path / 'outdated'}."
        )
    pending = _pending(runs, folder.path, stale if dry_run else ())
    seconds, obstacles = estimate(pending, hardware) if dry_run else (None, [])
    if not dry_run:
        if pending and grid.file.peer:
            peer.require_cleanlab()
        with folder.turn():
            folder.write_text(_MARKER, f"format_version = {FORMAT_VERSION}\n")
        for run in pending:
            if not crashed:
                (folder_of(run, folder.path).path / FAILURE).unlink(missing_ok=True)
            elif str(run) in crashed:
                folder_of(run, folder.path).write_text(FAILURE, f"{crashed[str(run)]}\n")
        observer.folder_opened(folder.path)
        if len(pending) > 1 and device in (None, "auto", "cuda") and len(gpus := workers.local_gpus()) > 1:
            workers.spread([source, overrides, folder.path, shard], gpus)
        else:
            _work(grid, pending, folder, hardware, observer)
    rows, sheets = _report(grid, folder, write=not dry_run)
    left = pending if dry_run else _pending(runs, folder.path)
    broken = {run.folder for run in left if (folder_of(run, folder.path).path / FAILURE).exists()}
    # A search may well try settings that diverge. Such a trial has been spent.
    left = [run for run in left if not (run.cell.drawn and run.folder in broken)]
    failed = sum(run.folder in broken for run in left)
    counts = {"runs": len(runs), "done": len(runs) - len(left), "failed": failed}
    standing = Comparison(rows=rows, out=folder.path, seconds=seconds, obstacles=tuple(obstacles), **counts)
    return standing, sheets


def _grid(file: BenchFile, out: Path) -> Grid:
    """Runs that recorded curves also serve a file that no longer asks for them."""

    def begun(grid: Grid) -> bool:
        return any(folder_of(run, out).path.exists() for run in grid.runs())

    plain = Grid.of(file)
    if "validation.curves" in file.shared or not (out / "runs").exists() or begun(plain):
        return plain
    with_curves = Grid.of(attrs.evolve(file, shared=file.shared | {"validation.curves": True}))
    return with_curves if begun(with_curves) else plain


def work_alone(order: str) -> None:
    """The whole life of one GPU's process."""
    log = logging.getLogger("nlcore.bench")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    source, overrides, out, shard = json.loads(order)
    grid = _grid(BenchFile.read(source, overrides), Path(out))
    _work(grid, _pending(_shard(grid.runs(), shard), Path(out)), RunFolder(Path(out)), Hardware(), Observer())


def _work(grid: Grid, runs: Sequence[Run], folder: RunFolder, hardware: Hardware, observer: Observer) -> None:
    due = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS

    def draw_if_due() -> None:
        nonlocal due
        if (started := time.monotonic()) > due:
            with suppress(FileInUse):  # the runs go on, and the last report tries that file again
                _report(grid, folder, write=True)
            due = started + max(_SECONDS_BETWEEN_DRAWINGS, 50 * (time.monotonic() - started))

    do_runs(runs, folder.path, hardware, observer, draw_if_due, grid.file.peer)


def _pending(runs: Sequence[Run], out: Path, stale: Sequence[Run] = ()) -> list[Run]:
    again = {run.folder for run in stale}
    return [run for run in runs if run.folder in again or not folder_of(run, out).finished]


def _shard(runs: list[Run], shard: str | None) -> list[Run]:
    """Neighbours share a warm-up, so a shard is a block. Part N is part 0, as arrays count from either."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard or "0/1")
    if not match or not 0 < int(match[2]) >= int(match[1]):
        raise UsageError(f"--shard cannot be '{shard}'. Write it as 2/8, counting from 0 or from 1.")
    count = int(match[2])
    index = int(match[1]) % count
    return runs[index * len(runs) // count : (index + 1) * len(runs) // count]


def _require_bench_or_unused(folder: RunFolder) -> None:
    if (folder.path / _MARKER).exists():
        read_toml(folder.path / _MARKER)
        return
    folder.require_unused()
    for name in ("table.md", "table.tex", _CSV, _RECORDS, "plots", "tables"):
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
            _RECORDS: "".join(json.dumps(line) + "\n" for line in records_of(outcomes)).encode(),
        }
        view, tables = (
            discover().function("view of a bench"),
            [attrs.asdict(sheet, recurse=False) for sheet in sheets],
        )
        _update(folder, files | view(grid.file.name, grid.file.about, tables, cells, folder.path))
    return tuple(rows), sheets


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
