"""`hf:` backbones and `--freeze`, on tiny models with random weights."""

import os
import shutil
from unittest import mock

import pytest
import safetensors.torch
import torch
import transformers

import nlcore
from nl_plugins.backbones.hf import HuggingFace
from nlcore import UsageError
from nlcore.engine.frozen import FeatureExtractor
from nlcore.testing import workers
from nlcore.testing.runs import PROCESS_TOLERANCE, Learned
from support import interrupted, picture_folder, same_weights

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
VISION = {**SIZES, "image_size": 16, "patch_size": 4}


def saved(folder, seed=0):
    torch.manual_seed(seed)
    transformers.Dinov2Model(transformers.Dinov2Config(**VISION)).save_pretrained(folder)
    return f"hf:{folder}"


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return {
        "data": picture_folder(tmp_path / "in"),
        "backbone": saved(tmp_path / "model"),
        "freeze": True,
        "epochs": 3,
    }


def images_encoded(**arguments):
    with mock.patch.object(
        FeatureExtractor, "_compute", autospec=True, side_effect=FeatureExtractor._compute
    ) as compute:
        nlcore.run(**arguments)
    return sum(len(call.args[1]) for call in compute.call_args_list)


@pytest.mark.parametrize("kind", ["vit", "resnet", "clip"])
def test_features_are_the_model_s_own(kind, tmp_path):
    if kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION))
    elif kind == "resnet":
        model = transformers.ResNetForImageClassification(
            transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
        )
    else:
        model = transformers.CLIPModel(
            transformers.CLIPConfig(text_config={**SIZES, "vocab_size": 9}, vision_config=VISION)
        )
    model.eval().save_pretrained(tmp_path)
    backbone, images = HuggingFace(model=str(tmp_path), image_size=16), torch.rand(2, 3, 16, 16)
    module = backbone.build(backbone.input_spec((1, 8, 8)).shape).eval()
    backbone.load_weights(module)
    output = (model.vision_model if kind == "clip" else model.base_model)(pixel_values=images)
    expected = output.last_hidden_state[:, 0] if kind == "vit" else output.pooler_output.flatten(1)
    torch.testing.assert_close(module(images), expected)


@pytest.mark.parametrize("pooling", ["auto", "first"])
def test_a_model_without_a_class_token_averages_its_patches(pooling, tmp_path):
    model = transformers.IJepaModel(transformers.IJepaConfig(**VISION)).eval()
    model.save_pretrained(tmp_path)
    backbone, images = HuggingFace(model=str(tmp_path), pooling=pooling), torch.rand(2, 3, 16, 16)
    module = backbone.build(backbone.input_spec((3, 16, 16)).shape).eval()
    backbone.load_weights(module)
    states = model(pixel_values=images).last_hidden_state
    torch.testing.assert_close(module(images), states.mean(1) if pooling == "auto" else states[:, 0])


def test_features_of_one_pooling_are_not_taken_from_the_cache_for_another(frozen, tmp_path):
    transformers.IJepaModel(transformers.IJepaConfig(**VISION)).save_pretrained(tmp_path / "model")
    assert images_encoded(**frozen, set={"hf.pooling": "first"}) == 24
    assert images_encoded(**frozen) == 24


def test_features_are_cached_by_the_content_of_images_and_weights(frozen, tmp_path):
    assert images_encoded(**frozen) == 24
    (frozen["data"] / "red/0.png").rename(frozen["data"] / "blue/renamed.png")
    assert images_encoded(**frozen) == 0
    (frozen["data"] / "red/1.png").write_bytes(
        (picture_folder(tmp_path / "other", side=9) / "red/1.png").read_bytes()
    )
    assert images_encoded(**frozen) == 1
    saved(tmp_path / "model", seed=1)
    assert images_encoded(**frozen) == 24
    for file in (tmp_path / "cache").rglob("*.safetensors"):
        file.write_bytes(file.read_bytes()[:-3] + b"bad")
    assert images_encoded(**frozen) == 24


def test_a_frozen_run_resumes_and_then_predicts_without_the_model_s_folder(frozen, tmp_path):
    frozen |= {"epochs": 20, "lr": 0.02, "precision": "fp32"}
    result = nlcore.resume(interrupted(7, **frozen, out=tmp_path / "run"))
    assert same_weights(result, nlcore.run(config=result.out / "config.toml"))
    original = safetensors.torch.load_file(tmp_path / "model/model.safetensors")
    assert result.model.frozen.backbone.model.embeddings.cls_token.equal(original["embeddings.cls_token"])
    shutil.rmtree(tmp_path / "model")
    shutil.rmtree(tmp_path / "cache")
    found = nlcore.predict(result.out, frozen["data"])
    assert [name.split("/")[0] for name in found.ids] == list(found.labels)
    red = torch.tensor([0.8, 0.1, 0.1]).view(1, 3, 1, 1).expand(1, 3, 8, 8)
    assert result.classes[nlcore.load(result.out).model(red).argmax()] == "red"


@pytest.mark.slow
def test_two_processes_share_the_features_and_match_one(frozen):
    frozen |= {"precision": "fp32", "utilizer": "ce"}
    together = workers.run_in_processes(2, frozen)
    alone = Learned.of(nlcore.run(**frozen))
    assert [alone.difference(learned, PROCESS_TOLERANCE) for learned in together] == [None, None]


def test_an_audit_freezes_a_pretrained_backbone(frozen):
    (frozen["data"] / "red/0.png").rename(frozen["data"] / "blue/moved.png")
    found = nlcore.audit(
        frozen["data"], backbone=frozen["backbone"], set={"train.epochs": 15, "train.lr": 0.02}
    )
    assert (found.ids[found.ranking[0]], found.record["frozen"]) == ("blue/moved.png", True)


@pytest.mark.parametrize(
    ("side", "given", "backbone"),
    [
        (65, {}, "hf"),
        (64, {}, "fast-cnn"),
        (65, {"freeze": False}, "resnet18"),
        (65, {"set": {"data.flip": True}}, "resnet18"),
        (65, {"backbone": "small-cnn"}, "small-cnn"),
    ],
)
def test_photographs_are_frozen_unless_the_run_asks_otherwise(side, given, backbone, frozen, tmp_path):
    photographs = picture_folder(tmp_path / "photographs", each=3, side=side)
    with mock.patch("nl_plugins.inputs.images.Images.frozen_backbone", frozen["backbone"]):
        run = nlcore.plan(data=photographs, batch_size=2, **given).config["run"]
    assert backbone in run["backbone"].split(":")
    assert run["freeze"] == (backbone == "hf")


def test_a_dry_run_computes_next_to_no_features(frozen, tmp_path):
    assert nlcore.plan(**frozen).input_shape == (3, 8, 8)
    assert not (tmp_path / "cache").exists()


def test_missing_weights_are_an_error_and_never_random(frozen, tmp_path):
    weights = safetensors.torch.load_file(tmp_path / "model/model.safetensors")
    del weights["layernorm.weight"]
    safetensors.torch.save_file(weights, tmp_path / "model/model.safetensors", {"format": "pt"})
    with pytest.raises(UsageError, match=r"lack 1 tensors, such as layernorm\.weight"):
        nlcore.run(**frozen)
    (tmp_path / "model/model.safetensors").unlink()
    with pytest.raises(UsageError, match="Cannot get the model"):
        nlcore.run(**frozen)


def test_a_failed_download_is_an_error(frozen, monkeypatch):
    monkeypatch.setattr(transformers.utils.hub, "cached_file", mock.Mock(side_effect=OSError("offline")))
    with pytest.raises(UsageError, match=r"facebook/dinov2-small \(offline\)"):
        nlcore.audit(frozen["data"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"backbone": "small-cnn"}, "no pretrained weights to --freeze"),
        ({"set": {"data.flip": True}}, "do not apply"),
        ({"freeze": False, "set": {"run.head": "linear"}}, "would be ignored"),
    ],
)
def test_what_cannot_be_frozen_is_refused(change, message, frozen):
    with pytest.raises(UsageError, match=message):
        nlcore.run(**frozen | change)


@pytest.mark.skipif(not os.environ.get("NL_TEST_HUB"), reason="downloads a model: set NL_TEST_HUB=1")
def test_an_audit_of_images_uses_dinov2_by_default(tmp_path):
    root = picture_folder(tmp_path, each=10, side=32)
    (root / "red/0.png").rename(root / "blue/moved.png")
    found = nlcore.audit(root, image_size=56, set={"train.epochs": 20})
    assert (found.record["backbone"], found.ids[found.ranking[0]]) == (
        "hf:facebook/dinov2-small",
        "blue/moved.png",
    )
