"""What a bench file says, with what it extends and what the caller overrides."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from nlcore.api import UsageError, discover, suggestion
from nlcore.apps.bench.search import RANGE_KEYS, budget
from nlcore.config import FLAGS
from nlcore.engine import SCORES
from nlcore.io import Table, flat, read_toml

Settings = dict[str, Any]
"""By `section.option`, or by a flag's name if it has no section. A list is an axis of the grid."""

_FLAGS = sorted(FLAGS.keys() - {"out", "seed", "set", "device"})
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
    "tables",
    "plots",
)
_SEARCH, _TRIALS = "search.", "search.trials"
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
    trials: int = 1
    spaces: dict[str, Settings] = attrs.Factory(dict)
    """What each method searches. The bench's own space goes by the empty name."""
    tables: list[str] = attrs.Factory(list)
    """Metrics that each get a table."""
    plots: list[str] = attrs.Factory(list)
    """Metrics that are drawn by epoch."""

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
        trials = budget(shared.pop(_TRIALS)) if _TRIALS in shared else None
        spaces = {name: _take_space(settings) for name, settings in {"": shared, **methods}.items()}
        if any(spaces.values()) != bool(trials):
            raise UsageError(
                f"In {path}, a search needs both a budget and something to search: under [search], write "
                "trials = 8 and a range such as lr = { low = 1e-4, high = 0.1, log = true }."
            )
        shown = [_metrics(tables.get(key, []), key) for key in ("tables", "plots")]
        if set(shown[1]) & set(SCORES):
            shared.setdefault("validation.curves", True)
        if "published" in tables:
            published = _published(tables["published"], original.get("run.data"))
        overridden = {
            key: value
            for key, value in shared.items()
            if value != original.get(key) and key not in ("data_dir", "run.noise", "validation.curves")
        }
        about, baseline = str(tables.get("about", "")), tables.get("baseline")
        peer, set_aside = tables.get("cleanlab", False), tables.get("set_aside", [])
        if not (isinstance(peer, bool) and isinstance(set_aside, list)):
            raise UsageError(
                f"In {path}, write cleanlab = true, and set_aside as a list of some of the data."
            )
        if set_aside and not peer:
            raise UsageError(
                f"In {path}, set_aside is for the comparison with cleanlab. Write cleanlab = true, or set_aside = []."
            )
        if not isinstance(maths := tables.get("maths", False), bool):
            raise UsageError(f"In {path}, write maths = true, or leave it out.")
        return cls(
            path.stem,
            about,
            shared,
            methods,
            seeds,
            baseline,
            published,
            overridden,
            peer,
            set_aside,
            maths,
            trials or 1,
            spaces,
            *shown,
        )


def _take_space(settings: Settings) -> Settings:
    space: Settings = {}
    if _TRIALS in settings:
        raise UsageError("All methods of a bench share its budget. Write trials once, under [search].")
    for typed in [key for key in settings if key.startswith(_SEARCH)]:
        value, (head, _, last) = settings.pop(typed), typed.removeprefix(_SEARCH).rpartition(".")
        ranged = head and last in RANGE_KEYS and not isinstance(value, list)
        (key,) = _settings({head if ranged else typed.removeprefix(_SEARCH): None})
        earlier = space.get(key)
        space[key] = (earlier if isinstance(earlier, dict) else {}) | {last: value} if ranged else value
    return space


def _metrics(given: object, key: str) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise UsageError(f'`{key}` must list metrics, such as ["memorised", "balanced_accuracy"].')
    return list(dict.fromkeys(names))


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
