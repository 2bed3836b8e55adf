"""Tables as Markdown and LaTeX. In both, a name from the user's file stays text."""

import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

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
    sources: Mapping[tuple[int, int], tuple[str, str]] = {}
    warnings: Sequence[str] = ()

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
