import numpy as np
import pytest

import nlcore
from nl_plugins.data.npz import Npz
from nlcore import UsageError

X, Y = np.arange(12.0).reshape(4, 3), np.array([10, 2, 2, 7])


def load(folder, options=None, **arrays):
    np.savez(folder / "a.npz", **{k: v for k, v in ({"x": X, "y": Y} | arrays).items() if v is not None})
    return Npz(path=folder / "a.npz", **options or {}).load()


def test_one_class_map_serves_every_array(tmp_path):
    data = load(tmp_path, y_clean=[10, 2, 7, 7], x_test=X[:1], y_test=[10])
    assert data.classes == ("2", "7", "10")
    assert (data.train.labels.tolist(), data.train.clean.tolist()) == ([2, 0, 0, 1], [2, 0, 1, 1])
    assert data.test.labels.tolist() == [2]


def test_images_with_text_labels_under_other_names(tmp_path):
    options = {"label_column": "crowd", "clean_column": "expert"}
    data = load(tmp_path, options, x=np.zeros((2, 5, 4), np.uint8), crowd=["b", "a"], expert=["a", "a"])
    assert (data.classes, data.train.shape, data.test) == (("a", "b"), (1, 5, 4), None)
    assert (data.train.labels.tolist(), data.train.clean.tolist()) == ([1, 0], [0, 0])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": None, "images": X}, "no array 'x'. It holds y, images"),
        ({"x_test": X}, "no array 'y_test'"),
        ({"y": Y[:3]}, "'x': There are 4 inputs but 3 labels"),
        ({"y": Y.astype(object)}, "'y'.*Python objects"),
        ({"y": Y / 4}, "regression"),
        ({"y": np.eye(4)}, "one-hot"),
        ({"y": 3}, "no rows"),
        ({"x_test": X * np.nan, "y_test": Y}, "'x_test': Feature 0 of row 0.*NaN"),
        ({"x_test": X, "y_test": Y + 1}, "'11' in row 0 of 'y_test'"),
        ({"x": np.zeros((4, 5, 5))}, "must be uint8"),
    ],
)
def test_mistakes_are_named(tmp_path, arrays, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, **arrays)


def test_missing_and_damaged_files(tmp_path):
    with pytest.raises(UsageError, match="needs a file"):
        nlcore.run(data="npz")
    with pytest.raises(UsageError, match="There is no file"):
        nlcore.run(data=tmp_path / "a.npz")
    (tmp_path / "a.npz").write_text("x,y")
    with pytest.raises(UsageError, match=r"Cannot read.*numpy\.savez"):
        nlcore.run(data=tmp_path / "a.npz")


def corrected(folder, train, test, **arrays):
    np.savez_compressed(folder / "a.npz", **{"x": X, "y": Y, "x_test": X[:3], "y_test": Y[:3]} | arrays)
    Npz(path=folder / "a.npz").write_corrected(train, test, folder / "b.npz")
    with np.load(folder / "b.npz", allow_pickle=True) as new:
        return dict(new)


def test_only_arrays_with_a_row_for_each_sample_lose_one(tmp_path):
    four, three = np.arange(4), np.arange(3)
    by_sample = {"y_clean": Y, "latest": four, "train_ids": four, "index": four, "testWeights": three}
    others = {
        "classes": three,
        "class_names": four,
        "x_val": X,
        "yval": three,
        "config": np.array({}, object),
    }
    new = corrected(tmp_path, {"0": "7", "1": None}, {"1": None}, **by_sample, **others)
    assert (new["y"].tolist(), new["y_test"].tolist(), len(new["x_test"])) == ([7, 2, 7], [10, 2], 2)
    assert all(np.array_equal(new[key], np.delete(array, 1)) for key, array in by_sample.items())
    assert all(np.array_equal(new[key], array) for key, array in others.items())


@pytest.mark.parametrize(
    ("arrays", "split"),
    [
        ({"val_idx": [2, 3]}, "train"),
        ({"distances": np.eye(4)}, "train"),
        ({"losses": np.zeros((9, 4))}, "train"),
        ({"paths": np.arange(7)}, "train"),
        ({"x": np.eye(4), "mean": np.zeros(4)}, "train"),
        ({"weights": np.ones(3)}, "test"),
    ],
)
def test_an_array_that_might_be_wrong_without_a_row_is_refused(arrays, split, tmp_path):
    changes = {"train": {}, "test": {}} | {split: {"0": None}}
    with pytest.raises(UsageError, match=f"'{[*arrays][-1]}' may"):
        corrected(tmp_path, **changes, **arrays)


@pytest.mark.parametrize(
    ("y_test", "label", "expected"),
    [
        (np.uint8([2, 2, 2]), "7", np.uint8([7, 2, 2])),
        (np.float32([[2], [2], [2]]), "7", np.float32([[7], [2], [2]])),
        (np.uint8([2, 2, 2]), "300", np.int64([300, 2, 2])),
        (np.array([b"2"] * 3), "10", np.array([b"10", b"2", b"2"])),
        (np.array(["2"] * 3, "U5"), "10", np.array(["10", "2", "2"], "U5")),
    ],
)
def test_labels_keep_their_dtype_unless_one_does_not_fit(y_test, label, expected, tmp_path):
    new = corrected(tmp_path, {}, {"0": label}, y_test=y_test)["y_test"]
    np.testing.assert_array_equal(new, expected, strict=True)
