"""Mistakes in a command that show without torch, whose import takes seconds."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from nlcore.api import MOST_BYTES, MOST_ROWS, UsageError, require_lines, require_samples, suggestion
from nlcore.api.registry import discover
from nlcore.config.flags import AnyPath


def screen(flags: Mapping[str, Any], *paths: AnyPath | None) -> None:
    """It refuses only what would be refused later. A backbone's name is left to timm, which needs torch."""
    registry, replaced = discover(), {key.lower().removeprefix("run.") for key in flags.get("set") or ()}
    given = {
        name: value
        for name, value in flags.items()
        if value and name not in replaced and str(value).lower() != "none"
    }
    for kind in given.keys() & {"noise", "estimator", "utilizer", "strategy", "predictor"}:
        if not any(entry.registration.open_ended for entry in registry.entries if entry.kind == kind):
            registry.find(kind, given[kind])
    if "preset" in given:
        registry.file("preset", given["preset"])
    sources = [entry for entry in registry.entries if entry.kind == "data"]
    # Another package's source may take what is no path.
    only_paths = all(entry.package == "nlcore" for entry in sources if entry.registration.open_ended)
    if (
        (data := given.get("data"))
        and only_paths
        and not registry.named(data.partition(":")[0], "data")
        and not _exists(data)
    ):
        known = [*(entry.name for entry in sources), *_beside(data)]
        raise registry.missing(
            f"'{data}' is no data set's name and no path that exists. {suggestion(data, known)}"
        )
    if data:
        _require_few_rows(Path(data))
    labels = given.get("labels")
    for path in filter(
        None, (*paths, given.get("config"), *(labels if isinstance(labels, tuple) else [labels]))
    ):
        if not _exists(path):
            raise UsageError(f"{path} does not exist. Check the path.")


def _require_few_rows(path: Path) -> None:
    if (suffix := path.suffix.lower()) in (".parquet", ".pq"):
        from pyarrow import ArrowException, parquet

        with suppress(OSError, ArrowException):  # its reader will say why
            require_samples(parquet.read_metadata(path).num_rows)
    with suppress(OSError):
        if suffix in (".csv", ".tsv", ".jsonl") and MOST_ROWS < path.stat().st_size < MOST_BYTES:
            with path.open("rb") as file:
                require_lines(sum(block.count(b"\n") for block in iter(partial(file.read, 2**22), b"")), path)


def _exists(path: AnyPath) -> bool:
    return os.path.lexists(os.path.expanduser(path))  # noqa: PTH111


def _beside(path: str) -> list[str]:
    folder = Path(path).parent
    return [str(each) for each in islice(folder.glob("*"), 1000)] if os.path.isdir(folder) else []  # noqa: PTH112
