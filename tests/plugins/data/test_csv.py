import pytest
from PIL import Image

from nl_plugins.data.csv_table import Csv
from nlcore import UsageError


def load(tmp_path, content, **options):
    (tmp_path / "a.csv").write_text(content, encoding="utf-8")
    return Csv(path=tmp_path / "a.csv", **options).load()


def test_ids_and_labels_are_text_and_other_columns_are_features(tmp_path):
    data = load(
        tmp_path,
        ",ID,x,Label ,note,y\n0,007,1,01,a,TRUE\n1,7,2,1,b,false\n2,NA,3,None ,c,0\n",
        ignore=("Note",),
    )
    assert (data.classes, list(data.train.ids)) == (("01", "1", "None"), ["007", "7", "NA"])
    assert (data.train.inputs.tolist(), data.columns) == ([[1, 1], [2, 0], [3, 0]], ["x", "y"])


def test_splits_keep_the_file_s_order_and_the_clean_column_labels_the_test_rows(tmp_path):
    content = "x,split,crowd,label\n0,Val,1,0\n1,test,,1\n2,train,0,0\n3,train,1,1\n"
    data = load(tmp_path, content, label_column="crowd", clean_column="label")
    assert (list(data.train.ids), data.validation_rows.tolist()) == (["0", "2", "3"], [0])
    assert (data.train.labels.tolist(), data.train.clean.tolist()) == ([1, 0, 1], [0, 0, 1])
    assert (data.test.inputs.tolist(), data.test.labels.tolist()) == ([[1]], [1])
    unscored = load(tmp_path, content, label_column="crowd")
    assert (unscored.test, unscored.columns) == (None, ["x"])  # 'label' would give the answer away


def test_image_paths_start_from_the_file_and_serve_as_ids(tmp_path):
    (tmp_path / "img").mkdir()
    for shade in (1, 2):
        Image.new("L", (2, 2), shade).save(tmp_path / f"img/{shade}.PNG")
    data = load(tmp_path, "label;file;who\na;.\\img\\2.PNG;me\nb;img/1.PNG;you\n")
    assert (list(data.train.ids), data.train.inputs[:, 0, 0, 0].tolist()) == (
        ["img/2.PNG", "img/1.PNG"],
        [2, 1],
    )
    assert load(tmp_path, "id,label\n1.PNG,a\n2.PNG,b\n", data_dir=tmp_path / "img").train.shape == (1, 2, 2)
    assert load(tmp_path, "id,x,label\n1.PNG,1,a\n2.PNG,2,b\n").train.shape == (1,)


@pytest.mark.parametrize(
    "labels", [["Paris, France", "Lyon, France"], ["hot dog", "hot", "dog"], ["1.1", "1.2"] * 2], ids=str
)
def test_names_that_only_look_like_lists_or_measurements_are_classes(labels, tmp_path):
    data = load(tmp_path, "x,label\n" + "".join(f'0,"{label}"\n' for label in labels))
    assert set(data.classes) == set(labels)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,label\n", "no rows"),
        ("x,class\n1,a\n", "no column 'label'. Choose from: x, class"),
        ("x,label\n1,a\n\n2,\n", "line 4 .* is missing"),
        ("x,label\n1,cat\n2,Cat\n", "differ only in case or spaces"),
        ("x,label\n1,cat\n2,cat.\n", "or a stray mark"),
        ("id,x,label\n1,1,a\n1,2,b\n", "id '1' is in both line 2 .* and line 3"),
        ("x,label\n1,a\ninf,b\n", "line 3 .* 'inf'"),
        ("x,label\n1,a\n2,b\nabout 3,b\n", "'x' in line 4 .* csv.categories"),
        ("day,label\n01/02/2024,a\n03/02/2024,b\n", "01/02/2024 could have the day or the month first"),
        ("day,label\n2024-02-01,a\n2024-02-30,b\n", "'day' in line 3 .* where a date belongs"),
        ("x,label\n,a\n,b\n", "no column to learn from"),
        ("x;label\n1;0,25\n2;1,5\n", "regression"),
        ("x,label\n" + "".join(f"0,{price}\n" for price in range(30)), "regression"),
        ("x,label\n1,cat\n2,cat;dog\n", "'cat;dog' in .*line 3.* multi-label"),
        ("x,label\n1,\"['a', 'b']\"\n2,['a']\n", "multi-label"),
        ("id,label\n1,a\n2,b\n", "has no inputs"),
        ("file,label\nx.png,a\ny.png,b\n", "--data-dir"),
        ("a,b,label\nx.png,y.png,a\n", "--input-column a"),
        ("x,split,label\n1,train,a\n2,train,b\n3,test,c\n", "'c' in .*line 4.* not a class"),
        ("x,split,label\n1,test,a\n", "no row whose split is 'train'"),
    ],
)
def test_mistakes_are_named(content, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, content)
