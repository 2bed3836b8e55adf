"""Tables as Markdown, LaTeX and HTML. In each, a name from the user's file stays text."""

import base64
import html
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nl_plugins.views.page import static_page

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


def page(title: str, about: str, sheets: Sequence[Sheet], plots: Mapping[str, bytes]) -> str:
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
    heading = f"<h1>{html.escape(title)}</h1><p>{html.escape(about)}</p>"
    return static_page("bench", "\n".join([heading, tables[0], *pictures, *tables[1:]]))
