"""The version that every stored file carries, and TOML files, which may carry it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nlcore.api import UsageError

FORMAT_VERSION = 2


def require_known_format(version: object, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UsageError(
            f"{path} has format version {version}, and this nl reads up to {FORMAT_VERSION}. Upgrade nlcore."
        )


def read_toml(path: Path) -> tuple[dict[str, Any], int | None]:
    """Its tables, and its version if it carries one, as the files that nl writes do."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}. In TOML, text needs quotes.") from None
    version = tables.pop("format_version", None)
    if version is not None:
        require_known_format(version, path)
    return tables, version


def flat(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `train.lr = 1` as a table within a table."""
    settings: dict[str, Any] = {}
    for key, value in table.items():
        inner = flat(value) if isinstance(value, dict) else None
        settings |= {key: value} if inner is None else {f"{key}.{name}": item for name, item in inner.items()}
    return settings
