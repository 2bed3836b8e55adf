import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlcore import Table, UsageError
from nlcore.io import csv_text


def read(tmp_path, content):
    path = tmp_path / "a.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table.read(path, ["label"])


@pytest.mark.parametrize(
    "content",
    [
        "id,x,label\n007,1.5,NA\n7,-2,None\n",
        "\ufeffid,x,label\r\n007,1.5,NA\r\n7,-2,None",
        "id;x;label\r007;1,5;NA\r7;-2;None\r",
        "sep=;\nid;x;label\n007;1.5;NA\n7;-2;None\n",
        "id\tx\tlabel\n007\t1,5\tNA\n7\t-2e0\tNone\n",
        "id|x|label\n007|1.5|NA\n7|\u22122|None\n",
        '"ID"," X","Label "\n"007","1,5","NA"\n"7","-2","None"\n',
        "id, x, label\n007, 1.5, NA\n7, -2, None\n",
        "My samples, May\n\nid;x;label\n\n007;1,5;NA\n;;\n  \n7;-2;None\n\n",
        "label,,\nid,x,label\n007,1.5,NA\n7,-2,None\n",
        ",id,x,label,,\n,007,1.5,NA,,\n,7,-2,None\n",
        "id,x,label\n007,1.5,NA\nid,x,label\n7,-2,None\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(content, tmp_path):
    found = read(tmp_path, content)
    assert (found.text("id"), found.text("label")) == (["007", "7"], ["NA", "None"])
    assert found.numbers(["x"]).tolist() == [[1.5], [-2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n,,\n", "is empty"),
        ("x,label\n1,é\n".encode("cp1252"), "not UTF-8"),
        ("x,label\n1,a\n".encode("utf-16"), "not UTF-8"),
        ("x,label\n1,a\n\n1,5,b\n", "Line 4 .* 3 cells, but the header has 2"),
        ('x,label\n1,"a\n2,b\n', "Line 2 .* quotation marks"),
        ("x,X ,x,label\n1,2,3,a\n", "2 columns named 'x'"),
        ("y,label\n1,a\n", "no column 'x'"),
        ('title\nx,label\n1,"a\nb"\n\nNaN,c\n', "'x' in line 6 .* is 'NaN'"),
        ("x,label\n1,a\n,b\n", "line 3 .* is empty"),
        ("x,label\n1e99,a\n", "finite number"),
        ('x,label\n"1,234",a\n12,b\n', "is '1,234'.* thousands"),
        ("x;label\n1.25;a\n0,5;b\n", "is '0,5'.* one decimal mark"),
    ],
)
def test_an_ambiguous_or_damaged_file_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content).numbers(["x"])


@pytest.mark.parametrize(
    ("limit", "message"),
    [("api.limits.MOST_ROWS", "takes up to 5 rows"), ("io.files.MOST_BYTES", "larger than")],
)
def test_a_file_past_a_limit_is_refused(limit, message, tmp_path, monkeypatch):
    monkeypatch.setattr(f"nlcore.{limit}", 5)
    with pytest.raises(UsageError, match=message):
        read(tmp_path, "label\n" + "a\n" * 100)


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    assert csv_text([["=1+1", "@a", "-x", "-1", "'tis", "a", -0.5]]) == "'=1+1,'@a,'-x,-1,''tis,a,-0.5\r\n"


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(st.text("=+-@'\",;|\t\r\n <a1é", max_size=5), min_size=1, max_size=5))
def test_any_name_comes_back_unchanged(tmp_path_factory, names):
    content = csv_text([["id", "label"], *enumerate(names)])
    assert read(tmp_path_factory.getbasetemp(), content).text("label") == names


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.lists(st.text('a1, "\n', max_size=3), max_size=3), min_size=1, max_size=90))
def test_short_and_blank_rows_keep_their_order_and_their_lines(tmp_path_factory, rows):
    rows = [[f"r{index}", *row] if row else [] for index, row in enumerate(rows)]
    found = read(tmp_path_factory.getbasetemp(), csv_text([["label", "a", "b", "c"], *rows]))
    kept = [index for index, row in enumerate(rows) if row]
    assert found.text("c") == [[*rows[index], "", "", ""][3] for index in kept]
    lines = [2 + csv_text(rows[:index]).count("\n") for index in kept]
    assert [int(found.place(row).split()[1]) for row in range(len(found))] == lines


def test_two_stray_quotation_marks_do_not_swallow_the_row_between(tmp_path):
    with pytest.raises(UsageError, match=r"Line 2 .* quotation marks"):
        read(tmp_path, 'x,label\n1,"a\n2,b\n3,"c\n')
    assert read(tmp_path, 'x,label\n1,5" nail\n2,b\n').text("label") == ['5" nail', "b"]


@pytest.mark.parametrize(
    "texts",
    [
        ['"We left', "at noon", 'he said."', "end"],
        ['"never closed', "b", "c", "d"],
        ['"Yes," she said', '5" nail', '""', "d"],
    ],
)
def test_in_a_tsv_of_whole_lines_quotation_marks_are_characters(texts, tmp_path):
    lines = [f"{row}\t{text}\t{'ab'[row % 2]}" for row, text in enumerate(texts)]
    found = read(tmp_path, "\n".join(["id\ttext\tlabel", *lines]))
    assert (found.text("text"), found.place(3)[:6]) == (texts, "line 5")
    assert found.edited("label", {0: "b", 1: None}).decode().splitlines()[1:] == [
        lines[0][:-1] + "b",
        *lines[2:],
    ]


def test_quotation_marks_do_not_join_two_cells_of_a_tsv(tmp_path):
    found = read(tmp_path, 'first\tsecond\tlabel\n"open\tclose"\ta\nx\ty\tb\n')
    assert (found.text("second"), found.text("label")) == (['close"', "y"], ["a", "b"])


def test_a_tsv_that_quotes_its_cells_keeps_their_tabs_and_line_breaks(tmp_path):
    found = read(tmp_path, 'text\tlabel\n"one\ttwo\t\nthree ""3"""\ta\nfour\tb\n')
    assert found.text("text") == ['one\ttwo\t\nthree "3"', "four"]


@pytest.mark.parametrize("separator", ",;|")
def test_rows_between_two_stray_quotation_marks_are_not_swallowed(separator, tmp_path):
    content = 'text,label\nx,a\n"open,b\ny,a\nclose",b\nz,b\n'.replace(",", separator)
    with pytest.raises(UsageError, match=r"Line 3 .* quotation marks"):
        read(tmp_path, content)
    letter = 'text,label\n"Hi Bo,\nthanks,\nAl",a\nz,b\n'.replace(",", separator)
    assert len(read(tmp_path, letter)) == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.CSV.gz", b"x,label\n1,a\n2,b\n"), ("a.jsonl.gz", b'{"label": "a"}\n{"label": "b"}\n')],
)
def test_a_gzipped_table_is_read_and_written_back(name, content, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(content))
    found = Table.read(tmp_path / name, ["label"])
    assert found.text("label") == ["a", "b"]
    assert gzip.decompress(found.edited("label", {1: None})) == b"".join(content.splitlines(True)[:-1])
    (tmp_path / name).write_bytes(gzip.compress(content)[:-9])
    with pytest.raises(UsageError, match="Cannot unpack"):
        Table.read(tmp_path / name)


def test_a_gzipped_table_is_refused_by_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr("nlcore.io.files.MOST_BYTES", 500)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"label\n" * 1000))
    with pytest.raises(UsageError, match="larger than"):
        Table.read(tmp_path / "a.csv.gz")
