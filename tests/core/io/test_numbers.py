"""Numbers as people write them, in training data and then in new rows."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlcore import Table, UsageError
from nlcore.io.numerals import numeral


def table(**columns):
    return Table.of(columns, Path("rows"))


def between_semicolons(tmp_path, *lines):
    (tmp_path / "a.csv").write_text("\n".join(lines), encoding="utf-8")
    return Table.read(tmp_path / "a.csv", ["x"])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["(1,200.50)", "300.25", "($5)", "$(7.5)", "2.25-"], [-1200.5, 300.25, -5, -7.5, -2.25]),
        (["(1.200,50 €)", "-€ 3,5", "8.200", "1\u202f000"], [-1200.5, -3.5, 8200, 1000]),
        (["1'200.5", "1,23,456", "\u22123e2", ".5", "TRUE"], [1200.5, 123456, -300, 0.5, 1]),
        (["12%", "(0.5%)", "0"], [12, -0.5, 0]),
    ],
)
def test_a_spreadsheet_s_formats(cells, values):
    assert table(x=cells).numbers(["x"])[:, 0].tolist() == values


@pytest.mark.parametrize(
    "cell", ["1.2.3", "1,2,3", "(5", "-(5)", "5 kg", "$5€", "1 2", ".", "12-31", "0,123.5"]
)
def test_what_is_no_number_under_either_mark(cell):
    assert (numeral(cell, "."), numeral(cell, ",")) == (None, None)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=12), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_any_amounts_come_back_from_any_notation(quarters, marks):
    amounts = [each / 4 for each in quarters]
    cells = [
        (f"({-each:,.2f})" if each < 0 else f"{each:,.2f}").translate(str.maketrans(",.", marks))
        for each in amounts
    ]
    assert table(x=cells).numbers(["x"])[:, 0].tolist() == amounts


def test_another_column_shows_the_mark_unless_this_one_shows_its_own():
    rows = table(income=["1.200", "950"], rate=["3,41", "2"], latitude=["52.52", "48.125"])
    assert rows.numbers(["income", "rate"])[:, 0].tolist() == [1200, 950]
    assert rows.numbers(["latitude", "rate"])[1].tolist() == [48.125, 2]


def test_a_point_that_may_mark_thousands_is_asked_about_and_the_answer_holds(tmp_path):
    rows = between_semicolons(tmp_path, "x;y", "950;1", "8.200;2")
    with pytest.raises(UsageError, match=r"'x' in line 3 .* '8.200'.* csv.decimal"):
        rows.numbers(["x"])
    assert rows.numbers_and_formats(["x"], decimal=",")[0][:, 0].tolist() == [950, 8200]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,5", "2.25", "3,75"], "row 1 .* '2.25', unlike"),
        (["$1", "$2", "€3"], "row 2 .* '€3', unlike"),
        (["12%", "0.12"], "row 1 .* '0.12', unlike"),
    ],
)
def test_the_odd_cell_is_blamed(cells, message):
    with pytest.raises(UsageError, match=message):
        table(x=cells).numbers(["x"])


def read_after(trained, new):
    return table(x=new).numbers_and_formats(["x"], trained=table(x=trained).numbers_and_formats(["x"])[1])[0][
        :, 0
    ]


@pytest.mark.parametrize(
    ("trained", "new", "values"),
    [
        (["1.200,50"], ["8.200"], [8200]),
        (["1,200.50"], ["8,200"], [8200]),
        (["0,5"], ["8,125"], [8.125]),
        (["0.5"], ["8.125", "950"], [8.125, 950]),
        (["1.200,50"], ["8.125", "2.5"], [8.125, 2.5]),
        (["1.200,50"], [8.125], [8.125]),
        (["1.200,50"], [8.125, "7"], [8.125, 7]),
        (["90%"], ["45%"], [45]),
        (["90%"], [45], [45]),
    ],
)
def test_new_rows_are_read_as_the_training_rows_were_unless_they_show_otherwise(trained, new, values):
    assert read_after(trained, new).tolist() == values


@pytest.mark.parametrize(
    ("trained", "new", "message"),
    [
        (["$5"], ["€5"], r"is in €, and the training data was in \$"),
        ([0.9], ["90%"], "90% could be 90 or 0.9"),
        (["90%"], [0.9], "0.9 could be 0.9% or 90%"),
    ],
)
def test_new_rows_in_another_unit_are_refused(trained, new, message):
    with pytest.raises(UsageError, match=message):
        read_after(trained, new)
