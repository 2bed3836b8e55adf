import os

import pytest
from PIL import Image

import nlcore
from nl_plugins.data import folder, images
from nl_plugins.data.folder import Folder
from nl_plugins.data.split_words import split_of_file
from nlcore import UsageError


def tree(root, *names):
    for shade, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), shade).save(root / name, "PNG")
    return Folder(path=root)


def labelled(data, samples):
    return {name: data.classes[label] for name, label in zip(samples.ids, samples.labels, strict=True)}


def test_classes_are_the_top_folders_whatever_else_lies_about(tmp_path):
    source = tree(
        tmp_path, "cafe\u0301/A.JPG", "猫/2024/may/b.png", "train/c.png", "stray.png", "train/._c.png"
    )
    tree(tmp_path, ".ipynb_checkpoints/d.png", "__MACOSX/train/c.png", "train/Thumbs.db", "train/notes.txt")
    (tmp_path / "empty").mkdir()
    (tmp_path / "train/loop").symlink_to(tmp_path)
    data = source.load()
    assert labelled(data, data.train) == {
        "café/A.JPG": "café",
        "train/c.png": "train",
        "猫/2024/may/b.png": "猫",
    }
    assert data.train.inputs[:, 0, 0, 0].tolist() == [0, 2, 1]
    assert [note.rpartition(": ")[2] for note in data.notes] == [
        ".ipynb_checkpoints.",
        "train/notes.txt.",
        "stray.png.",
    ]


@pytest.mark.parametrize("limit", [0, 2**20])
def test_a_class_missing_from_a_split_shifts_no_other(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MEMORY_LIMIT", limit)
    names = ["Train/10/a.png", "Train/2/b.png", "Train/9/c.png", "valid/10/d.png", "test/9/e.png"]
    data = tree(tmp_path, *(f"zip/{name}" for name in names)).load()
    assert (data.classes, data.train.labels.tolist()) == (("2", "9", "10"), [2, 0, 1, 2])
    assert (data.validation_rows.tolist(), labelled(data, data.test)) == ([3], {"zip/test/9/e.png": "9"})
    assert data.test.inputs[0].max() == 4


def test_a_name_that_is_no_text_still_gives_an_id(tmp_path):
    data = tree(tmp_path, os.fsdecode(b"a/\xe9.png"), "b/x.png").load()
    assert data.train.ids[0] == "a/\\xe9.png"


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png", "b.png"], "no class folders"),
        (["train/a.png", "test/b.png"], "no class folders in a folder 'train'"),
        (["train/cat/a.png", "train/dog/a.png", "extra/cat/a.png"], "extra beside 'train'"),
        (["train/cat/a.png", "train/dog/a.png", "val/dogs/a.png"], "'dogs' in .*val/dogs is not a class"),
        (["cat/a.png", "Cat /a.png"], "differ only in case or spaces"),
        (["cat/a.pdf"], "holds no images or .txt files, only cat/a.pdf"),
    ],
)
def test_a_layout_that_says_nothing_or_two_things_is_refused(names, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        tree(tmp_path, *names).load()


def test_one_class_is_refused_by_a_run_and_an_audit(tmp_path):
    tree(tmp_path, "cat/a.png", "cat/b.png")
    for call in (lambda: nlcore.run(data=tmp_path), lambda: nlcore.audit(tmp_path)):
        with pytest.raises(UsageError, match=r"the one class 'cat'.*at least two classes"):
            call()


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MOST_FILES", 1)
    with pytest.raises(UsageError, match="more than 1 files"):
        tree(tmp_path, "a/1.png", "b/1.png").load()


def test_broken_images_of_all_splits_are_named_and_skipping_them_is_recorded(tmp_path):
    tree(tmp_path / "in", "train/a/1.png", "train/b/1.png", "test/a/1.png")
    broken = [f"train/a/bad{index}.jpg" for index in range(30)] + ["test/a/photo.HEIC"]
    for name in broken:
        (tmp_path / "in" / name).write_bytes(b"")
    with pytest.raises(UsageError, match="--skip-broken") as refusal:
        nlcore.run(data=tmp_path / "in")
    result = nlcore.run(data=tmp_path / "in", skip_broken=True, backbone="linear", epochs=1)
    assert all(name in str(refusal.value) and name in result.record["notes"][0] for name in broken)
    assert result.record["per_class"]["train"] == [1, 1]


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("seg_train", "seg_test", "test"),
        ("seg_train/seg_train", "seg_test/seg_test", "test"),
        ("Training Set", "Validation Set", "val"),
        ("trainset/images", "test1", "test"),
        ("TrainImages", "test_public", "test"),
        ("train", "eval", "val"),
    ],
)
def test_folders_named_for_splits_are_read_as_splits(train, other, split, tmp_path):
    names = [f"{train}/a/1.png", f"{train}/b/1.png", f"{other}/b/1.png", "seg_pred/seg_pred/1.png"]
    data = tree(tmp_path, *names).load()
    assert data.classes == ("a", "b")
    held_out = data.test.ids if split == "test" else [data.train.ids[row] for row in data.validation_rows]
    assert list(held_out) == [names[2]]
    assert "seg_pred/seg_pred/1.png" in data.notes[0]


@pytest.mark.parametrize(
    "folders",
    [
        ["train", "test1"],
        ["train_images", "test_images"],
        ["Training Set", "valid"],
        ["cats_train", "cats_test", "dogs"],
        ["cat", "dog", "test"],
        ["train_images", "other"],
        ["train", "holdout"],
    ],
    ids=str,
)
def test_splits_become_classes_only_when_asked(folders, tmp_path):
    source = tree(tmp_path, *(f"{name}/1.png" for name in folders))
    with pytest.raises(UsageError, match=r"folder\.splits_as_classes=true"):
        source.load()
    assert set(Folder(path=tmp_path, splits_as_classes=True).load().classes) == set(folders)
    assert len(source.unlabelled((1, 4, 4), None).ids) == len(folders)


@pytest.mark.parametrize(
    "folders",
    [
        ["car", "train", "test_tube"],
        ["trainers", "valley", "device", "testudo"],
        ["bullet_train", "freight_train"],
        ["valid", "invalid"],
    ],
    ids=str,
)
def test_classes_that_resemble_splits_stay_classes(folders, tmp_path):
    assert set(tree(tmp_path, *(f"{name}/1.png" for name in folders)).load().classes) == set(folders)


def test_files_are_splits_by_their_first_word():
    splits = {
        "train": [
            "train-00000-of-00002.parquet",
            "Training Set.csv",
            "trainset.csv",
            "train2.csv",
            "trainval.csv",
        ],
        "val": ["validation_matched.jsonl", "dev.tsv", "ValData.csv"],
        "test": ["test.csv", "testA.csv"],
        None: ["values.csv", "devices.parquet", "testimonials.csv", "trainers.csv", "y_train.csv", "0.csv"],
    }
    for split, names in splits.items():
        assert [split_of_file(name) for name in names] == [split] * len(names)
