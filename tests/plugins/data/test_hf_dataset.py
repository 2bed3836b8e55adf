import datasets
import numpy as np
import pytest
from PIL import Image

import nlcore
from nlcore import UsageError
from support import blobs, job_for, tiny_text_model

NAMES = datasets.ClassLabel(names=["pear", "apple", "fig"])


def dataset_of(samples, wrong=()):
    labels = [(label + (row in wrong)) % 3 for row, label in enumerate(samples.labels.tolist())]
    columns = {"embedding": samples.inputs.tolist(), "label": labels}
    return datasets.Dataset.from_dict(columns).cast_column("label", NAMES)


@pytest.fixture(scope="module")
def splits():
    data = blobs(90, distance=8)
    extra = dataset_of(data.test).select(range(7))
    return datasets.DatasetDict(train=dataset_of(data.train, {5}), test=dataset_of(data.test), other=extra)


def test_every_form_gives_the_same_audit(splits, tmp_path, monkeypatch):
    splits.save_to_disk(str(tmp_path / "all"))
    monkeypatch.setattr(datasets, "load_dataset", lambda *name: {("some/name", None): splits}[name])
    forms = [
        splits["train"],
        splits["train"].with_format("torch"),
        splits,
        tmp_path / "all",
        tmp_path / "all/train",
    ]
    for form in [*forms, "hf-dataset:some/name"]:
        found = nlcore.audit(form)
        assert found.classes == ("pear", "apple", "fig")
        assert np.flatnonzero(found.flagged).tolist() == [5]
    assert np.flatnonzero(nlcore.audit(splits["train"].shuffle(0).sort("label")).flagged).size == 1


def test_a_run_predicts_and_apply_writes_a_dataset(splits, tmp_path):
    result = nlcore.run(data=splits, epochs=2, out=tmp_path / "run")
    assert result.test_accuracy > 0.98
    assert nlcore.predict(result, splits["other"]).labels == tuple(NAMES.int2str([*splits["other"]["label"]]))
    splits.save_to_disk(str(tmp_path / "all"))
    (tmp_path / "decisions.csv").write_text("id,label\n0,\n1,fig\n2,pear\n")
    nlcore.apply(tmp_path / "all", labels=tmp_path / "decisions.csv", out=tmp_path / "new")
    new = datasets.load_from_disk(str(tmp_path / "new"))
    assert new["train"]["label"][:] == [2, 0, *splits["train"]["label"][3:]]
    assert new["train"].features == splits["train"].features
    assert new.num_rows == {"train": 89, "test": 500, "other": 7}


def test_pictures_in_memory_and_as_files(tmp_path):
    pictures = [Image.new("RGB", (8, 8), (10 * index, 0, 0)) for index in range(12)]
    for index, picture in enumerate(pictures):
        picture.save(tmp_path / f"{index}.png")
    for column in (pictures, [str(tmp_path / f"{index}.png") for index in range(12)]):
        data = datasets.Dataset.from_dict({"image": column, "label": [0, 1] * 6}).cast_column(
            "image", datasets.Image()
        )
        train = job_for(data=data, utilizer="ce", backbone="linear").splits.data.train
        assert train.inputs[:, 0, 0, 0].tolist() == [*range(0, 120, 10)]


def test_columns_serve_as_inputs_and_labels(tmp_path):
    data = datasets.Dataset.from_dict(
        {"text": [f"{'the ' * (i % 7)}{['cat', 'dog'][i % 2]}" for i in range(40)]}
    )
    data = data.add_column("label", [0, 1] * 20)
    backbone = f"hf:{tiny_text_model(tmp_path / 'tiny')}"
    classifier = nlcore.NoisyLabelClassifier(backbone=backbone, utilizer="ce", epochs=1)
    assert len(classifier.fit(data["text"], data["label"]).predict(data["text"])) == 40


def test_refusals_name_the_dataset(splits):
    with pytest.raises(UsageError, match=r"the dataset/rows has no column 'kind'"):
        nlcore.audit(splits["train"], label_column="kind")
    with pytest.raises(UsageError, match="streaming=True"):
        nlcore.audit(splits["train"].to_iterable_dataset())
