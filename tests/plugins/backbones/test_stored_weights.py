"""Pretrained weights in run folders: their names, their checksum, and the versions that stored them."""

from importlib import metadata

import pytest
import safetensors.torch
import timm
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import nlcore
from nlcore import UsageError
from nlcore.store import read_tensors, weights_checksum, write_tensors
from support import interrupted, picture_folder, same_weights

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 8, "patch_size": 4}


def save_dinov2(folder, seed=0):
    """With a SwiGLU, whose one stored matrix is two parameters in memory."""
    torch.manual_seed(seed)
    transformers.Dinov2Model(transformers.Dinov2Config(**SIZES, use_swiglu_ffn=True)).save_pretrained(folder)


@pytest.fixture
def flags(tmp_path):
    save_dinov2(tmp_path / "model")
    data, backbone = picture_folder(tmp_path / "in"), f"hf:{tmp_path / 'model'}"
    return {"data": data, "backbone": backbone, "utilizer": "ce", "epochs": 3, "precision": "fp32"}


def test_files_name_the_tensors_as_the_published_model_does(flags, tmp_path):
    def names(file, prefix):
        return {name.removeprefix(prefix) for name in read_tensors(file, "")[1] if name.startswith(prefix)}

    published = set(safetensors.torch.load_file(tmp_path / "model/model.safetensors"))
    run = interrupted(1, **flags, set={"validation.fraction": 0.25}, out=tmp_path / "run")
    for part in ("state/learner0.network", "kept/learner0.network", "optimisers/0.exp_avg"):
        assert names(run / "checkpoint.safetensors", f"{part}.backbone.model.") == published
    resumed = nlcore.resume(run)
    assert names(run / "model.safetensors", "networks.0.backbone.model.") == published
    assert same_weights(nlcore.load(run), nlcore.run(config=run / "config.toml"))
    for library in ("transformers", "tokenizers", "scikit-learn", "numpy", "pyarrow", "pillow"):
        assert resumed.record["versions"][library] == metadata.version(library)


@pytest.mark.parametrize("freeze", [True, False])
def test_resume_refuses_swapped_weights(freeze, flags, tmp_path):
    run = interrupted(1, **flags, freeze=freeze, out=tmp_path / "run")
    save_dinov2(tmp_path / "model", seed=1)
    with pytest.raises(UsageError, match=r"pretrained weights of hf:.* have changed"):
        nlcore.resume(run)
    save_dinov2(tmp_path / "model")
    assert nlcore.resume(run).record["backbone_checksum"]


def test_resume_refuses_a_swapped_file_of_timm_weights(flags, tmp_path):
    def save(seed):
        torch.manual_seed(seed)
        safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")

    save(0)
    flags |= {
        "backbone": "test_resnet",
        "set": {"timm.weights": tmp_path / "w.safetensors"},
        "image_size": 32,
    }
    run = interrupted(1, **flags, freeze=True, out=tmp_path / "run")
    save(1)
    with pytest.raises(UsageError, match=r"pretrained weights of .*test_resnet have changed"):
        nlcore.resume(run)


def test_a_resumed_run_prepares_pictures_as_it_began_to(flags, tmp_path):
    unbroken = nlcore.run(**flags, freeze=True)
    run = interrupted(1, **flags, freeze=True, out=tmp_path / "run")
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(tmp_path / "model")
    assert same_weights(nlcore.resume(run), unbroken)


def test_a_version_that_computes_other_features_is_refused(flags, tmp_path):
    file = nlcore.run(**flags, out=tmp_path / "run").out / "model.safetensors"
    body, tensors = read_tensors(file, "")
    body["versions"]["transformers"] = "5.999.0"
    write_tensors(file, body, tensors)
    assert nlcore.load(file.parent).classes == ("blue", "red")
    body["backbone_state"]["backbone.architecture"]["layer_norm_eps"] = (
        0.5  # as if a setting were passed over
    )
    write_tensors(file, body, tensors)
    with pytest.raises(UsageError, match=r"pip install transformers==5\.999\.0"):
        nlcore.load(file.parent)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.permutations(range(4)), st.integers(0, 3))
def test_the_checksum_follows_the_values_and_not_their_names(order, changed):
    tensors = list(torch.randn(4, 2, 3, generator=torch.Generator().manual_seed(0)))
    checksum = weights_checksum(nn.ParameterList(tensors))
    assert (
        weights_checksum(nn.ParameterDict({f"w{i}": tensors[at] for i, at in enumerate(order)})) == checksum
    )
    tensors[changed] = tensors[changed].flip(0)
    assert weights_checksum(nn.ParameterList(tensors)) != checksum
