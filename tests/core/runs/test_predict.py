import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import nlcore
from nlcore import UsageError
from support import picture_folder, rows_of

QUICK = {"backbone": "linear", "utilizer": "ce", "epochs": 20, "lr": 0.1}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    root = picture_folder(tmp_path_factory.mktemp("pictures"), ("red", "=green"))
    return nlcore.run(data=root, **QUICK, out=tmp_path_factory.mktemp("run")).out, root


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text("a,b,label\n" + "1,0,01\n0,1,1\n" * 10)
    return nlcore.run(data=path, **QUICK, out=path.parent / "run").out


def test_a_folder_a_table_of_paths_and_one_image(pictures, tmp_path):
    run, root = pictures
    found = nlcore.predict(run, root, out=tmp_path / "p.csv")
    assert [name.split("/")[0] for name in found.ids] == list(found.labels)
    first = rows_of(tmp_path / "p.csv")[0]
    assert list(first) == ["id", "label", "confidence", "'=green", "red"]
    assert (first["id"], first["label"], first["confidence"]) == (
        "'=green/0.png",
        "'=green",
        first["'=green"],
    )
    (tmp_path / "paths.csv").write_text("file\nred\\1.png\n")
    assert nlcore.predict(run, tmp_path / "paths.csv", data_dir=root).labels == ("red",)
    Image.new("CMYK", (50, 30), (200, 0, 200, 0)).save(tmp_path / "One.JPG")
    found = nlcore.predict(run, tmp_path / "One.JPG", out=tmp_path / "p.csv")
    assert (found.ids, found.labels) == (("One.JPG",), ("=green",))


def test_features_are_found_by_name_or_taken_in_order(table, tmp_path):
    (tmp_path / "new.csv").write_text("B;note;id;a\n1,0;x;007;0\n0;y;7;1\n")
    found = nlcore.predict(table, tmp_path / "new.csv")
    assert (found.ids, found.labels) == (("007", "7"), ("1", "01"))
    features = [[0.0, 1.0], [1.0, 0.0]]
    np.savez(tmp_path / "new.npz", x=features)
    pq.write_table(pa.table({"embedding": features}), tmp_path / "new.parquet")
    for data in (np.array(features), tmp_path / "new.npz", tmp_path / "new.parquet"):
        assert (nlcore.predict(table, data).probabilities == found.probabilities).all()


def test_inputs_that_do_not_fit_the_model_are_refused(table, pictures, tmp_path):
    (tmp_path / "new.csv").write_text("a,c\n1,2\n")
    for run, data, message in [
        (table, tmp_path / "new.csv", "no column 'b'"),
        (table, np.zeros((1, 3)), "takes rows of 2 features, but these are rows of 3"),
        (table, pictures[1], "these are images"),
        (pictures[0], tmp_path / "new.csv", "The model takes images"),
        (pictures[0], tmp_path / "gone.png", "No such file"),
    ]:
        with pytest.raises(UsageError, match=message):
            nlcore.predict(run, data)


def test_only_earlier_predictions_are_overwritten(table, tmp_path):
    (tmp_path / "new.csv").write_text("a,b\n1,2\n")
    with pytest.raises(UsageError, match="holds no predictions"):
        nlcore.predict(table, tmp_path / "new.csv", out=tmp_path / "new.csv")
    assert (tmp_path / "new.csv").read_text() == "a,b\n1,2\n"
