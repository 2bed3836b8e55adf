"""Tables as Markdown, LaTeX and HTML. In each, a name from the user's file stays text."""

import base64
import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple
from urllib.parse import quote

from nl_plugins.views.page import static_page

_WARNINGS_SHOWN = 4
_FILES = ("table.csv", "table.md", "table.tex", "records.jsonl")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "\n": " ",
    }
)


class Sheet(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    marks: Mapping[tuple[int, int], str] = {}
    groups: Sequence[str] = ()
    short_header: Sequence[str] = ()
    maths: bool = False

    def cells(
        self, text: Callable[[str], str], styles: Mapping[str, str], formula: str | None = None
    ) -> list[list[str]]:
        """Each as `text` makes it safe, with marks in these styles. `formula` is the style of a name's maths."""

        def cell(row: int, column: int, value: str) -> str:
            parts = re.split(r"\$([^$]+)\$", value) if self.maths and formula and not column else [value]
            own = "".join(
                formula % part if formula and index % 2 else text(part) for index, part in enumerate(parts)
            )
            return styles.get(self.marks.get((row, column), ""), "%s") % own

        return [
            [cell(row, column, value) for column, value in enumerate(line)]
            for row, line in enumerate(self.rows)
        ]

    @property
    def slug(self) -> str:
        return re.sub(r"[^a-z0-9.]+", "-", self.title.lower()).strip("-")

    def spans(self) -> list[tuple[str, int]]:
        return [(name, len([*same])) for name, same in groupby(self.groups)]


def markdown(sheets: Sequence[Sheet]) -> str:
    def text(value: str) -> str:
        return re.sub(r"([\\`*_\[\]|#~$])", r"\\\1", html.escape(re.sub(r"\s+", " ", value), quote=False))

    blocks = []
    for sheet in sheets:
        rule = ["---"] + ["---:"] * (len(sheet.header) - 1)
        rows = sheet.cells(text, {"best": "**%s**", "tied": "*%s*"}, "$%s$")
        lines = (f"| {' | '.join(line)} |" for line in ([*map(text, sheet.header)], rule, *rows))
        blocks += [
            f"## {text(sheet.title)}",
            "\n".join(lines),
            "\n".join(f"- {text(note)}" for note in sheet.notes),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def tabular(sheet: Sheet) -> list[str]:
    def text(value: str) -> str:
        return re.sub(r"(?<![\w:])-(?=\d)", "$-$", value.translate(_LATEX))

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def groups(sheet: Sheet) -> list[str]:
        spans, ends = sheet.spans(), accumulate(width for _, width in sheet.spans())
        rules = (
            rf"\cmidrule(lr){{{end - width + 1}-{end}}}"
            for (name, width), end in zip(spans, ends, strict=True)
            if name
        )
        return (
            [line(rf"\multicolumn{{{width}}}{{c}}{{{text(name)}}}" for name, width in spans), "".join(rules)]
            if spans
            else []
        )

    rows = sheet.cells(text, {"best": r"\textbf{%s}", "tied": r"\textit{%s}"}, "$%s$")
    return [
        rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
        r"\toprule",
        *groups(sheet),
        line(map(text, sheet.short_header or sheet.header)),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}%",
    ]


def bare_latex(sheet: Sheet) -> str:
    """For a float whose caption is the author's. The notes are comments, for that caption."""
    return "\n".join([*(f"% {' '.join(note.split())}" for note in sheet.notes), *tabular(sheet), ""])


def latex(sheets: Sequence[Sheet]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for sheet in sheets:
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{sheet.title.translate(_LATEX)}}}",
            rf"\label{{tab:{sheet.slug}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *tabular(sheet),
            "}",
            rf"\par\smallskip\footnotesize\raggedright {' '.join(sheet.notes).translate(_LATEX)}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def _link(path: str, text: str) -> str:
    return f'<a href="{html.escape(quote(path))}">{html.escape(text)}</a>'


def _warnings(cells: Sequence[Mapping[str, Any]]) -> list[str]:
    """The first of each method under each condition. Its runs' own pages have the rest."""
    lines = []
    for cell in cells:
        if warned := [run for run in cell["runs"] if run["warnings"]]:
            seeds = ", ".join(_link(run["page"], f"seed {run['seed']}") for run in warned)
            where, text = (
                html.escape(each)
                for each in (f"{cell['method']}, {cell['column']}", warned[0]["warnings"][0])
            )
            lines.append(f'<p class="warning"><strong>{where}</strong> ({seeds}): {text}</p>')
    rest = lines[_WARNINGS_SHOWN:]
    return lines[:_WARNINGS_SHOWN] + (
        [f"<details><summary>{len(rest)} more</summary>{''.join(rest)}</details>"] if rest else []
    )


def _runs(cells: Sequence[Mapping[str, Any]]) -> str:
    items = (
        html.escape(f"{cell['method']}, {cell['column']}: ")
        + ", ".join(_link(run["page"], f"seed {run['seed']}") for run in cell["runs"])
        for cell in cells
        if cell["runs"]
    )
    return f"<h2>Runs</h2><ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"


def page(
    title: str,
    about: str,
    sheets: Sequence[Sheet],
    plots: Mapping[str, bytes],
    cells: Sequence[Mapping[str, Any]],
) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        first, *rest = cells
        return f'<tr><{tag} class="name">{first}</{tag}>{"".join(f"<{tag}>{cell}</{tag}>" for cell in rest)}</tr>'

    def table(sheet: Sheet) -> str:
        groups = "".join(
            f'<th colspan="{width}" class="group">{html.escape(name)}</th>' for name, width in sheet.spans()
        )
        head = (groups and f"<tr>{groups}</tr>") + line(
            "th", [*map(html.escape, sheet.short_header or sheet.header)]
        )
        rows = sheet.cells(html.escape, {"best": "<strong>%s</strong>", "tied": "<em>%s</em>"})
        return f"<thead>{head}</thead>{''.join(line('td', row) for row in rows)}"

    tables = [
        f'<h2>{html.escape(sheet.title)}</h2><div class="box scroll"><table class="results">'
        f"{table(sheet)}</table></div>"
        + "".join(f'<p class="faint">{html.escape(note)}</p>' for note in sheet.notes)
        for sheet in sheets
    ]
    pictures = [
        f'<p><img class="plot" alt="{html.escape(name)}" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"></p>'
        for name, svg in plots.items()
    ]
    files = " ".join(_link(name, name) for name in (*_FILES, *(f"plots/{name}.pdf" for name in plots)))
    heading = [f"<h1>{html.escape(title)}</h1>", *_warnings(cells), f"<p>{html.escape(about)}</p>"]
    heading.append(f'<p class="faint files">Files: {files}</p>')
    pictures += [
        '<p class="faint">Marks are means, and error bars one standard deviation, over the seeds.</p>'
    ] * bool(plots)
    return static_page("bench", "\n".join([*heading, tables[0], *pictures, *tables[1:], _runs(cells)]))
