"""Near copies share a fold and a side of the validation split, though nobody names them."""

import numpy as np
import pytest
import torch
from PIL import Image

import nlcore
from nl_plugins.detectors.copies import copies_and_groups
from nlcore import Data, Samples
from nlcore.engine import DataInspection
from support import blobs, job_for


def found_in(inputs, labels=None):
    labels = np.arange(len(inputs)) % 2 if labels is None else labels
    return copies_and_groups(DataInspection(Data(Samples(inputs, labels), range(max(labels) + 1))))


def repeated(times, jitter):
    train = blobs(150, features=16, distance=6).train
    labels = torch.where(torch.arange(150) < 20, (train.labels + 1) % 3, train.labels).repeat(times)
    inputs = train.inputs.repeat(times, 1)
    return inputs + jitter * torch.randn(inputs.shape, generator=torch.Generator().manual_seed(1)), labels


@pytest.mark.parametrize(("times", "jitter"), [(2, 1e-3), (10, 1e-3), (10, 0.4)])
def test_they_do_not_vouch_for_each_other(times, jitter):
    flagged = nlcore.audit(*repeated(times, jitter)).flagged.reshape(times, 150)
    assert flagged[:, :20].mean() > 0.9
    assert flagged[:, 20:].mean() < 0.02


def test_none_is_held_out_from_its_twin():
    splits = job_for(data=Data(Samples(*repeated(2, 1e-3)), range(3)), utilizer="ce").splits
    assert 24 <= len(splits.validation_rows) <= 40
    assert not torch.isin(splits.validation_rows % 150, splits.train_rows % 150).any()


def test_a_picture_is_a_copy_when_mirrored_or_saved_again(tmp_path):
    pictures = [
        Image.fromarray(pixels).resize((64, 64), Image.Resampling.BICUBIC)
        for pixels in np.random.default_rng(0).integers(256, size=(30, 6, 7, 3), dtype=np.uint8)
    ]
    pictures[0].save(tmp_path / "again.jpg", quality=90)
    others = Image.open(tmp_path / "again.jpg"), pictures[1].transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    assert found_in(np.stack([*pictures, *others]))[0].tolist() == [*range(30), 0, 1]


def test_a_text_is_a_copy_whatever_its_case_and_punctuation():
    texts = ["Where is my order", "where is my order?", "Where is my refund", "?", "!"]
    assert found_in(texts)[0].tolist() == [0, 0, 2, 3, 4]


def test_small_tight_classes_are_no_copies():
    labels = np.arange(120) // 8
    inputs = (20 * np.eye(15)[labels] + np.random.default_rng(0).normal(size=(120, 15)) / 4).astype(
        np.float32
    )
    assert [len(each.unique()) for each in found_in(inputs, labels)] == [120, 120]


def test_independent_samples_stay_apart():
    train = blobs(600, features=2).train
    assert min(len(each.unique()) for each in found_in(train.inputs, train.labels.numpy())) > 590


@pytest.mark.parametrize("wrong", [0, 0.05])
def test_rows_of_one_category_are_each_other_s_evidence(wrong):
    generator = np.random.default_rng(0)
    products = generator.integers(60, size=600)
    labels = (products + (generator.random(600) < wrong)) % 3
    inputs = np.c_[np.eye(60)[products], generator.normal(size=(600, 2)) + 2 * np.eye(3, 2)[products % 3]]
    assert min(len(each.unique()) for each in found_in(inputs.astype(np.float32), labels)) > 550


def test_tight_clusters_that_were_labelled_apart_stay_apart():
    inputs, labels = repeated(10, 0.1)
    labels = torch.where(torch.arange(1500) % 7 == 0, (labels + 1) % 3, labels)
    assert min(len(each.unique()) for each in found_in(inputs, labels.numpy())) > 1300
