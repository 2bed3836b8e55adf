import pickle
import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import nlcore
from nl_plugins.data.clothing1m import Clothing1M
from nlcore import UsageError
from support import job_for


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


def test_broken_photos_are_skipped_on_request(copy):
    (copy / "images/1/01/1,7.jpg").write_bytes(b"<html>")
    (copy / "images/0/06/6,7.jpg").unlink()
    with pytest.raises(UsageError, match=r"6,7\.jpg.*--skip-broken"):
        Clothing1M(data_dir=copy).load()
    data = Clothing1M(data_dir=copy, image_size=16, skip_broken=True).load()
    assert (data.train.labels.tolist(), data.test.ids) == ([0, 2, 0], ["images/1/07/7,7.jpg"])
    assert (data.train.ids[1], data.train.inputs[1][8, 8, 0]) == (
        "images/0/02/2,7.jpg",
        pytest.approx(60, abs=3),
    )
    assert not isinstance(data.train.inputs, torch.Tensor)
    assert "1,7.jpg" in data.notes[0]
    assert "6,7.jpg" in data.notes[1]
    shutil.rmtree(copy / "images/1")
    with pytest.raises(UsageError, match="Unpack every archive"):
        Clothing1M(data_dir=copy, skip_broken=True).load()


def test_a_pretrained_backbone_sees_the_centre_in_training_and_in_predict(copy):
    for index, path in enumerate(sorted(copy.glob("images/*/*/*"))):
        photo = Image.new("RGB", (600, 200), "white")
        photo.paste((30 * index, 0, 0), (180, 0, 420, 200))
        photo.save(path)
    torch.save(timm.create_model("test_resnet").state_dict(), copy / "weights.pth")
    flags = {"data": "clothing1m", "data_dir": copy, "backbone": "test_resnet", "utilizer": "ce", "epochs": 1}
    flags |= {"precision": "fp32", "set": {"timm.weights": copy / "weights.pth", "data.workers": 0}}
    test = job_for(**flags).splits.data.test
    pixels = test.read(torch.arange(2))
    assert pixels[..., 1].max() < 20

    result = nlcore.run(**flags, out=copy / "run")
    own = result.model(test.kind.batched(pixels)).softmax(1).detach().numpy()
    by_name = nlcore.predict(copy / "run", "clothing1m", data_dir=copy, set={"data.workers": 0})
    np.testing.assert_allclose(by_name.probabilities, own, atol=1e-6)
    np.testing.assert_allclose(
        nlcore.predict(copy / "run", copy / test.ids[0]).probabilities, own[:1], atol=1e-6
    )

    config = (copy / "run/config.toml").read_text()
    start = config.index("[clothing1m]")
    (copy / "run/config.toml").write_text(
        config[:start] + config[start:].replace("preprocess = true\n", "", 1)
    )
    former = job_for(config=copy / "run/config.toml").splits.data
    assert (former.reading, former.test.shape) == (None, (3, 224, 224))
    assert former.test.read(torch.arange(2))[..., 1].max() == 255
