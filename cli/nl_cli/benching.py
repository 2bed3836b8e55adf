"""`nl bench` on the terminal."""

import time
from collections.abc import Mapping
from typing import Any

from rich.table import Table

from nl_cli.display import Display
from nl_cli.terminal import duration, facts, out, say, text
from nl_cli.training import watched
from nlcore import Comparison
from nlcore.apps.bench.sheets import Sheet
from nlcore.apps.bench.workflow import Call, compare
from nlcore.store import REPORT


class _BenchDisplay(Display):
    """A line for each run, and bars only for the one under way. Its notes stay in its own folder."""

    logs_each_stage = False

    def run_started(self, name: str, number: int, count: int) -> None:
        super().run_started(name, number, count)
        self._last_line = time.monotonic()

    def bench_noted(self, message: str) -> None:
        say(message)

    def run_ended(self, outcome: str) -> None:
        for task in self._bars.task_ids:
            self._bars.remove_task(task)
        say(f"{self._run}: {outcome}")

    def noted(self, message: str) -> None:
        pass

    def warned(self, message: str) -> None:
        pass

    def way_on(self) -> str:
        return "The same command goes on from here."


def show(source: str, overrides: Mapping[str, Any], call: Call) -> None:
    comparison, sheets = watched(lambda display: compare(source, overrides, call, display), _BenchDisplay())
    if sheets:
        out.print(_table(sheets[0]), crop=False)
        out.print(text("\n".join(sheets[0].notes) + "\n", "dim"))
    out.print(_standing(comparison, call.dry_run))
    if comparison.failed and not call.dry_run:
        raise SystemExit(1)


def _table(sheet: Sheet) -> Table:
    width = sum(max(map(len, column)) + 2 for column in zip(sheet.header, *sheet.rows, strict=True))
    table = Table(
        title=text(sheet.title, "bold"), title_justify="left", box=None, pad_edge=False, width=width
    )
    for index, name in enumerate(sheet.header):
        table.add_column(text(name), justify="right" if index else "left", overflow="fold")
    for row, cells in enumerate(sheet.rows):
        styles = (
            {"best": "bold", "tied": "italic"}.get(sheet.marks.get((row, index), ""), "")
            for index in range(len(cells))
        )
        table.add_row(*map(text, cells, styles))
    return table


def _standing(comparison: Comparison, dry_run: bool) -> Table:
    counts = f"{comparison.runs:,}, of which {comparison.done:,} are done"
    rows = [("Runs", counts + (f" and {comparison.failed:,} failed" if comparison.failed else ""))]
    if not dry_run:
        return facts([*rows, ("Saved in", f"{comparison.out}; open its {REPORT}")])
    seconds = comparison.seconds
    if seconds is None:
        rows.append(("Time", "unknown"))
    else:
        rows.append(
            ("Time", f"about {duration(seconds)} of plain steps on one device; methods' own work adds to it")
        )
    if comparison.not_downloaded:
        rows.append(
            ("Not timed", f"{comparison.not_downloaded:,} run(s), whose data or weights need a download")
        )
    return facts(rows + [("Cannot start", obstacle) for obstacle in comparison.obstacles])
