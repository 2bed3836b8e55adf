"""A bench's page: its results first, and from each figure a way to the run behind it."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any
from urllib.parse import quote

from nl_plugins.views.formats import Sheet
from nl_plugins.views.page import static_page
from nl_plugins.views.plots import Plot

_FILES = ("table.csv", "table.md", "table.tex", "records.jsonl")
_MARKS = {"best": "<strong>%s</strong>", "tied": "<em>%s</em>"}

Runs = Sequence[Mapping[str, Any]]
RunsByCell = Mapping[tuple[str, str], Runs]
"""By method and column."""


def bench_page(
    title: str,
    about: str,
    sheets: Sequence[Sheet],
    plots: Mapping[str, Plot],
    cells: Sequence[Mapping[str, Any]],
) -> str:
    runs = {(cell["method"], cell["column"]): cell["runs"] for cell in cells}
    first, *others = (_section(sheet, runs) for sheet in sheets)
    pictures = [_picture(name, plot) for name, plot in plots.items()]
    if plots:
        pictures.append(
            '<p class="faint">Marks are means, and error bars one standard deviation, over the seeds.</p>'
        )
    files = " ".join(
        _link(name, escape(name)) for name in (*_FILES, *(f"plots/{name}.pdf" for name in plots))
    )
    heading = f"<h1>{escape(title)}</h1><p>{escape(about)}</p>"
    parts = [heading, first, *pictures, *others, *_warnings(runs), _all_runs(runs)]
    return static_page("bench", "\n".join([*parts, f'<p class="faint files">Files: {files}</p>']))


def _link(path: str, markup: str) -> str:
    return f'<a href="{escape(quote(path))}">{markup}</a>'


def _seeds(runs: Runs) -> str:
    return ", ".join(_link(run["page"], f"seed {run['seed']}") for run in runs)


def _section(sheet: Sheet, runs: RunsByCell) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        first, *rest = cells
        return f'<tr><{tag} class="name">{first}</{tag}>{"".join(f"<{tag}>{cell}</{tag}>" for cell in rest)}</tr>'

    rows = sheet.cells(escape, _MARKS)
    for (row, column), source in sheet.sources.items():
        if own := runs.get(source):
            rows[row][column] = _link(own[0]["page"], rows[row][column])
    groups = "".join(
        f'<th colspan="{width}" class="group">{escape(name)}</th>' for name, width in sheet.spans()
    )
    head = (groups and f"<tr>{groups}</tr>") + line("th", [*map(escape, sheet.short_header or sheet.header)])
    table = f'<table class="results"><thead>{head}</thead>{"".join(line("td", row) for row in rows)}</table>'
    notes = "".join(
        f'<p class="faint">{escape(note)}</p>' for note in sheet.notes if note not in sheet.warnings
    )
    return (
        f'<h2>{escape(sheet.title)}</h2>{_winners(sheet)}<div class="box scroll whole">{table}</div>{notes}'
    )


def _winners(sheet: Sheet) -> str:
    """In words, since a narrow screen shows only a table's first columns."""
    best: dict[int, list[int]] = {}
    for row, column in sorted(place for place, mark in sheet.marks.items() if mark == "best"):
        best.setdefault(column, []).append(row)
    words = (
        f"{sheet.rows[row][0]}{f' and {len(tied)} more' if tied else ''} with {sheet.rows[row][column]}"
        + (f" on {sheet.header[column]}" if len(best) > 1 else "")
        for column, (row, *tied) in sorted(best.items())
    )
    return f'<p class="winners">Best mean: {escape("; ".join(words))}.</p>' if best else ""


def _picture(name: str, plot: Plot) -> str:
    wide, narrow = (
        f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}" for svg in (plot.svg, plot.narrow_svg)
    )
    source = f'<source media="(max-width: 800px)" srcset="{narrow}">'
    return f'<p><picture>{source}<img class="plot" alt="{escape(name)}" src="{wide}"></picture></p>'


def _warnings(runs: RunsByCell) -> Iterator[str]:
    """Each text once, with all the runs that it is about."""
    places: dict[str, list[str]] = {}
    for (method, column), own in runs.items():
        for text in dict.fromkeys(warning for run in own for warning in run["warnings"]):
            warned = [run for run in own if text in run["warnings"]]
            places.setdefault(text, []).append(f"{escape(f'{method}, {column}')} ({_seeds(warned)})")
    if places:
        yield "<h2>Warnings</h2>"
    for text, where in places.items():
        yield f'<p class="warning">{escape(text)}<br><span class="faint">{"; ".join(where)}</span></p>'


def _all_runs(runs: RunsByCell) -> str:
    items = (
        f"<li>{escape(f'{method}, {column}: ')}{_seeds(own)}</li>"
        for (method, column), own in runs.items()
        if own
    )
    about = '<p class="faint">A figure in a table links to its first seed.</p>'
    return f'<h2>Runs</h2>{about}<ul class="faint">{"".join(items)}</ul>'
