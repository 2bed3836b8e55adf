"""Reads JSON Lines, or one JSON list of objects, as columns."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nlcore.api import UsageError
from nlcore.io.columns import Column, columns_of
from nlcore.io.files import read_bytes, require_width

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

Keys = tuple[str, ...]
"""The way to a value through nested objects."""


def read_json(path: Path) -> tuple[dict[str, Column], list[int] | None]:
    """The columns, and for JSON Lines each row's line. An object within another gives columns such as `meta.source`."""
    records, lines = _records(path)
    if not all(isinstance(record, dict) for record in records):
        raise UsageError(
            f'{path} must hold an object for each sample, as in {{"text": "...", "label": "..."}}.'
        )
    records = [{".".join(keys): value for keys, value in leaves(record)} for record in records]
    names = dict.fromkeys(name for record in records for name in record)
    require_width(len(names), str(path))
    return columns_of({name: [record.get(name) for record in records] for name in names}), lines


def _records(path: Path) -> tuple[list[Any], list[int] | None]:
    line = 0
    try:
        text = read_bytes(path).decode("utf-8-sig")
        if text.lstrip().startswith("["):
            return json.loads(text), None
        records, lines = [], []
        for line, content in enumerate(io.StringIO(text, None), 1):
            if content.strip():
                records.append(json.loads(content))
                lines.append(line)
        return records, lines
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as that.") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(
            f"Line {line or getattr(error, 'lineno', 1)} of {path} is not valid JSON ({getattr(error, 'msg', error)}). "
            "Give one whole object a line, or one list of objects."
        ) from None


def leaves(record: dict[str, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """The values that are no objects. Their keys, joined by dots, name their columns."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value
