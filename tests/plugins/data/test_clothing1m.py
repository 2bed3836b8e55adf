import pickle
import shutil

import pytest
import torch
from PIL import Image

from nl_plugins.data.clothing1m import Clothing1M
from nlcore import UsageError


@pytest.fixture
def copy(tmp_path):
    keys = [f"images/{index % 2}/0{index}/{index},7.jpg" for index in range(8)]
    for index, key in enumerate(keys):
        (tmp_path / key).parent.mkdir(parents=True)
        Image.new("RGB", (20 + index, 30), (30 * index, 0, 0)).save(tmp_path / key)
    files = {
        "category_names_eng.txt": ["T-Shirt", "Shirt", "Down Coat"],
        "noisy_label_kv.txt": [f"{key} {index % 3}" for index, key in enumerate(keys)][::-1],
        "clean_label_kv.txt": [f"{key} 2" for key in keys[4:]],
        "noisy_train_key_list.txt": keys[:4],
        "clean_val_key_list.txt": keys[4:6],
        "clean_test_key_list.txt": keys[6:],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    return tmp_path


@pytest.mark.parametrize("annotations", [".", "annotations"])
def test_it_trains_on_the_noisy_list_and_tests_on_the_clean_one(copy, annotations):
    (copy / annotations).mkdir(exist_ok=True)
    for path in list(copy.glob("*.txt")):
        path.rename(copy / annotations / path.name)
    data = Clothing1M(data_dir=copy, image_size=16).load()
    assert data.classes == ("T-Shirt", "Shirt", "Down Coat")
    assert (data.train.labels.tolist(), data.test.labels.tolist()) == ([0, 1, 2, 0], [2, 2])
    assert (data.validation_rows, data.train.clean) == (None, None)
    assert (data.train.ids[1], data.train.shape) == ("images/1/01/1,7.jpg", (3, 16, 16))
    assert not isinstance(data.train.inputs, torch.Tensor)
    assert pickle.loads(pickle.dumps(data.train.inputs))[3][8, 8, 0] == pytest.approx(90, abs=3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("noisy_label_kv.txt", "images/0/00/0,7.jpg 1", "which noisy_label_kv.txt lacks"),
        ("noisy_label_kv.txt", "images/0/00/0,7.jpg", "a path and a class number"),
        ("clean_test_key_list.txt", "", "is empty"),
    ],
)
def test_damaged_annotations_are_named(copy, name, content, message):
    (copy / name).write_text(content)
    with pytest.raises(UsageError, match=message):
        Clothing1M(data_dir=copy).load()


def test_an_incomplete_copy_is_refused(copy):
    with pytest.raises(UsageError, match="--data-dir"):
        Clothing1M().load()
    with pytest.raises(UsageError, match="no category_names_eng"):
        Clothing1M(data_dir=copy / "images").load()
    shutil.rmtree(copy / "images/1")
    with pytest.raises(UsageError, match="Unpack every archive"):
        Clothing1M(data_dir=copy).load()
