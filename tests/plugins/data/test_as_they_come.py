"""Tables and folders as other programs and systems write them."""

import unicodedata

import numpy as np
import pytest
from PIL import Image

import nlcore
from nl_plugins.data.csv_table import Csv
from nl_plugins.data.folder import Folder
from nlcore import Table, UsageError
from support import picture_folder


def table(folder, header, rows):
    (folder / "t.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return folder / "t.csv"


def grey(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), level).save(path)


@pytest.mark.parametrize("written", ["Été/{}", "/Été/{}.png", "éTÉ\\{}.PNG"])
def test_a_path_from_another_system_finds_its_file(written, tmp_path):
    for number in range(4):
        grey(tmp_path / "root" / unicodedata.normalize("NFD", "Été") / f"{number}.png", 10 * number)
    path = table(
        tmp_path, "picture,label", [f"{written.format(row)},{'ab'[row % 2]}" for row in (3, 2, 1, 0)]
    )
    assert Csv(path=path, data_dir=tmp_path / "root").load().train.inputs[:, 0, 0, 0].tolist() == [
        30,
        20,
        10,
        0,
    ]


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    for name in ("0.png", "0.jpg", "1.png"):
        grey(tmp_path / name, 0)
    with pytest.raises(UsageError, match=r"'0' could be 0\.jpg, 0\.png"):
        Csv(path=table(tmp_path, "picture,label", ["0,a", "1,b"]), data_dir=tmp_path).load()


def test_counters_and_ids_are_left_out_and_measurements_are_not(tmp_path):
    rows = [f"{row + 1},C{row * 7},{row * 1013},{row % 5},{'ab'[row // 15]}" for row in range(30)]
    path = table(tmp_path, "row,customer_id,paid,visits,label", rows)
    data = Csv(path=path).load()
    assert data.columns == ["paid", "visits"]
    assert "row, customer_id" in data.notes[0]
    assert Csv(path=path, identifiers=True, ignore=("customer_id",)).load().columns == [
        "row",
        "paid",
        "visits",
    ]


def test_a_config_that_was_stored_with_a_counter_keeps_it(tmp_path):
    path = table(tmp_path, "row,size,label", [f"{row},{row % 5},{'ab'[row % 2]}" for row in range(30)])
    (tmp_path / "config.toml").write_text(f"format_version = 1\n[run]\ndata = 'csv:{path}'\n")
    assert nlcore.plan(config=tmp_path / "config.toml").input_shape == (2,)


@pytest.mark.parametrize("cells", [['"1,200.25"', '"3,000"', "7.5"], ['"1.200,25"', "3.000", '"7,5"']])
def test_one_cell_shows_which_mark_groups_the_thousands(cells, tmp_path):
    path = table(tmp_path, "paid,label", [f"{cell},a" for cell in cells])
    assert Table.read(path).numbers(["paid"])[:, 0].tolist() == [1200.25, 3000, 7.5]


def test_marks_that_contradict_each_other_are_refused(tmp_path):
    with pytest.raises(UsageError, match="one decimal mark"):
        Table.read(table(tmp_path, "paid,label", ['"1,200.25",a', '"7,5",a'])).numbers(["paid"])


def test_spaces_around_a_label_make_no_other_class(tmp_path):
    assert Csv(path=table(tmp_path, "x,label", ["1,cat", "2,cat ", "3, dog"])).load().classes == (
        "cat",
        "dog",
    )


def test_a_hidden_folder_and_a_class_that_a_split_lacks_are_named(tmp_path):
    picture_folder(tmp_path / "train", ("red", "blue", ".trash"), 2)
    picture_folder(tmp_path / "val", ("red",), 2)
    hidden, absent = Folder(path=tmp_path).load().notes
    assert "train/.trash" in hidden
    assert "validation split has no sample of 'blue'" in absent


def test_avif_opens(tmp_path):
    grey(tmp_path / "dark/0.avif", 20)
    grey(tmp_path / "light/0.avif", 220)
    assert np.abs(Folder(path=tmp_path).load().train.inputs[:, 0, 0, 0].numpy() - [20.0, 220.0]).max() <= 3
