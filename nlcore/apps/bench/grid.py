"""Spreads a bench file into cells, and refuses a mistake in any of them before one trains."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import product

import attrs

from nlcore.api import UsageError, discover, suggestion
from nlcore.apps.bench.file import MOST_RUNS, BenchFile, Settings
from nlcore.apps.bench.search import drawn
from nlcore.config import KINDS, SECTIONS, Choices, Layer, Request, choose
from nlcore.store import without_folders

_SELF_EXPLAINING = ("data", "noise", "backbone", "label_column", "estimator", "utilizer", "strategy")
_OF_PREDICTORS = ("predictor", "member")
_WITHOUT_EFFECT = ("data_dir", "workers", "trackers")
_OF_THE_PROBLEM = (
    "run.data",
    "run.noise",
    "run.labels",
    "label_column",
    "group_column",
    "time_column",
    "validation.fraction",
    "data.imbalance",
)


@attrs.frozen(eq=False)
class Cell:
    """One method under one condition: a run for each seed."""

    column: str
    method: str
    family: str
    """The method's name in the file. With the values of `swept`, it makes `method`."""
    swept: Settings
    axes: Settings
    """The values of the lists at the top of the file, which make `column`."""
    settings: Settings
    choices: Choices
    identity: str
    """A hash of all that the cell asks for. Its names, and other methods' options, are no part of it."""
    code_checksums: dict[str, int]
    drawn: Settings = attrs.Factory(dict)
    """What a search has changed, if this is one of its trials."""
    variants: list["Cell"] = attrs.Factory(list)

    @property
    def trials(self) -> list["Cell"]:
        """A search starts with the method as it is written."""
        others = {each.identity: each for each in self.variants if each.identity != self.identity}
        return [self, *others.values()]

    @property
    def plugins(self) -> tuple[str, ...]:
        labels = map(self.choices.label, ("strategy", "estimator", "utilizer"))
        implied = discover().default("strategy for a pair")
        return tuple(label for label in labels if label and label != implied)

    def setting(self, key: str) -> str:
        return str(self.settings.get(key, "none"))


@attrs.frozen
class Run:
    cell: Cell
    seed: int

    @property
    def folder(self) -> str:
        words = re.sub(r"[^a-z0-9]+", "-", "-".join(self.cell.plugins).lower())[:60]
        return f"{words}-{self.cell.identity}-seed{self.seed}"

    @property
    def choices(self) -> Choices:
        return attrs.evolve(self.cell.choices, run=attrs.evolve(self.cell.choices.run, seed=self.seed))

    def __str__(self) -> str:
        trial = f" with {named(self.cell.drawn)}" if self.cell.drawn else ""
        return f"{self.cell.method}{trial}; {self.cell.column}; seed {self.seed}"


@attrs.frozen
class Grid:
    file: BenchFile
    cells: list[Cell]

    @classmethod
    def of(cls, file: BenchFile) -> "Grid":
        count = file.trials * len(file.seeds) * _size(file.shared) * sum(map(_size, file.methods.values()))
        if count > MOST_RUNS:
            raise UsageError(f"This grid has {count:,} runs, and nl takes up to {MOST_RUNS:,}. Divide it.")
        cells = [
            _searched(file, _cell(file, axes, name, swept, {}))
            for axes in _points(file.shared)
            for name, own in file.methods.items()
            for swept in _points(own)
        ]
        _refuse_ignored_settings(file.shared | file.spaces.get("", {}), cells)
        methods = list(dict.fromkeys(cell.method for cell in cells))
        if len({(cell.column, cell.method) for cell in cells}) < len(cells):
            raise UsageError("Two values of a list, or two methods, have one name. Remove or rename one.")
        if file.baseline is not None and file.baseline not in methods:
            raise UsageError(
                f"The baseline '{file.baseline}' is no method here. {suggestion(str(file.baseline), methods)}"
            )
        return cls(file, cells)

    @property
    def baseline(self) -> str | None:
        plain = (discover().default("plain utilizer"),)
        return self.file.baseline or next((cell.method for cell in self.cells if cell.plugins == plain), None)

    def runs(self, cells: Sequence[Cell] | None = None) -> list[Run]:
        """Seed by seed, so that a stopped bench has whole comparisons. Equal cells run once."""
        cells = self.cells if cells is None else cells
        runs = (Run(trial, seed) for seed in self.file.seeds for cell in cells for trial in cell.trials)
        return list({run.folder: run for run in runs}.values())


def _size(settings: Settings) -> int:
    return math.prod(len(value) for value in settings.values() if isinstance(value, list))


def _points(settings: Settings) -> Iterator[Settings]:
    axes = {key: value for key, value in settings.items() if isinstance(value, list)}
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def named(settings: Settings) -> str:
    names = ((key.rpartition(".")[2], str(value)) for key, value in settings.items())
    return ", ".join(
        without_folders(value) if name in _SELF_EXPLAINING else f"{name} {without_folders(value)}"
        for name, value in names
    )


def _column(axes: Settings, shared: Settings) -> str:
    keys = ("run.data", "label_column", "run.noise")
    fixed = {key: shared[key] for key in keys if shared.get(key, "none") != "none"}
    if "run.data" in axes:
        paths = [str(path) for path in shared["run.data"]]
        if len(set(map(without_folders, paths))) < len(set(paths)):  # files of one name get a number
            path = str(axes["run.data"])
            axes = axes | {"run.data": f"{without_folders(path)} {paths.index(path) + 1}"}
    return named(axes or fixed) or discover().default("data")


def _searched(file: BenchFile, cell: Cell) -> Cell:
    """The bench's space leaves alone what a method fixes or does not read."""
    fixed = file.methods[cell.family].keys() | cell.axes.keys()
    common = {
        key: each for key, each in file.spaces.get("", {}).items() if key not in fixed and _is_read(key, cell)
    }
    columns = {
        key: drawn(key, each, file.trials - 1)
        for key, each in (common | file.spaces.get(cell.family, {})).items()
    }
    points = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    variants = [_cell(file, cell.axes, cell.family, cell.swept, point) for point in points]
    for key in columns:
        if key in _OF_THE_PROBLEM or key.partition(".")[0] in (
            cell.choices.chosen[kind].name for kind in ("data", "noise") if kind in cell.choices.chosen
        ):
            raise UsageError(
                f"{key} changes the labels that would judge the search, so it cannot be searched."
            )
    if variants and _comparable(cell.choices.request.values("validation").get("fraction")) == "0.0":
        raise UsageError("A search is judged on noisy validation labels. Set validation.fraction above 0.")
    return attrs.evolve(cell, variants=variants)


def _cell(file: BenchFile, axes: Settings, family: str, swept: Settings, point: Settings) -> Cell:
    shared, own = file.shared | axes, file.methods[family] | swept | point
    column, method = _column(axes, file.shared), f"{family} ({named(swept)})" if swept else family
    try:
        flags = {key: value for key, value in (shared | own).items() if "." not in key}
        request = Request.of(flags | {"seed": 0})
        for settings, layer in ((shared, Layer.FILE), (own, Layer.SET)):
            request = request.offering({key: value for key, value in settings.items() if "." in key}, layer)
        choices = choose(request)
    except UsageError as error:
        raise UsageError(f"In the method '{method}' under {column}: {error}") from None
    identity, checksums = _identity(choices), choices.code_checksums()
    return Cell(column, method, family, swept, axes, shared | own, choices, identity, checksums, point)


def _identity(choices: Choices) -> str:
    """Stored benches name their runs' folders by it, so it must never change."""
    request = choices.request
    # A predictor and its members count by the settings that name them, and not where they are defaults.
    labels = {
        each.name: each.label for each in choices.with_parts() if each.plugin.kind not in _OF_PREDICTORS
    }
    asked = {
        f"{section}.{name}": _comparable(setting.value)
        for section, values in request.sections.items()
        if section in ("run", *SECTIONS) or _may_be_read(section, choices)
        for name, setting in values.items()
        if name not in _WITHOUT_EFFECT and not (section == "run" and name in KINDS and name != "predictor")
    }
    flags = request.flags_for("data") | request.flags_for("backbone")
    asked |= {name: str(value) for name, value in flags.items() if name not in _WITHOUT_EFFECT}
    text = json.dumps([sorted(labels.values()), asked], sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def _may_be_read(section: str, choices: Choices) -> bool:
    """The default backbone, a head and what `auto` stands for are chosen only once the data is read."""
    names = [name for each in choices.with_parts() for name in (each.name, each.section)]
    names += choices.may_imply()
    return any(entry.name in names or entry.kind == "backbone" for entry in discover().named(section))


def _comparable(value: object) -> str:
    """So that 1, 1.0 and "1", or true and "true", are one value."""
    try:
        return repr(float(str(value)))
    except ValueError:
        return str(value).lower() if isinstance(value, bool) else str(value)


def _is_read(key: str, cell: Cell) -> bool:
    section = key.rpartition(".")[0]
    return section in ("", "run", *SECTIONS) or _may_be_read(section, cell.choices)


def _refuse_ignored_settings(shared: Settings, cells: list[Cell]) -> None:
    for key in shared:
        if not any(_is_read(key, cell) for cell in cells):
            section = key.rpartition(".")[0]
            raise UsageError(
                f"{key} would be ignored, since nothing in this bench uses {section}. Remove it."
            )
