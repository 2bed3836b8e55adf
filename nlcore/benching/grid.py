"""Spreads a bench file into cells, and refuses a mistake in any of them before one trains."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from itertools import product
from typing import cast

import attrs

from nlcore import defaults
from nlcore.benching.file import MOST_RUNS, BenchFile, Settings
from nlcore.config import Config
from nlcore.errors import UsageError, suggestion
from nlcore.options import build
from nlcore.registry import discover
from nlcore.report.page import without_folders
from nlcore.request import FILE, SET, Arguments, Parts, Request
from nlcore.settings import SECTIONS

_SELF_EXPLAINING = ("data", "noise", "backbone", "label_column", "estimator", "utilizer", "strategy")
_WITHOUT_EFFECT = ("data_dir", "workers", "trackers")


@attrs.frozen(eq=False)
class Cell:
    """One method under one condition: a run for each seed."""

    column: str
    method: str
    family: str
    """The method's name in the file. With the values of `swept`, it makes `method`."""
    swept: Settings
    shared: Settings
    own: Settings
    identity: str = ""
    """A hash of all that the cell asks for. Its names, and other methods' options, are no part of it."""
    plugins: tuple[str, ...] = ()
    code_checksums: dict[str, int] = attrs.Factory(dict)
    axes: Settings = attrs.Factory(dict)
    """The values of the lists at the top of the file, which make `column`."""

    def request(self, seed: int = 0) -> Request:
        flags = {key: value for key, value in (self.shared | self.own).items() if "." not in key}
        request = Request.of(cast(Arguments, {**flags, "seed": seed}))
        for settings, layer in ((self.shared, FILE), (self.own, SET)):
            request.offer({key: value for key, value in settings.items() if "." in key}, layer)
        return request

    def setting(self, key: str) -> str:
        return str((self.shared | self.own).get(key, "none"))


@attrs.frozen
class Run:
    cell: Cell
    seed: int

    @property
    def folder(self) -> str:
        words = re.sub(r"[^a-z0-9]+", "-", "-".join(self.cell.plugins).lower())[:60]
        return f"{words}-{self.cell.identity}-seed{self.seed}"

    def __str__(self) -> str:
        return f"{self.cell.method}; {self.cell.column}; seed {self.seed}"


@attrs.frozen
class Grid:
    file: BenchFile
    cells: list[Cell]

    @classmethod
    def of(cls, file: BenchFile) -> "Grid":
        count = len(file.seeds) * _size(file.shared) * sum(map(_size, file.methods.values()))
        if count > MOST_RUNS:
            raise UsageError(f"This grid has {count:,} runs, and nl takes up to {MOST_RUNS:,}. Divide it.")
        cells = [
            _resolved(
                Cell(
                    _column(axes, file.shared),
                    f"{name} ({named(swept)})" if swept else name,
                    name,
                    swept,
                    file.shared | axes,
                    own | swept,
                    axes=axes,
                )
            )
            for axes in _points(file.shared)
            for name, own in file.methods.items()
            for swept in _points(own)
        ]
        _refuse_ignored_settings(file.shared, cells)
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
        plain = (cell.method for cell in self.cells if cell.plugins == (defaults.UTILIZER_FOR_A_STRATEGY,))
        return self.file.baseline or next(plain, None)

    def runs(self) -> list[Run]:
        """Seed by seed, so that a stopped bench has whole comparisons. Equal cells run once."""
        runs = (Run(cell, seed) for seed in self.file.seeds for cell in self.cells)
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
    fixed = {
        key: shared[key]
        for key in ("run.data", "label_column", "run.noise")
        if shared.get(key, "none") != "none"
    }
    if "run.data" in axes:
        paths = [str(path) for path in shared["run.data"]]
        if len(set(map(without_folders, paths))) < len(set(paths)):  # files of one name get a number
            path = str(axes["run.data"])
            axes = axes | {"run.data": f"{without_folders(path)} {paths.index(path) + 1}"}
    return named(axes or fixed) or defaults.DATA


def _resolved(cell: Cell) -> Cell:
    try:
        config = Config(request := cell.request())
        config.refuse_unused_sections(still_to_choose="backbone")
        for section, cls in SECTIONS.items():
            if section != "run":
                build(
                    cls,
                    section,
                    {key: value for key, value in request.values(section).items() if value != "auto"},
                )
    except UsageError as error:
        raise UsageError(f"In the method '{cell.method}' under {cell.column}: {error}") from None
    asked = {
        f"{section}.{name}": _comparable(given.value)
        for section, values in request.sections.items()
        if section in SECTIONS or _may_be_read(section, config.plugins)
        for name, given in values.items()
        if name not in _WITHOUT_EFFECT and not (section == "run" and name in Parts.__annotations__)
    }
    for flags in request.plugin_flags.values():
        asked |= {name: str(value) for name, value in flags.items() if name not in _WITHOUT_EFFECT}
    text = json.dumps([sorted(config.plugins.values()), asked], sort_keys=True)
    methods = [config.label(part) for part in (config.strategy, config.estimator, config.utilizer) if part]
    plugins = tuple(label for label in methods if label != defaults.STRATEGY_FOR_A_PAIR)
    identity = hashlib.blake2b(text.encode(), digest_size=6).hexdigest()
    return attrs.evolve(cell, identity=identity, plugins=plugins, code_checksums=config.code_checksums())


def _may_be_read(section: str, chosen: dict[str, str]) -> bool:
    """The default backbone and a head are chosen only once the data is read."""
    return any(entry.name in chosen or entry.kind == "backbone" for entry in discover().named(section))


def _comparable(value: object) -> str:
    """So that 1, 1.0 and "1", or true and "true", are one value."""
    try:
        return repr(float(str(value)))
    except ValueError:
        return str(value).lower() if isinstance(value, bool) else str(value)


def _refuse_ignored_settings(shared: Settings, cells: list[Cell]) -> None:
    for key in shared:
        section = key.rpartition(".")[0]
        if (
            section
            and section not in SECTIONS
            and not any(_may_be_read(section, Config(cell.request()).plugins) for cell in cells)
        ):
            raise UsageError(
                f"{key} would be ignored, since nothing in this bench uses {section}. Leave it out."
            )
