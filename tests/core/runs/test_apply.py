"""A corrected copy, in every form."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nlcore import Table, UsageError
from nlcore.io import csv_text
from support import picture_folder


def applied(path, decisions, **flags):
    (labels := path.parent / "decisions.csv").write_text(f"id,label\n{decisions}\n")
    nlcore.apply(path, labels=labels, out=(out := path.with_stem("new")), **flags)
    return out


def test_a_csv_keeps_every_other_byte(tmp_path):
    lines = [
        "\ufeffMy title",
        "",
        "id;note;label;x",
        '007;"two\r\nlines; here";cat;1,50',
        '8; as it was ;"dog";',
        "9;;a,b",
        "10;z;cat;2",
    ]
    (tmp_path / "a.csv").write_bytes("\r\n".join(lines).encode())
    out = applied(tmp_path / "a.csv", '007,dog\n8,"a,b"\n9,\n10,cat')
    lines[3:6] = ['007;"two\r\nlines; here";dog;1,50', '8; as it was ;"a,b";']
    assert out.read_bytes() == "\r\n".join(lines).encode()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(*[st.text('a ,"\n=é', max_size=4)] * 2, st.sampled_from(["keep", "change", "drop"])),
        min_size=1,
        max_size=5,
    )
)
def test_an_edited_table_reads_back_as_edited(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "edited.csv"
    path.write_text(
        csv_text(
            [["id", "note", "label"], *([row, f"<{note}", "old"] for row, (note, *_) in enumerate(rows))]
        ),
        "utf-8",
        newline="",
    )
    cells = {
        row: f"={new}" if action == "change" else None
        for row, (_, new, action) in enumerate(rows)
        if action != "keep"
    }
    path.write_bytes(Table.read(path, ["label"]).edited("label", cells))
    again, kept = (
        Table.read(path, ["label"]),
        [row for row in range(len(rows)) if cells.get(row, "") is not None],
    )
    assert again.text("note") == [f"<{rows[row][0]}" for row in kept]
    assert again.text("label") == [cells.get(row, "old") for row in kept]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "xlsx", "parquet"])
@pytest.mark.parametrize("classes", [[3, 5], ["a", "=b"], [False, True]], ids=str)
def test_typed_labels_keep_their_type(suffix, classes, tmp_path):
    frame, path = (
        pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5], "label": classes * 2, "é": [*"wxyz"]}),
        tmp_path / f"a.{suffix}",
    )
    if suffix == "xlsx":
        frame.to_excel(path, index=False)
        book = openpyxl.load_workbook(path)
        for cell in book.active["B"]:
            cell.data_type = cell.data_type.replace("f", "s")
        book.save(path)
    elif suffix == "parquet":
        frame.to_parquet(path, row_group_size=3)
    else:
        frame.to_json(path, orient="records", lines=suffix == "jsonl")
    out = applied(path, f"0,{classes[1]}\n2,\n3,{classes[0]}")
    read = {"xlsx": pd.read_excel, "parquet": pd.read_parquet}.get(
        suffix, lambda out: pd.read_json(out, lines=suffix == "jsonl")
    )
    expected = frame.drop(2).assign(label=[classes[1], classes[1], classes[0]]).reset_index(drop=True)
    pd.testing.assert_frame_equal(read(out), expected)


def test_shards_keep_their_class_names_and_other_files(tmp_path):
    (tmp_path / "a/data").mkdir(parents=True)
    (tmp_path / "a/README.md").write_text("card")
    names = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["zebra", "ant"]}}}})}
    table = pa.table({"id": ["p", "q"], "embedding": [[1.0], [2.0]], "label": [0, 1]}, metadata=names)
    for split in ("train", "test"):
        pq.write_table(table, tmp_path / f"a/data/{split}.parquet")
    out = applied(tmp_path / "a", "test/p,ant")
    assert pq.read_table(out / "data/test.parquet").equals(table.set_column(2, "label", [[1, 1]]))
    assert pq.read_schema(out / "data/test.parquet").metadata == table.schema.metadata
    assert all(
        (out / name).read_bytes() == (tmp_path / "a" / name).read_bytes()
        for name in ("README.md", "data/train.parquet")
    )


def test_an_archive_loses_a_row_in_every_array_of_its_split(tmp_path):
    arrays = {"x": np.eye(3), "y": np.array(["a", "long", "a"]), "w": np.arange(3), "version": np.array(2)}
    np.savez(tmp_path / "a.npz", **arrays, x_test=np.eye(3), y_test=np.array(["a"] * 3))
    with np.load(applied(tmp_path / "a.npz", "0,long\n2,\ntest/1,long")) as new:
        assert (new["y"].tolist(), new["w"].tolist(), new["version"]) == (["long", "long"], [0, 1], 2)
        assert (new["x"].shape, new["x_test"].shape, new["y_test"].tolist()) == (
            (2, 3),
            (3, 3),
            ["a", "long", "a"],
        )


def test_a_picture_moves_to_its_class_and_replaces_none(tmp_path):
    root = picture_folder(tmp_path / "a/train", each=2).parent
    (root / ".notes").write_text("mine")
    before = {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }
    out = applied(root, "train/red/0.png,blue\ntrain/red/1.png,")
    assert {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()} == before.keys()
    before["train/blue/0-2.png"], _ = before.pop("train/red/0.png"), before.pop("train/red/1.png")
    assert {
        path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*") if path.is_file()
    } == before


def test_a_table_for_each_split(tmp_path):
    (tmp_path / "a").mkdir()
    for split in ("test", "train"):
        (tmp_path / f"a/{split}.csv").write_text("x,label\n1,a\n2,b\n")
    out = applied(tmp_path / "a", "0,b\n3,")
    assert [(out / f"{split}.csv").read_text() for split in ("train", "test")] == [
        "x,label\n1,b\n2,b\n",
        "x,label\n1,a\n",
    ]


def test_nothing_is_overwritten_or_left_behind(tmp_path):
    root = picture_folder(tmp_path / "a", each=1)
    for decisions, out, message in [
        ("red/0.png,blue", root, "never overwrites"),
        ("red/0.png,blue", root / "b", "lies within"),
        ("7,red", tmp_path / "b", "not in the data"),
    ]:
        (tmp_path / "l.csv").write_text(f"id,label\n{decisions}\n")
        with pytest.raises(UsageError, match=message):
            nlcore.apply(root, labels=tmp_path / "l.csv", out=out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "l.csv"]


def test_what_describes_a_changed_shard_is_brought_up_to_date_or_left_out(tmp_path):
    card = "---\ndataset_info:\n  splits:\n" + "".join(
        f"  - name: {split}\n    num_bytes: 90.0\n    num_examples: 3\n" for split in ("train", "test")
    )
    (tmp_path / "a").mkdir()
    for name in ("README.md", "_metadata", ".train.parquet.crc", ".test.parquet.crc"):
        (tmp_path / "a" / name).write_text(card)
    for split in ("train", "test"):
        pq.write_table(pa.table({"x": [1, 2, 3], "label": [0, 1, 1]}), tmp_path / f"a/{split}.parquet")
    out = applied(tmp_path / "a", "2,")
    assert (out / "README.md").read_text() == card.replace("examples: 3", "examples: 2", 1)
    assert sorted(path.name for path in out.glob("[._]*")) == [".test.parquet.crc"]
