"""Training from Python on a caller's `Dataset` and `nn.Module`, and as a scikit-learn classifier."""

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

import nlcore
from nlcore import Data, UsageError
from support import blobs, interrupted, job_for, picture_folder, same_weights


class LeNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.classifier = nn.Conv2d(3, 4, 3), nn.Linear(4 * 6 * 6, 2)

    def forward(self, images):
        return self.classifier(self.convolution(images).relu().view(-1, 4 * 6 * 6))


def test_a_dataset_trains_as_its_arrays_do():
    train = blobs(60).train
    dataset = TensorDataset(train.inputs, train.labels)
    assert same_weights(nlcore.run(data=dataset, epochs=2), nlcore.run(data=Data(train, range(3)), epochs=2))


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [transforms.PILToTensor()],
        [transforms.RandomHorizontalFlip(), transforms.ToTensor(), transforms.Normalize(0.5, 0.2)],
        [transforms.ToTensor()],
    ],
    ids=["pictures", "uint8", "augmented", "float"],
)
def test_an_own_module_learns_an_image_folder_and_resumes(steps, tmp_path):
    torch.manual_seed(0)
    dataset, module = ImageFolder(picture_folder(tmp_path / "in"), transforms.Compose(steps)), LeNet()
    parts, before = (
        {"data": Data.from_datasets(dataset, dataset), "backbone": module},
        module.classifier.weight.clone(),
    )
    settings = {"utilizer": "ce", "epochs": 20, "precision": "fp32", "set": {"data.workers": 0}}
    result = nlcore.resume(interrupted(3, **parts, **settings, out=tmp_path / "run"), **parts)
    assert result.classes == ("blue", "red")
    assert result.test_accuracy > 0.85
    assert module.classifier.weight.equal(before)
    assert same_weights(nlcore.load(result.out, backbone=LeNet()), result)


def test_a_test_folder_that_lacks_a_class_shifts_no_other(tmp_path):
    train = ImageFolder(picture_folder(tmp_path / "train", "abc", each=1))
    assert Data.from_datasets(
        train, ImageFolder(picture_folder(tmp_path / "test", "c", each=1))
    ).test.labels.tolist() == [2]
    with pytest.raises(UsageError, match="test class 'd' is no training class"):
        Data.from_datasets(train, ImageFolder(picture_folder(tmp_path / "other", "d", each=1)))


def test_a_module_that_is_a_classifier_starts_as_itself():
    data, module = blobs(), nn.Linear(8, 3)
    network = job_for(data=data, backbone=module).learners[0].network
    expected = module(data.train.inputs)
    assert (network(data.train.inputs).logits - expected).abs().max() < 0.2 * expected.abs().max()


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "length above 0"),
        ([torch.zeros(3)], "Item 0 .* no \\(input, label\\) pair"),
        ([(torch.zeros(3), 0), (torch.zeros(4), 1)], "Item 1 .* shape"),
        ([(torch.zeros(3), torch.ones(2))], "multi-label"),
    ],
)
def test_a_dataset_that_does_not_fit_is_refused(items, message):
    with pytest.raises(UsageError, match=message):
        Data.from_datasets(items)
