import gc
import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import nlcore
from nl_plugins.data import images, shards
from nl_plugins.data.parquet import Parquet
from nlcore import UsageError
from support import real_data


def write(path, labels, names=None, **columns):
    columns = {"embedding": [[float(row), 1.0] for row in range(len(labels))], "label": labels} | columns
    table = pa.table({name: cells for name, cells in columns.items() if cells is not None})
    if names:
        features = {column: {"names": classes, "_type": "ClassLabel"} for column, classes in names.items()}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(exist_ok=True)
    pq.write_table(table, path, row_group_size=3)
    return path


def picture(shade, size=(6, 4)):
    file = io.BytesIO()
    Image.new("RGB", size, (shade, 0, 0)).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": None}


@pytest.mark.parametrize("inside", [".", "data"])
def test_a_folder_of_shards(tmp_path, inside):
    folder, names = tmp_path / inside, {"label": ["dog", "cat", "eel"]}
    write(folder / "train-10.parquet", [1], names, crowd=[2])
    write(folder / "train-2.parquet", [0, 1], names, crowd=[0, 0])
    write(folder / "validation-0.parquet", [2], names, crowd=[1])
    write(folder / "test-0.parquet", [0], {"label": ["eel", "dog"]})
    (folder / "._train-2.parquet").write_text("left by macOS")
    assert Parquet.accepts(str(tmp_path))
    data = Parquet(path=tmp_path, label_column="crowd", clean_column="label").load()
    assert data.classes == ("dog", "cat", "eel")
    assert (data.train.labels.tolist(), data.train.clean.tolist()) == ([0, 0, 2, 1], [0, 1, 1, 2])
    assert (data.validation_rows.tolist(), data.test.labels.tolist()) == ([3], [2])
    assert data.train.inputs[:, 0].tolist() == [0, 1, 0, 0]


def test_it_leaves_other_paths_alone(tmp_path):
    assert not any(Parquet.accepts(text) for text in (str(tmp_path), "cifar-10", "a.npz", "a" * 300))


@pytest.mark.parametrize("seed", range(3))
def test_a_split_column_keeps_each_row_with_its_label_and_number(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(shards, "_BATCH_ROWS", 4)
    split = np.random.default_rng(seed).choice(["Train", "train", "val", "test"], 40)
    data = Parquet(
        path=write(tmp_path / "a.parquet", ["ab"[row % 2] for row in range(40)], split=split)
    ).load()
    rows = data.train.inputs[:, 0].long()
    assert list(data.train.ids) == [str(row) for row in rows.tolist()]
    assert rows[data.validation_rows].tolist() == np.flatnonzero(split == "val").tolist()
    assert data.test.inputs[:, 0].tolist() == np.flatnonzero(split == "test").tolist()
    assert len(data.train) + len(data.test) == 40
    assert data.train.labels.equal(rows % 2)
    assert data.test.labels.equal(data.test.inputs[:, 0].long() % 2)


def test_ids_and_labels_stay_text(tmp_path):
    columns = {"label": None, "Label ": pa.array(["NA", "01"]).dictionary_encode(), "id": ["007", "None"]}
    data = Parquet(path=write(tmp_path / "a.parquet", [0, 0], **columns)).load()
    assert (data.classes, data.train.ids) == (("01", "NA"), ["007", "None"])


@pytest.mark.parametrize("withheld", [None, [-1, -1], [None, None]])
def test_a_test_split_without_labels_is_left_out(tmp_path, withheld):
    write(tmp_path / "train.parquet", [0, 1], {"label": ["a", "b"]})
    write(tmp_path / "test.parquet", [0, 0], label=withheld)
    assert Parquet(path=tmp_path).load().test is None


def test_images_of_any_size_by_content_or_by_path(tmp_path):
    (tmp_path / "c.png").write_bytes(picture(30, (20, 9))["bytes"])
    cells = [picture(10), picture(20, (8, 8)), {"bytes": None, "path": "c.png"}]
    write(tmp_path / "train.parquet", [0, 1, 0], embedding=None, image=cells)
    write(tmp_path / "test.parquet", [0], embedding=None, image=[picture(40, (3, 3))["bytes"]])
    data = Parquet(path=tmp_path).load()
    assert data.train.shape == data.test.shape == (3, 8, 8)
    assert data.train.inputs[:, 0, 0, 0].tolist() == [10, 20, 30]
    assert Parquet(path=tmp_path, image_size=5).load().train.shape == (3, 5, 5)


def test_streamed_images_equal_resident_ones_and_leave_nothing_behind(tmp_path, monkeypatch):
    path = write(tmp_path / "in/a.parquet", [0, 1] * 4, embedding=None, image=[picture(s) for s in range(8)])
    resident = Parquet(path=path).load().train
    monkeypatch.setattr(images, "MEMORY_LIMIT", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    streamed = Parquet(path=path).load().train
    assert not isinstance(streamed.inputs, torch.Tensor)
    rows = torch.tensor([7, 0, 3])
    for _ in range(2):  # a copy that is dropped leaves the file to the original
        assert pickle.loads(pickle.dumps(streamed)).read(rows).equal(resident.read(rows))
    assert len(list(tmp_path.glob("nl-images-*"))) == 1
    del streamed
    gc.collect()
    assert not list(tmp_path.glob("nl-images-*"))


def test_the_flags_reach_the_reader_and_streamed_images_train(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MEMORY_LIMIT", 0)
    cells, labels = [picture(0), picture(250)] * 20, ["dark", "red"] * 20
    split = ["train"] * 36 + ["test"] * 4
    path = write(tmp_path / "a.parquet", labels, embedding=None, image=cells, crowd=labels, split=split)
    result = nlcore.run(
        data=path, label_column="crowd", clean_column="label", image_size=2, backbone="linear",
        utilizer="ce", epochs=1, set={"data.workers": 1},
    )  # fmt: skip
    assert (result.classes, result.noise_rate) == (("dark", "red"), 0)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"label_column": "lable"}, "no column 'lable'. Did you mean 'label'"),
        ({}, {"clean_column": "truth"}, "no column 'truth'. Choose from: embedding, label"),
        ({}, {"input_column": "label"}, "holds the labels"),
        ({"label": [0, None]}, {}, "column 'label', row 1 of .*a.parquet is missing"),
        ({"label": [0.5, 1.0]}, {}, "regression"),
        ({"label": [[0, 1], [1]]}, {}, "multi-label"),
        ({"label": ["a", "b"], "split": ["train", "val"]}, {}, "'b' in .*row 1.*not a class"),
        ({"split": ["train", "holdout"]}, {}, "row 1 .* is 'holdout'"),
        ({"split": ["test", "test"]}, {}, "no training rows"),
        ({"id": ["a", "a"]}, {}, "id 'a' is in both row 0 .* and row 1"),
        ({"id": ["a", None]}, {}, "id in row 1 .* is missing"),
        ({"embedding": None}, {}, "has no inputs"),
        ({"image": [picture(0)] * 2}, {}, "several columns.*--input-column embedding"),
        ({"embedding": [[1.0], [float("nan")]]}, {}, "Value 0 .* row 1 .*NaN"),
        ({"embedding": [[1], [None]]}, {}, "Value 0 .* row 1 .*missing"),
        ({"embedding": [[1.0, 2.0], [1.0]]}, {}, "has 1 values in row 1"),
        ({"embedding": [None, [1.0]]}, {}, "has 0 values in row 0"),
        ({"image": [picture(0), None]}, {"input_column": "image"}, "1 image:\n  row 1 of .*a.parquet"),
    ],
)
def test_mistakes_are_named(tmp_path, columns, options, message):
    with pytest.raises(UsageError, match=message):
        Parquet(path=write(tmp_path / "a.parquet", [0, 1], **columns), **options).load()


def test_missing_and_damaged_files(tmp_path):
    with pytest.raises(UsageError, match="needs a file"):
        nlcore.run(data="parquet")
    with pytest.raises(UsageError, match="There is no file"):
        nlcore.run(data=tmp_path / "a.parquet")
    path = write(tmp_path / "a.parquet", [0, 1])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UsageError, match=r"Cannot read .*a\.parquet as a Parquet file"):
        nlcore.run(data=path)


def test_the_real_cifar10n_embeddings():
    path = real_data("NL_TEST_DATA", "cifar10n-dinov2")
    data = Parquet(path=path, label_column="worse_label", clean_column="label").load()
    assert (len(data.train), len(data.test), data.train.shape) == (50_000, 10_000, (384,))
    assert (data.train.labels != data.train.clean).sum() == 20_104
    assert (data.classes[9], data.confusions[9]) == ("truck", 1)


def test_the_real_cifar10n_images():
    data = Parquet(path=real_data("NL_TEST_DATA", "cifar10n", "test-00000-of-00001.parquet")).load()
    means = data.train.inputs.sum((0, 1, 2)) / (10_000 * 32 * 32 * 255)
    assert means.tolist() == pytest.approx([0.4942, 0.4851, 0.4504], abs=1e-3)
