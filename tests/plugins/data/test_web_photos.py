"""Small copies of data sets, in their authors' layouts."""

import pytest
from PIL import Image

from nl_plugins.data.animal10n import Animal10N
from nl_plugins.data.food101n import Food101N
from nl_plugins.data.webvision import MiniWebVision
from nlcore import UsageError


def unpacked(folder, pictures, lists=()):
    for name in (*pictures, *lists):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(lists[name]) if name in lists else Image.new("RGB", (9, 7)).save(
            folder / name
        )
    return folder


def test_animal10n(tmp_path):
    data = Animal10N(
        data_dir=unpacked(tmp_path, ["training/9_img_1.jpg", "training/0_img_2.jpg", "testing/2_img_1.jpg"])
    ).load()
    assert ([data.classes[label] for label in data.train.labels], data.test.labels.tolist()) == (
        ["cat", "guinea pig"],
        [2],
    )
    assert (data.train.shape, data.confusions[2], data.confusions[3]) == ((3, 64, 64), 3, 2)


def test_animal10n_skips_a_broken_picture_on_request(tmp_path):
    pictures = ["training/9_img_1.jpg", "training/0_img_2.jpg", "testing/2_img_1.jpg"]
    folder = unpacked(tmp_path, pictures, {"training/5_img_3.jpg": "<html>"})
    with pytest.raises(UsageError, match="--skip-broken"):
        Animal10N(data_dir=folder).load()
    data = Animal10N(data_dir=folder, skip_broken=True).load()
    assert data.train.labels.tolist() == [0, 9]
    assert "5_img_3.jpg" in data.notes[0]


def test_food101n(tmp_path):
    pictures = [
        "Food-101N_release/images/tacos/a.jpg",
        "Food-101N_release/images/pho/b.jpg",
        "food-101/images/tacos/7.jpg",
    ]
    lists = {
        "Food-101N_release/meta/imagelist.tsv": "class_name/key\ntacos/a.jpg\npho/b.jpg\n",
        "food-101/meta/test.txt": "tacos/7\n",
    }
    data = Food101N(data_dir=unpacked(tmp_path, pictures, lists), image_size=4).load()
    assert (data.classes, data.train.labels.tolist(), data.test.labels.tolist()) == (
        ("pho", "tacos"),
        [1, 0],
        [1],
    )


def test_mini_webvision_leaves_out_the_later_classes(tmp_path):
    lists = {
        "info/synsets.txt": "n01 tench, Tinca tinca\nn02 goldfish\nn03 shark\n",
        "info/train_filelist_google.txt": "google/q1/a.jpg 1\ngoogle/q2/b.jpg 0\ngoogle/q3/absent.jpg 2\n",
        "info/val_filelist.txt": "val1.jpg 2\nval2.jpg 1\n",
    }
    folder = unpacked(tmp_path, ["google/q1/a.jpg", "google/q2/b.jpg", "val_images_256/val2.jpg"], lists)
    data = MiniWebVision(data_dir=folder, classes=2, image_size=4).load()
    assert (data.classes, data.train.labels.tolist(), data.test.ids) == (
        ("n01", "n02"),
        [1, 0],
        ["val_images_256/val2.jpg"],
    )


@pytest.mark.parametrize("source", [Animal10N, Food101N, MiniWebVision])
def test_a_missing_copy_is_named(source, tmp_path):
    for folder, message in ((None, "cannot be downloaded"), (tmp_path, "unpacked data's folder")):
        with pytest.raises(UsageError, match=message):
            source(data_dir=folder).load()
