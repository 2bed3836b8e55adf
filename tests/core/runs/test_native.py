"""A trained model comes back in the form that it went in."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn

import nlcore
from nlcore import UsageError
from support import blobs, close, tiny_text_model

DATA = blobs()
QUICK = {"utilizer": "ce", "epochs": 2}


def mine(*last):
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), *last)


def test_a_classifier_comes_back_under_its_own_keys(tmp_path):
    module = mine(nn.Linear(16, 3))
    result = nlcore.run(data=DATA, backbone=module, class_weight={0: 3}, out=tmp_path / "run", **QUICK)
    expected = result.model(DATA.test.inputs).detach()
    module.load_state_dict(result.native_model().state_dict())
    assert module(DATA.test.inputs).detach() == close(expected)
    assert result.model(DATA.test.inputs).equal(expected)
    nlcore.export(tmp_path / "run", out=tmp_path / "mine.pt", backbone=module)
    (fresh := mine(nn.Linear(16, 3))).load_state_dict(torch.load(tmp_path / "mine.pt"))
    assert fresh(DATA.test.inputs).detach() == close(expected)


@pytest.mark.parametrize(
    "last", [(), (nn.Linear(16, 3), nn.LogSoftmax(1)), (nn.Linear(16, 3), nn.ReLU(inplace=True))]
)
def test_any_other_module_gets_a_head_behind_it(last):
    result = nlcore.run(data=DATA, backbone=mine(*last), **QUICK)
    assert result.native_model()(DATA.test.inputs).detach() == close(result.model(DATA.test.inputs).detach())


def test_a_timm_state_dict(tmp_path):
    images = torch.randint(256, (24, 32, 32, 3), generator=torch.Generator().manual_seed(0)).byte()
    data = nlcore.Data(nlcore.Samples(images, torch.arange(24) % 2), "ab")
    result = nlcore.run(
        data=data, backbone="test_resnet", set={"timm.stem": "native"}, out=tmp_path / "run", **QUICK
    )
    assert "a, b" in nlcore.export(tmp_path / "run", out=tmp_path / "model.safetensors")[-1]
    model, config = (
        timm.create_model("test_resnet", num_classes=2).eval(),
        result.native_model().pretrained_cfg,
    )
    model.load_state_dict(load_file(tmp_path / "model.safetensors"))
    inputs = images.permute(0, 3, 1, 2) / 255
    mean, std = (torch.tensor(config[name]).view(3, 1, 1) for name in ("mean", "std"))
    assert model((inputs - mean) / std).detach() == close(result.model(inputs).detach(), 1e-3)
    with pytest.raises(UsageError, match=r"timm\.stem=native"):
        nlcore.run(data=data, backbone="test_resnet", **QUICK).native_model()


def test_a_transformers_folder(tmp_path):
    from transformers import AutoModel, AutoTokenizer

    texts = [f"{word} {'the ' * (index % 5)}" for index in range(12) for word in ("cat", "dog")]
    data = nlcore.Data(nlcore.Samples(texts, np.arange(24) % 2), "ab")
    nlcore.run(data=data, backbone=f"hf:{tiny_text_model(tmp_path / 'tiny')}", out=tmp_path / "run", **QUICK)
    nlcore.export(tmp_path / "run", out=tmp_path / "tuned")
    tokens = AutoTokenizer.from_pretrained(tmp_path / "tuned")(texts[0], return_tensors="pt")
    features = AutoModel.from_pretrained(tmp_path / "tuned")(**tokens).last_hidden_state.mean(1)
    p = nn.functional.linear(features, **load_file(tmp_path / "tuned/head.safetensors")).softmax(1)
    assert p.detach() == close(nlcore.predict(tmp_path / "run", texts[:1]).probabilities)


def test_a_model_that_is_no_single_network_is_refused():
    with pytest.raises(UsageError, match="mean of several"):
        nlcore.run(data=DATA, backbone=mine(), strategy="dividemix", epochs=2).native_model()
    with pytest.raises(UsageError, match="ensemble"):
        nlcore.run(data=DATA, epochs=1).native_model()
