"""Tables as Markdown, LaTeX and HTML. In each, a name from the user's file stays text."""

import base64
import html
import re
from collections.abc import Mapping, Sequence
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
        "†": r"\dag{}",
        "\n": " ",
    }
)


class Sheet(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def markdown(sheets: Sequence[Sheet]) -> str:
    def text(value: str) -> str:
        return re.sub(r"([\\`*_\[\]|#~$])", r"\\\1", html.escape(" ".join(value.split()), quote=False))

    blocks = []
    for sheet in sheets:
        rule = ["---"] + ["---:"] * (len(sheet.header) - 1)
        lines = (f"| {' | '.join(map(text, line))} |" for line in (sheet.header, rule, *sheet.rows))
        blocks += [
            f"## {text(sheet.title)}",
            "\n".join(lines),
            "\n".join(f"- {text(note)}" for note in sheet.notes),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(sheets: Sequence[Sheet]) -> str:
    def line(cells: Sequence[str]) -> str:
        signed = (re.sub(r"(?<![\w:])-(?=\d)", "$-$", cell.translate(_LATEX)) for cell in cells)
        return " & ".join(signed) + r" \\"

    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for sheet in sheets:
        lines += [r"\begin{table}", r"\centering\small", rf"\caption{{{sheet.title.translate(_LATEX)}}}"]
        lines += [
            rf"\label{{tab:{re.sub(r'[^a-z0-9.]+', '-', sheet.title.lower())}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
            r"\toprule",
            line(sheet.header),
            r"\midrule",
        ]
        lines += [*map(line, sheet.rows), r"\bottomrule", r"\end{tabular}}"]
        lines += [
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
        first, *rest = map(html.escape, cells)
        return f'<tr><{tag} class="name">{first}</{tag}>{"".join(f"<{tag}>{cell}</{tag}>" for cell in rest)}</tr>'

    tables = [
        f'<h2>{html.escape(sheet.title)}</h2><div class="box scroll"><table class="results">'
        f"<thead>{line('th', sheet.header)}</thead>{''.join(line('td', row) for row in sheet.rows)}</table></div>"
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
