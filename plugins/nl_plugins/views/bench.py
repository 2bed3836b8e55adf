"""A bench's tables, plots and page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nl_plugins.views import formats
from nl_plugins.views.bench_page import bench_page
from nl_plugins.views.plots import Cell, is_plot, plots_of


def bench_files(
    name: str, about: str, tables: Sequence[Mapping[str, Any]], cells: Sequence[Mapping[str, Any]], out: Path
) -> dict[str, bytes | None]:
    """By path within `out`. None stands for a plot of runs that the bench no longer asks for."""
    sheets, plots = [formats.Sheet(**table) for table in tables], plots_of([Cell(**cell) for cell in cells])
    page = bench_page(name, about, sheets, plots, cells)
    texts = {"table.md": formats.markdown(sheets), "table.tex": formats.latex(sheets), "report.html": page}
    for sheet in sheets:
        path = f"tables/{sheet.slug[:200]}"
        while f"{path}.tex" in texts:  # titles that differ only in signs
            path += "-"
        texts[f"{path}.tex"] = formats.bare_latex(sheet)
    files: dict[str, bytes | None] = {
        f"plots/{path.name}": None for path in out.glob("plots/*") if is_plot(path)
    }
    for stem, plot in plots.items():
        files |= {f"plots/{stem}.pdf": plot.pdf, f"plots/{stem}.svg": plot.svg}
    return files | {path: text.encode() for path, text in texts.items()}
