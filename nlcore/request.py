"""What the user asked for, as layers of `section.option` values: a config file, then flags, then `--set`."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import attrs
from torch import nn
from torch.utils.data import Dataset

from nlcore.data import Data
from nlcore.errors import UsageError
from nlcore.methods import Estimator, Strategy, Utilizer
from nlcore.registry import discover
from nlcore.sources import Backbone, DataSource, NoiseModel

FORMAT_VERSION = 1
PRESET, FILE, FLAG, SET = range(4)
AnyPath = str | PathLike[str]


class Parts(TypedDict, total=False):
    """Each is a name as on the command line, or an instance."""

    data: AnyPath | DataSource | Data | Dataset[Any] | None
    noise: str | NoiseModel | None
    estimator: str | Estimator | None
    utilizer: str | Utilizer | None
    strategy: str | Strategy | None
    backbone: str | Backbone | nn.Module | None


class Arguments(Parts, total=False):
    """The flags of `nl run`. None is the same as leaving one out."""

    data_dir: AnyPath | None
    label_column: str | None
    clean_column: str | None
    labels: AnyPath | None
    skip_broken: bool | None
    revise: bool | None
    pretrained: bool | None
    freeze: bool | None
    epochs: int | None
    warmup_epochs: int | None
    batch_size: int | None
    lr: float | None
    image_size: int | None
    precision: str | None
    seed: int | None
    preset: str | None
    config: AnyPath | None
    set: Mapping[str, object] | None
    out: AnyPath | None


SECTION_OF_FLAG = {
    **dict.fromkeys([*Parts.__annotations__, "labels", "revise", "freeze", "seed"], "run"),
    **dict.fromkeys(["epochs", "warmup_epochs", "batch_size", "lr", "precision"], "train"),
    "image_size": "data",
}
_KIND_OF_FLAG = {
    **dict.fromkeys(["data_dir", "label_column", "clean_column", "skip_broken"], "data"),
    "pretrained": "backbone",
}


@attrs.frozen
class Given:
    value: object
    layer: int


@attrs.define
class Request:
    sections: dict[str, dict[str, Given]] = attrs.Factory(dict)
    plugin_flags: dict[str, dict[str, object]] = attrs.Factory(dict)
    """By kind: flags that set an option of whichever plugin is chosen."""
    preset: "Preset | None" = None

    @classmethod
    def of(cls, arguments: Arguments) -> "Request":
        request = cls()
        if unknown := arguments.keys() - Arguments.__annotations__.keys():
            raise TypeError(f"Unexpected keyword argument '{min(unknown)}'.")
        if preset := arguments.get("preset"):
            request.preset = Preset.read(discover().file("preset", preset))
            request.offer(request.preset.settings, PRESET)
        if config := arguments.get("config"):
            request.offer(read_config(Path(config)), FILE)
        for flag, value in arguments.items():
            if value is None:
                continue
            if flag in SECTION_OF_FLAG:
                request._add(f"{SECTION_OF_FLAG[flag]}.{flag}", value, FLAG)
            elif flag in _KIND_OF_FLAG:
                request.plugin_flags.setdefault(_KIND_OF_FLAG[flag], {})[flag] = value
        request.offer(arguments.get("set") or {}, SET)
        return request

    def _add(self, key: str, value: object, layer: int) -> None:
        section, _, name = key.strip().lower().rpartition(".")
        if not (section and name):
            raise UsageError(
                f"The setting '{key}' must be named SECTION.OPTION, such as train.lr or dws.alpha."
            )
        values, name = self.sections.setdefault(section, {}), name.replace("-", "_")
        if name not in values or layer >= values[name].layer:
            values[name] = Given(value, layer)

    def offer(self, settings: Mapping[str, object], layer: int) -> None:
        """Each holds unless a higher layer sets it too."""
        for key, value in settings.items():
            self._add(key, value, layer)

    def given(self, section: str, name: str) -> Given | None:
        return self.sections.get(section, {}).get(name)

    def named(self, kind: str) -> Given | None:
        given = self.given("run", kind)
        unnamed = given is None or (isinstance(given.value, str) and given.value.lower() == "none")
        return None if unnamed else given

    def values(self, section: str) -> dict[str, object]:
        return {name: given.value for name, given in self.sections.get(section, {}).items()}


@attrs.frozen
class Preset:
    """A named protocol: a config whose `when.PLUGIN` tables hold only for runs that use that plugin."""

    settings: dict[str, object]
    when: dict[str, dict[str, object]]
    differences: list[str]
    """From the protocol that it stands for."""

    @classmethod
    def read(cls, path: Path) -> "Preset":
        tables = read_toml(path)
        tables.pop("about", None)
        differences, when = tables.pop("differences", []), tables.pop("when", {})
        return cls(flat(tables), {name: flat(table) for name, table in when.items()}, differences)


def flat(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `dws.alpha = 1` as a table within a table."""
    settings: dict[str, Any] = {}
    for key, value in table.items():
        inner = flat(value) if isinstance(value, dict) else None
        settings |= {key: value} if inner is None else {f"{key}.{name}": item for name, item in inner.items()}
    return settings


def read_toml(path: Path) -> dict[str, Any]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}. In TOML, text needs quotes.") from None
    require_known_format(tables.pop("format_version", FORMAT_VERSION), path)
    return tables


def read_config(path: Path) -> dict[str, object]:
    tables = read_toml(path)
    for key, table in tables.items():
        if not isinstance(table, dict):
            section = SECTION_OF_FLAG.get(key, "run")
            raise UsageError(f"In {path}, '{key}' stands outside any table. Put it under [{section}].")
    return {f"{section}.{name}": value for section, table in tables.items() for name, value in table.items()}


def require_known_format(version: object, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UsageError(
            f"{path} has format version {version}, and this nl reads up to {FORMAT_VERSION}. Upgrade nlcore."
        )
