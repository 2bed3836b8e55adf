"""Edits to JSON and JSON Lines. They are made in the text, so other values and the layout stay as they are."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from nlcore.api import UsageError
from nlcore.io.editing.edits import Edits, LabelColumn
from nlcore.io.json_records import Keys, leaves

_BOM = "\ufeff"
_DECODER = json.JSONDecoder()
_BETWEEN_TOKENS = re.compile(r"[\s,:]*")


class _Token(NamedTuple):
    value: Any
    start: int
    end: int


def edited_json(content: bytes, name: str, edits: Edits) -> bytes:
    if not edits:
        return content
    whole = content.decode()
    text = whole.removeprefix(_BOM)
    edit = _edited_list if text.lstrip().startswith("[") else _edited_lines
    bom = _BOM if whole.startswith(_BOM) else ""
    return (bom + edit(text, name, edits)).encode(errors="backslashreplace")


def _edited_lines(text: str, name: str, edits: Edits) -> str:
    lines = dict(enumerate(io.StringIO(text, newline=""), 1))
    records = {number: line for number, line in lines.items() if line.strip()}
    lines |= _relabelled(records, name, edits)
    return "".join(line for number, line in lines.items() if edits.get(number, "") is not None)


def _edited_list(text: str, name: str, edits: Edits) -> str:
    spans = [(token.start, token.end) for token in _tokens(text, text.index("["))]
    records = {place: text[start:end] for place, (start, end) in enumerate(spans)}
    records |= _relabelled(records, name, edits)
    kept = [place for place in records if edits.get(place, "") is not None]
    parts = [text[: spans[0][0]]]
    for place in kept:
        parts.append(records[place])
        if place != kept[-1]:
            parts.append(text[spans[place][1] : spans[place + 1][0]])
    return "".join([*parts, text[spans[-1][1] :]])


def _relabelled(records: Mapping[int, str], name: str, edits: Edits) -> dict[int, str]:
    """The new text of each record whose label changes."""
    keys: dict[int, Keys] = {}
    cells: dict[int, Any] = {}
    for place, record in records.items():
        for own_keys, value in leaves(json.loads(record)):
            if ".".join(own_keys).strip() == name:
                keys[place] = own_keys
                cells[place] = value
    column = LabelColumn(cells)

    def spelling(label: str) -> str:
        if (row := column.example_row(label)) is None:
            return json.dumps(column.new_value(label), ensure_ascii=False)
        example = records[row]
        for key in keys[row]:
            token = _members(example)[key]
            example = example[token.start : token.end]
        return example

    spellings = {label: spelling(label) for label in set(edits.values()) if label is not None}
    usual_keys = next(iter(keys.values()), (name,))
    return {
        place: _with_value(records[place], keys.get(place, usual_keys), spellings[label])
        for place, label in edits.items()
        if label is not None
    }


def _tokens(text: str, opening: int) -> Iterator[_Token]:
    """The items of the list that opens there, or an object's keys and values in turn."""
    end = opening + 1
    while True:
        start = next(_BETWEEN_TOKENS.finditer(text, end)).end()
        if text[start] in "]}":
            return
        value, end = _DECODER.raw_decode(text, start)
        yield _Token(value, start, end)


def _members(record: str) -> dict[str, _Token]:
    tokens = list(_tokens(record, record.index("{")))
    return {key.value: value for key, value in zip(tokens[::2], tokens[1::2], strict=True)}


def _with_value(record: str, keys: Keys, value: str) -> str:
    """An object's text with this value under the keys. Those that it lacks are added."""
    key, inner = keys[0], keys[1:]
    old = _members(record).get(key)
    if old is None:
        return _with_member(record, key, _with_value("{}", inner, value) if inner else value)
    if inner and isinstance(old.value, dict):
        value = _with_value(record[old.start : old.end], inner, value)
    elif old.value and (inner or isinstance(old.value, dict)):
        raise UsageError(
            f"A label would replace {record[old.start : old.end][:60]} under the key '{key}'. "
            "Give that row the same keys as the others."
        )
    elif inner:
        value = _with_value("{}", inner, value)
    return record[: old.start] + value + record[old.end :]


def _with_member(record: str, key: str, value: str) -> str:
    """The new member comes last, and is laid out as the first ones are."""
    opening = record.index("{") + 1
    tokens = list(_tokens(record, opening - 1))
    quoted_key = json.dumps(key, ensure_ascii=False)
    if not tokens:
        return f"{record[:opening]}{quoted_key}: {value}{record[opening:]}"
    colon = record[tokens[0].end : tokens[1].start]
    if len(tokens) > 2:
        comma = record[tokens[1].end : tokens[2].start]
    else:
        comma = "," + (record[opening : tokens[0].start] or colon.partition(":")[2])
    end = tokens[-1].end
    return f"{record[:end]}{comma}{quoted_key}{colon}{value}{record[end:]}"
