"""Plots that follow from the grid: accuracy by method and against each swept number, and metrics by epoch."""

import io
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.hashsalt": "nl",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_BY_METHOD, _BY_OPTION, _BY_EPOCH, _T_ERROR = "accuracy", "accuracy-by-", "-by-epoch", "transition-error"
_MOST_PANELS, _MOST_LEVELS, _MOST_METHODS = 30, 8, 60
_PALETTE = [*matplotlib.colormaps["tab10"](range(10)), *matplotlib.colormaps["tab20b"](range(0, 20, 4))]
_MARKERS = "osD^vPX"
_NARROW = 3.9  # inches, which a phone shows at about their true size
_CHARACTERS_AN_INCH = 13


@attrs.frozen
class Cell:
    """One method under one condition."""

    row: Mapping[str, Any]
    """Its line of table.csv."""
    family: str
    """The method's name in the file, without the values of `swept`."""
    swept: Mapping[str, Any]
    axes: Mapping[str, tuple[Any, str]]
    """The values that make its column, each with its words."""
    curves: Mapping[str, tuple[str, Sequence[Sequence[float]]]]
    """By metric: its title, and its values by seed and epoch."""
    method: str
    column: str
    runs: Sequence[Mapping[str, Any]]
    """Each with its `seed`, the path of its `page`, and its `warnings`."""


Lines = list[tuple[Cell, Mapping[str, Any]]]


@attrs.frozen
class Plot:
    pdf: bytes
    svg: bytes
    narrow_svg: bytes
    """With its panels one below the other."""


@attrs.frozen
class _Layout:
    names: Sequence[str]
    """Of all that a line may stand for, so that each keeps its colour and its marker in every plot."""
    is_narrow: bool

    def style(self, name: str) -> dict[str, Any]:
        index = self.names.index(name)
        return {
            "color": _PALETTE[index % len(_PALETTE)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "label": name,
        }

    def panels(
        self, titles: Sequence[str], x: str, y: str, size: tuple[float, float] = (3.6, 2.9)
    ) -> tuple[Figure, Iterator[tuple[str, Axes]]]:
        titles = list(dict.fromkeys(titles))[:_MOST_PANELS]
        across = 1 if self.is_narrow else 2 if len(titles) == 4 or size[0] > 4 else 3
        across = min(across, len(titles))
        down, width = (
            math.ceil(len(titles) / across),
            _NARROW if self.is_narrow else max(5.5, size[0] * across),
        )
        figure = Figure((width, size[1] * down), layout="constrained")
        panels = [
            figure.add_subplot(
                down, across, index + 1, title=_wrapped(title, width / across / 1.6), xlabel=x, ylabel=y
            )
            for index, title in enumerate(titles)
        ]
        return figure, zip(titles, panels, strict=True)


def plots_of(cells: Sequence[Cell]) -> dict[str, Plot]:
    tested = [(_as_sweep(cell), cell.row) for cell in cells if cell.row["accuracy"] is not None]
    options = dict.fromkeys(option for cell, _ in tested if (option := _swept_number(cell)))
    drawers: dict[str, Callable[[_Layout], Figure]] = {
        f"{_BY_OPTION}{_slug(option)}": partial(_sweep, option, tested) for option in options
    }
    if 1 < len({row["method"] for _, row in tested}) <= _MOST_METHODS:
        drawers[_BY_METHOD] = partial(_by_method, [row for _, row in tested])
    for metric in cells[0].curves:
        if curved := [cell for cell in cells if cell.curves[metric][1]]:
            name = _T_ERROR if metric == "transition_error" else f"{_slug(metric)}{_BY_EPOCH}"
            drawers[name] = partial(_curves, curved, metric)
    names = [*dict.fromkeys(getattr(cell, key) for key in ("method", "family", "column") for cell in cells)]
    plots = {}
    with matplotlib.rc_context(_STYLE):
        for name, draw in drawers.items():
            wide, narrow = draw(_Layout(names, is_narrow=False)), draw(_Layout(names, is_narrow=True))
            plots[name] = Plot(
                _saved(wide, "pdf", "CreationDate"),
                _saved(wide, "svg", "Date"),
                _saved(narrow, "svg", "Date"),
            )
    return plots


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, round(inches * _CHARACTERS_AN_INCH), max_lines=4)


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:100]


def is_plot(path: Path) -> bool:
    return path.suffix in (".pdf", ".svg") and bool(
        re.fullmatch(f"{_BY_METHOD}|{_BY_OPTION}[a-z0-9-]+|[a-z0-9-]+{_BY_EPOCH}|{_T_ERROR}", path.stem)
    )


def _as_sweep(cell: Cell) -> Cell:
    """A list of numbers at the top of the file sweeps every method, so it is an x axis and not a panel each."""
    numbers = {key: value for key, (value, _) in cell.axes.items() if type(value) in (int, float)}
    if cell.swept or len(numbers) != 1:
        return cell
    rest = [words for key, (_, words) in cell.axes.items() if key not in numbers]
    return attrs.evolve(cell, swept=numbers, column=", ".join(rest))


def _swept_number(cell: Cell) -> str | None:
    """Options of one name share a plot, as two methods' sigma do."""
    numbers = [key for key, value in cell.swept.items() if type(value) in (int, float)]
    return numbers[0].rpartition(".")[2] if len(numbers) == len(cell.swept) == 1 else None


def _with_legend(figure: Figure) -> Figure:
    """Below the panels, which keep their size however many names there are."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    width, height = figure.get_size_inches()
    labels = [_wrapped(label, width - 0.8) for label in handles]
    longest = max(len(line) for label in labels for line in label.splitlines())
    across = max(1, min(len(labels), int(width / (0.7 + longest / _CHARACTERS_AN_INCH))))
    lines = math.ceil(len(labels) / across) + sum(label.count("\n") for label in labels)
    figure.set_size_inches(width, height + 0.2 * lines)
    figure.legend(handles.values(), labels, loc="outside lower center", frameon=False, ncols=across)
    return figure


def _by_method(rows: Sequence[Mapping[str, Any]], layout: _Layout) -> Figure:
    """The gap between a method's two marks is what the choice of epoch saves it from."""
    methods = list(dict.fromkeys(row["method"] for row in rows))
    names = [_wrapped(method, 1.7 if layout.is_narrow else 2.7) for method in methods]
    height = 1 + len(methods) * (0.08 + 0.15 * max(name.count("\n") + 1 for name in names))
    figure, panels = layout.panels([row["column"] for row in rows], "Test accuracy (%)", "", (5.5, height))
    for column, axes in panels:
        for row in (row for row in rows if row["column"] == column):
            colour, place = layout.style(row["method"])["color"], methods.index(row["method"])
            for key, offset, fill in (("accuracy", -0.12, colour), ("last", 0.12, "white")):
                deviation = row[f"{key}_std"] or 0
                axes.errorbar(
                    row[key], place + offset, xerr=deviation, fmt="o", markersize=4.5, color=colour, mfc=fill
                )
        axes.set_yticks(range(len(methods)), names)
        axes.set_ylim(len(methods) - 0.4, -0.6)
        axes.grid(axis="y", alpha=0.3)
    for label, fill in (("Epoch kept", "grey"), ("Last epoch", "white")):
        figure.axes[0].plot([], [], "o", markersize=4.5, color="grey", mfc=fill, label=label)
    return _with_legend(figure)


def _sweep(option: str, tested: Lines, layout: _Layout) -> Figure:
    swept = [(cell, row) for cell, row in tested if _swept_number(cell) == option]
    levels = list(dict.fromkeys(cell.method for cell, _ in tested if not cell.swept))[:_MOST_LEVELS]
    families = list(dict.fromkeys(cell.family for cell, _ in swept))
    figure, panels = layout.panels([cell.column for cell, _ in swept], option, "Test accuracy (%)")
    for column, axes in panels:
        for family in families:
            points = sorted(
                (*cell.swept.values(), row["accuracy"], row["accuracy_std"] or 0)
                for cell, row in swept
                if (cell.column, cell.family) == (column, family)
            )
            if points:
                values, means, deviations = zip(*points, strict=True)
                axes.errorbar(values, means, deviations, markersize=4, capsize=2, **layout.style(family))
        for cell, row in tested:
            if cell.column == column and cell.method in levels:
                colour = layout.style(cell.method)["color"]
                axes.axhline(row["accuracy"], linestyle="--", linewidth=1, color=colour, label=cell.method)
        _scale(axes, sorted({value for cell, _ in swept for value in cell.swept.values()}))
    return _with_legend(figure)


def _scale(axes: Axes, values: Sequence[float]) -> None:
    smallest = min((value for value in values if value > 0), default=math.inf)
    if values[-1] >= 20 * smallest:
        axes.set_xscale("symlog", linthresh=smallest, linscale=0.5)
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.minorticks_off()
        axes.set_xlim(0.7 * values[0] if values[0] > 0 else values[0] - 0.3 * smallest, 1.4 * values[-1])


def _curves(cells: Sequence[Cell], metric: str, layout: _Layout) -> Figure:
    """Whichever there are more of, methods or columns, share their axes."""
    columns, methods = [cell.column for cell in cells], [cell.method for cell in cells]
    titles, labels = sorted((columns, methods), key=lambda names: len(set(names)))
    figure, panels = layout.panels(titles, "Epochs that recorded it", cells[0].curves[metric][0])
    for panel, axes in panels:
        for cell, title, label in zip(cells, titles, labels, strict=True):
            if title == panel:
                curve = [np.mean(values) for values in zip(*cell.curves[metric][1], strict=False)]
                axes.plot(range(1, len(curve) + 1), curve, markersize=3, **layout.style(label))
        if axes is not figure.axes[0]:
            axes.sharey(figure.axes[0])
            axes.autoscale()
        axes.locator_params("x", integer=True)
    return _with_legend(figure)


def _saved(figure: Figure, kind: str, date_field: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={date_field: None})
    return buffer.getvalue()
