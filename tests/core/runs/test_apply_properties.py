"""In every format, no decisions change nothing, and any decisions change exactly their samples.

A sample is (number, label, split), and each format is written and read here without nl.
"""

import csv
import io
import json
from functools import partial

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import nlcore

SPLITS = ("train", "test")
COLUMNS = ("id", "x", "note", "label", "split")


def records_of(samples):
    rows = ((f"s{number}", number, f'é, "{number}"\n;', label, split) for number, label, split in samples)
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def write_csv(path, records, separator=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([COLUMNS, *(each.values() for each in records)])


def read_csv(path, separator=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=separator))


def write_sheet(path, records):
    book = openpyxl.Workbook()
    for row in [COLUMNS, *(list(each.values()) for each in records)]:
        book.active.append(row)
    book.save(path)


def read_sheet(path):
    header, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def write_lines(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records))


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_parquet(path, records):
    pq.write_table(pa.Table.from_pylist(records), path, row_group_size=3)


def read_parquet(path):
    return pq.read_table(path).to_pylist()


def write_parts(write, suffix, folder, records):
    folder.mkdir()
    for name, part in (("train-0", records[:2]), ("train-1", records[2:6]), ("test", records[6:])):
        write(folder / f"{name}{suffix}", part)


def read_parts(read, suffix, folder):
    return [record for name in ("train-0", "train-1", "test") for record in read(folder / f"{name}{suffix}")]


TABLES = {
    "a.csv": (write_csv, read_csv),
    "a.tsv": (partial(write_csv, separator="\t"), partial(read_csv, separator="\t")),
    "a.json": (
        lambda path, records: path.write_text(json.dumps(records)),
        lambda path: json.loads(path.read_text()),
    ),
    "a.jsonl": (write_lines, read_lines),
    "a.xlsx": (write_sheet, read_sheet),
    "a.parquet": (write_parquet, read_parquet),
    "shards": (
        partial(write_parts, write_parquet, ".parquet"),
        partial(read_parts, read_parquet, ".parquet"),
    ),
    "tables": (partial(write_parts, write_lines, ".jsonl"), partial(read_parts, read_lines, ".jsonl")),
}


def write(path, samples):
    """Gives the samples' ids."""
    if path.name in TABLES:
        TABLES[path.name][0](path, records_of(samples))
        return [f"s{number}" for number, _, _ in samples]
    if path.suffix == ".npz":
        numbers, labels, _ = (np.array(column) for column in zip(*samples, strict=True))
        inputs = numbers[:, None].astype(float)
        np.savez(path, x=inputs[:6], y=labels[:6], x_test=inputs[6:], y_test=labels[6:])
        return [*map(str, range(6)), *(f"test/{row}" for row in range(3))]
    ids = []
    for number, label, split in samples:
        folder = path / split / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        picture = folder / f"{len(list(folder.glob('*.png')))}.png"  # each class counts from 0
        Image.new("L", (2, 2), number).save(picture)
        picture.with_suffix(".txt").write_text(str(number))
        ids.append(picture.relative_to(path).as_posix())
    return ids


def read(path):
    if path.name in TABLES:
        return TABLES[path.name][1](path)
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return {key: array.tolist() for key, array in arrays.items()}
    pictures = [
        (
            Image.open(io.BytesIO(each.read_bytes())).getpixel((0, 0)),
            each.with_suffix(".txt").read_text(),
            each,
        )
        for each in path.rglob("*.png")
    ]
    assert len(list(path.rglob("*.txt"))) == len(pictures)
    return sorted((shade, caption, *each.relative_to(path).parts[:2]) for shade, caption, each in pictures)


def as_read(name, samples):
    if name in ("a.csv", "a.tsv"):
        return [{key: str(value) for key, value in record.items()} for record in records_of(samples)]
    if name in TABLES:
        return records_of(samples)
    if name == "pictures":
        return [(number, str(number), split, str(label)) for number, label, split in samples]
    arrays = {}
    for split, suffix in zip(SPLITS, ("", "_test"), strict=True):
        arrays[f"x{suffix}"] = [[number] for number, _, own in samples if own == split]
        arrays[f"y{suffix}"] = [label for _, label, own in samples if own == split]
    return arrays


def contents(path):
    return {file.relative_to(path): file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def applied(folder, name, samples, decisions):
    ids = write(folder / name, samples)
    before = contents(folder / name)
    with (folder / "decisions.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("id", "label"), *((ids[row], label) for row, label in decisions.items())]
        )
    changes = nlcore.apply(folder / name, labels=folder / "decisions.csv", out=folder / "new" / name)
    assert contents(folder / name) == before
    assert changes == {
        ids[row]: None if label is None else str(label)
        for row, label in decisions.items()
        if label != samples[row][1]
    }
    return folder / "new" / name


def samples_of(classes):
    return [(number, classes[number % len(classes)], SPLITS[number >= 6]) for number in range(9)]


every_format = pytest.mark.parametrize("name", [*TABLES, "a.npz", "pictures"])


@every_format
@pytest.mark.parametrize("decisions", [{}, {0: "a", 7: "b"}], ids=["none", "confirmations"])
def test_no_changes_give_the_same_bytes(name, decisions, tmp_path):
    assert contents(applied(tmp_path, name, samples_of("ab"), decisions)) == contents(tmp_path / name)


@every_format
@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    classes=st.sampled_from([("cat", "hot dog", "é"), (0, 7, 10), (False, True)]),
    choices=st.dictionaries(st.integers(0, 8), st.sampled_from([None, 0, 1, 2]), min_size=1),
)
def test_decisions_change_exactly_their_samples(name, classes, choices, tmp_path_factory):
    samples = samples_of(classes)
    decisions = {
        row: None if choice is None else classes[choice % len(classes)] for row, choice in choices.items()
    }
    corrected = [(number, decisions.get(number, label), split) for number, label, split in samples]
    expected = as_read(name, [sample for sample in corrected if sample[1] is not None])
    new = read(applied(tmp_path_factory.mktemp("apply"), name, samples, decisions))
    assert new == expected
    if name in TABLES:  # 1, 1.0 and True are equal
        assert [type(record["label"]) for record in new] == [type(record["label"]) for record in expected]
