"""What a bench file says, with what it extends and what the caller overrides."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from nlcore.api import UsageError, suggestion
from nlcore.config import FLAGS, discover
from nlcore.io import Table, flat, read_toml

Settings = dict[str, Any]
"""By `section.option`, or by a flag's name if it has no section. A list is an axis of the grid."""

_FLAGS = sorted(FLAGS.keys() - {"out", "seed", "set"})
_OWN_KEYS = (
    "about",
    "extends",
    "methods",
    "seeds",
    "baseline",
    "published",
    "cleanlab",
    "set_aside",
    "maths",
)
_METHOD_KINDS = ("estimator", "utilizer", "strategy")
_PUBLISHED_COLUMNS = ("paper", "data", "noise", "method", "accuracy", "std")
MOST_RUNS = 100_000


@attrs.frozen
class Published:
    credit: str
    _figures: dict[tuple[str, str], tuple[float | None, float | None]]

    def figure(self, noise: str, method: str) -> tuple[float | None, float | None]:
        """Accuracy and its standard deviation."""
        return self._figures.get((noise.casefold(), method.casefold()), (None, None))


@attrs.frozen
class BenchFile:
    name: str
    about: str
    shared: Settings
    methods: dict[str, Settings]
    seeds: list[int]
    baseline: str | None
    published: Published | None
    overridden: Settings
    """What differs from the bench that the published figures belong to."""
    peer: bool
    set_aside: list[str]
    """The data that is reported apart, beside the peer."""
    maths: bool = False

    @classmethod
    def read(cls, source: str, overrides: Mapping[str, object]) -> "BenchFile":
        path = _located(source, Path())
        tables = _merged(path, ())
        changes = _settings({key: value for key, value in overrides.items() if value is not None}, ("seeds",))
        seeds = _seeds(changes.pop("seeds", tables.get("seeds", 3)))
        if not tables["methods"]:
            raise UsageError(f'{path} names no methods. Add a [methods] table, or methods = ["A", "B + C"]')
        methods = {
            name: {key: value for key, value in own.items() if key not in changes}
            for name, own in tables["methods"].items()
        }
        shared, published, original = tables["shared"] | changes, None, tables.get("original", {})
        if "published" in tables:
            published = _published(tables["published"], original.get("run.data"))
        overridden = {
            key: value
            for key, value in shared.items()
            if value != original.get(key) and key not in ("data_dir", "run.noise")
        }
        about, baseline = str(tables.get("about", "")), tables.get("baseline")
        peer, set_aside = tables.get("cleanlab", False), tables.get("set_aside", [])
        if not (isinstance(peer, bool) and isinstance(set_aside, list) and (peer or not set_aside)):
            raise UsageError(
                f"In {path}, write cleanlab = true, and set_aside as a list of some of the data."
            )
        if not isinstance(maths := tables.get("maths", False), bool):
            raise UsageError(f"In {path}, write maths = true, or leave it out.")
        return cls(
            path.stem, about, shared, methods, seeds, baseline, published, overridden, peer, set_aside, maths
        )


def _located(source: str, folder: Path) -> Path:
    path = folder / Path(source).expanduser()
    return path if path.is_file() or path.suffix else discover().file("bench", source)


def _merged(path: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in extending:
        raise UsageError(f"{path} extends itself. Remove one `extends`.")
    tables = {key.strip().lower(): value for key, value in read_toml(path)[0].items()}
    own = {key: tables.pop(key) for key in _OWN_KEYS if key in tables}
    base: dict[str, Any] = {"shared": {}, "methods": {}}
    if "extends" in own:
        base = _merged(_located(str(own["extends"]), path.parent), (*extending, path.resolve()))
    own["shared"] = base["shared"] | _settings(tables, _OWN_KEYS)
    own["methods"] = base["methods"] | _methods(own.get("methods", {}))
    if "published" in own:
        if not (isinstance(own["published"], dict) and {"file", "paper"} <= own["published"].keys()):
            raise UsageError(f"In {path}, [published] must name a `file` and a `paper`.")
        own["published"]["file"] = path.parent / str(own["published"]["file"])
    # A shipped bench that extends another is a paper's table in its own right; a user's departs from one.
    if "published" in own or any(file.path == path for file in discover().files):
        own["original"] = own["shared"]
    return base | own


def _settings(table: Mapping[str, Any], also_known: tuple[str, ...] = ()) -> Settings:
    settings = {}
    for typed, value in flat(table).items():
        section, _, name = typed.strip().lower().removeprefix("set.").rpartition(".")
        name = name.replace("-", "_")
        if name == "seed" and section in ("", "run"):
            raise UsageError("All methods of a bench share its seeds. Write seeds = 3, or seeds = [7].")
        if not section and name not in (*_FLAGS, *also_known):
            raise UsageError(
                f"A bench has no key '{typed}'. {suggestion(name, [*_FLAGS, *also_known])} "
                f"An option goes by its plugin's name, as PLUGIN.{name}."
            )
        if value == []:
            raise UsageError(f"'{typed}' is an empty list, which leaves nothing to run.")
        section = section or (name in FLAGS and FLAGS[name].section) or ""
        settings[f"{section}.{name}" if section else name] = value
    return settings


def _methods(listed: object) -> dict[str, Settings]:
    if isinstance(listed, str):
        listed = [listed]
    if isinstance(listed, list) and all(isinstance(name, str) for name in listed):
        listed = {name: name for name in listed}
    if not isinstance(listed, dict):
        raise UsageError('`methods` must be a list such as ["NAME", "NAME + NAME"], or a [methods] table.')
    methods = {}
    for name, method in listed.items():
        try:
            methods[name] = _settings(method) if isinstance(method, dict) else _joined(method)
        except UsageError as error:
            raise UsageError(f"In the method '{name}': {error}") from None
    return methods


def _joined(method: object) -> Settings:
    """Plugins' names with + between them."""
    if not isinstance(method, str):
        raise UsageError("this is no method. In TOML, keys for the whole bench stand above [methods].")
    registry, settings = discover(), Settings()
    for word in map(str.strip, method.split("+")):
        name = word.partition(":")[0]
        kinds = [entry.kind for entry in registry.named(name) if entry.kind in _METHOD_KINDS]
        if not kinds:
            known = (entry.name for entry in registry.entries if entry.kind in _METHOD_KINDS)
            raise registry.missing(f"there is no method '{word}'. {suggestion(name, known)}")
        revises = word.lower() == registry.default("revision")
        key, value = ("run.revise", True) if revises else (f"run.{kinds[0]}", word)
        if len(set(kinds)) > 1 or key in settings:
            raise UsageError('its parts are ambiguous. Write it as { estimator = "...", utilizer = "..." }.')
        settings[key] = value
    return settings


def _seeds(given: object) -> list[int]:
    if type(given) is int and 0 < given <= MOST_RUNS:
        return list(range(given))
    if isinstance(given, list) and given and all(type(seed) is int and seed >= 0 for seed in given):
        return list(dict.fromkeys(given))
    raise UsageError(
        f"seeds must be a count up to {MOST_RUNS:,}, or a list such as [1, 2, 3], not {given!r}."
    )


def _published(named: Mapping[str, Any], data: object) -> Published:
    table, figures = Table.read(named["file"], _PUBLISHED_COLUMNS), {}
    columns = ([cell.strip().casefold() for cell in table.text(name)] for name in _PUBLISHED_COLUMNS)
    wanted = (str(named["paper"]).casefold(), str(data).casefold())
    for row, (paper, source, noise, method, *texts) in enumerate(zip(*columns, strict=True)):
        if (paper, source) == wanted:
            accuracy, deviation = (_percent(text, table.place(row)) for text in texts)
            figures[noise or "none", method] = (accuracy, deviation)
    if not figures:
        raise UsageError(f"{table.path} has no row with the paper '{named['paper']}' and the data '{data}'.")
    return Published(f"{named.get('credit', named['paper'])}, on {data}", figures)


def _percent(text: str, place: str) -> float | None:
    if text and not re.fullmatch(r"\d+([.,]\d+)?\s*%?", text):
        raise UsageError(f"'{text}' in {place} is no percentage. Write it as 73.4, or leave it blank.")
    return float(text.rstrip("%").replace(",", ".")) if text else None
