"""Tables of numbers, categories, dates and blanks together."""

import pytest

import nlcore
from nl_plugins.data.csv_table import Csv
from support import real_data


def written(path, *lines):
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def test_each_kind_of_column_becomes_features_by_the_training_rows_alone(tmp_path):
    path = written(
        tmp_path / "t.csv",
        "paid,city,member,since,label,split",
        "10,Oslo,true,2000-01-03,a,train",
        "#DIV/0!,rome ,FALSE,2000-02-01 13:30,b,train",
        "30,Rome,true,2000-01-01,a,train",
        "900,Lima,,n/a,b,test",
    )
    data = Csv(path=path).load()
    assert data.train.inputs.tolist() == [
        [10, 0, 0, 1, 1, 2, 1, 0, 0],
        [20, 1, 1, 0, 0, 31.5625, 1, 1, 13],
        [30, 0, 1, 0, 1, 0, 1, 5, 0],
    ]
    assert data.test.inputs.tolist() == [[900, 0, 0, 0, 1, 2, 1, 1, 0]]
    assert "Numbers: paid, member. Categories: city. Dates: since." in data.notes[0]
    assert "paid (1)" in data.notes[1]


@pytest.mark.parametrize(
    "days", [("02/01/2000", "13/01/2000"), ("1/2/00 12:00 AM", "1/13/00"), ("2.1.2000", "13.1.2000")]
)
def test_a_day_past_the_twelfth_shows_which_comes_first(days, tmp_path):
    path = written(tmp_path / "t.csv", "day,label", f"{days[0]},a", f"{days[1]},b")
    assert Csv(path=path).load().train.inputs[:, 0].tolist() == [1, 12]


def test_remarks_are_left_out_and_a_copy_of_the_label_is_named(tmp_path):
    rows = (
        f"{row % 7},{f'see note {row}' * (row % 4 == 0)},{['no', 'yes'][row % 2]},{row % 2}"
        for row in range(40)
    )
    data = Csv(path=written(tmp_path / "t.csv", "size,Remarks,answer,label", *rows)).load()
    assert data.columns == ["size", "answer"]
    assert "match the label: answer." in data.notes[1]
    assert data.notes[2].endswith("text in few rows: Remarks.")


def test_codes_may_be_declared_categories(tmp_path):
    path = written(tmp_path / "t.csv", "zone,label", "7,a", "3+,b", "7,b")
    assert Csv(path=path, categories=("Zone",)).load().train.inputs.tolist() == [[1, 0], [0, 1], [1, 0]]


def test_a_stored_model_reads_new_rows_by_name_with_blanks_and_unseen_categories(tmp_path):
    cities = ["Oslo", "Rome", "Bern"]
    rows = (f"{row * 37 % 11},{cities[row % 3]},{'south' if row % 3 == 1 else 'north'}" for row in range(90))
    nlcore.run(data=written(tmp_path / "t.csv", "paid,city,label", *rows), epochs=1, out=tmp_path / "run")
    new = written(tmp_path / "new.csv", "CITY;extra;paid", "rome;x;", "Oslo;y;3", "Lima;z;4")
    labels = nlcore.predict(tmp_path / "run", new).labels
    assert (labels[:2], len(labels)) == (("south", "north"), 3)


def test_the_census_table_reads_as_it_is():
    data = Csv(path=real_data("NL_TEST_DATA", "adult.csv"), label_column="income").load()
    assert len(data.columns) == 14
    assert data.train.inputs[0, :1].tolist() == [39]


def test_values_as_a_spreadsheet_formats_them(tmp_path):
    lines = (
        "paid;share;day;label",
        "1 200,25 €;12%;3 Jan 2000;a",
        "7 €;0,5 %;January 5, 2000;b",
        "8;n/a;07-Jan-00;b",
    )
    inputs = Csv(path=written(tmp_path / "t.csv", *lines)).load().train.inputs
    assert inputs[:, [0, 1, 3]].tolist() == [[1200.25, 12, 2], [7, 0.5, 4], [8, 6.25, 6]]
