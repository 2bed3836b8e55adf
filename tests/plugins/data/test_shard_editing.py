"""A Parquet file's copy keeps its schema, its metadata and its other columns."""

import datetime
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nl_plugins.data.shard_editing import write_edited
from nl_plugins.data.shards import Shard
from nlcore import UsageError


def edited(folder, cells, declared=()):
    write_edited(*Shard.all_of([folder / "a.parquet"]), "label", cells, declared, folder / "b.parquet")
    return folder / "b.parquet"


def test_other_columns_and_metadata_stay(tmp_path):
    columns = {
        "label": pa.array([0, 1, 0, 1], pa.int8()),
        "view": pa.array(["a text that is too long to be inlined", None, "c", "d"], pa.string_view()),
        "price": pa.array([Decimal("1.10"), None, Decimal(3), Decimal(4)], pa.decimal128(9, 2)),
        "key": pa.array([uuid.UUID(int=number).bytes for number in range(4)], pa.uuid()),
        "size": pa.DictionaryArray.from_arrays([2, 0, 0, 2], ["S", "M", "L"], ordered=True),
        "when": pa.array([1, 2, 3, 4], pa.timestamp("ns", "Asia/Tokyo")),
        "nested": [{"a": [1.5]}, None, {"a": []}, {"a": None}],
    }
    table = pa.table(columns, metadata={"mine": "kept"})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=3, compression="zstd")
    old = pq.read_table(tmp_path / "a.parquet")
    new = pq.read_table(out := edited(tmp_path, {0: "1", 1: None, 3: None}))
    assert new.schema.equals(old.schema, check_metadata=True)
    assert new["label"].to_pylist() == [1, 0]
    assert new.drop(["label"]).equals(pa.concat_tables([old[:1], old[2:3]]).drop(["label"]))
    assert pq.read_metadata(out).row_group(0).column(3).compression == "ZSTD"


@pytest.mark.parametrize(
    ("kind", "one", "two"),
    [
        (pa.float32(), 1.0, 2.0),
        (pa.uint8(), 1, 2),
        (pa.decimal128(38, 18), Decimal(1), Decimal(2)),
        (pa.string(), "1.0", "2.0"),
        (pa.string_view(), "1", "2"),
        (pa.dictionary(pa.int8(), pa.string()), "1.00", "2.00"),
        (pa.list_(pa.int32()), [1], [2]),
        (pa.large_list(pa.string()), ["1"], ["2"]),
    ],
    ids=str,
)
def test_a_label_takes_the_column_s_type_and_spelling(kind, one, two, tmp_path):
    pq.write_table(pa.table({"label": pa.array([one, None, one], kind)}), tmp_path / "a.parquet")
    new = pq.read_table(edited(tmp_path, {0: "2", 1: "1"}))["label"]
    assert (new.to_pylist(), new.type) == ([two, one, one], kind)


@pytest.mark.parametrize(("unit", "value"), [("ns", 10**18 + 1), ("us", datetime.datetime(9999, 12, 31))])
def test_int96_timestamps_keep_their_value(unit, value, tmp_path):
    table = pa.table({"label": [0, 1], "when": pa.array([value, value], pa.timestamp(unit))})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    new = pq.ParquetFile(edited(tmp_path, {1: None}), coerce_int96_timestamp_unit=unit)
    assert (new.schema.column(1).physical_type, new.read().equals(table[:1])) == ("INT96", True)


def test_a_range_index_shrinks_unless_it_names_the_rows(tmp_path):
    pd.DataFrame({"label": [0, 1, 0]}).to_parquet(tmp_path / "a.parquet")
    (index,) = pq.read_schema(edited(tmp_path, {1: None})).pandas_metadata["index_columns"]
    assert (index["start"], index["stop"]) == (0, 2)
    frame = pd.DataFrame({"label": [0, 1, 0]}, pd.RangeIndex(10, 13, name="ticket"))
    frame.to_parquet(tmp_path / "a.parquet")
    assert pd.read_parquet(edited(tmp_path, {1: "0"})).index.identical(frame.index)
    with pytest.raises(UsageError, match=r"to_parquet\(index=True\)"):
        edited(tmp_path, {1: None})
    frame.to_parquet(tmp_path / "a.parquet", index=True)
    assert pd.read_parquet(edited(tmp_path, {1: None})).index.tolist() == [10, 12]


def test_a_class_that_the_shard_does_not_name_is_refused(tmp_path):
    pq.write_table(pa.table({"label": [0, 1]}), tmp_path / "a.parquet")
    with pytest.raises(UsageError, match="cannot hold the label 'owl'"):
        edited(tmp_path, {0: "owl"}, ["cat", "dog"])
