"""The default backbone of tiny pictures is the one that wins on their noisy labels."""

import attrs
import numpy as np
import pytest
import torch

import nlcore
from nl_plugins.backbones.fast_cnn import FastCnn
from nl_plugins.backbones.hf import HuggingFace
from nlcore import Data, InputSpec, Samples, UsageError
from nlcore.runs import backbone_trial
from support import job_for

LABELS = torch.arange(120) % 2
NOISE = torch.randint(100, (120, 24, 24, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
PICTURES = Data(Samples(NOISE + 100 * LABELS.byte().view(-1, 1, 1, 1), LABELS), "ab")


def pooling(shape, sees):
    """The brightness, or nothing."""
    blind = [] if sees else [torch.nn.Threshold(torch.inf, 0)]
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), *blind)


@pytest.fixture
def contenders(monkeypatch):
    """Stands in for both backbones, of which only the named ones can see."""

    def arrange(*seeing):
        monkeypatch.setattr(HuggingFace, "input_spec", lambda self, shape: InputSpec(shape))
        monkeypatch.setattr(HuggingFace, "notes_on", lambda self, samples: ())
        monkeypatch.setattr(HuggingFace, "load_weights", lambda self, module: None)
        for cls in (HuggingFace, FastCnn):
            monkeypatch.setattr(cls, "build", lambda self, shape: pooling(shape, type(self) in seeing))

    return arrange


def choice_of(job):
    return job.config.chosen["backbone"].name, job.config.run.freeze, job.config.label("strategy")


def test_the_frozen_model_is_taken_where_it_wins(contenders):
    contenders(HuggingFace)
    assert choice_of(job_for(data=PICTURES)) == ("hf", True, "model-selection")


def test_the_network_from_scratch_is_taken_where_it_wins(contenders):
    contenders(FastCnn)
    job = job_for(data=PICTURES)
    assert choice_of(job) == ("fast-cnn", False, "online-em")
    assert any("100% from scratch" in note for note in job.config.notes)


def test_the_trial_reads_the_noisy_labels_and_not_the_clean_ones(contenders):
    contenders(HuggingFace, FastCnn)
    clean = attrs.evolve(PICTURES, train=Samples(PICTURES.train.inputs, LABELS))
    (note,) = (note for note in job_for(data=clean, noise="symmetric:0.3").config.notes if "trial" in note)
    assert "100%" not in note


def test_without_the_weights_it_trains_from_scratch_and_says_why(monkeypatch):
    def offline(self, *arguments):
        raise UsageError("No connection.")

    monkeypatch.setattr(HuggingFace, "notes_on", offline)
    job = job_for(data=PICTURES)
    assert choice_of(job)[0] == "fast-cnn"
    assert any("could not be tried (No connection)" in note for note in job.config.notes)


@pytest.mark.parametrize(
    ("flags", "backbone"),
    [
        ({"set": {"run.freeze": False}}, "fast-cnn"),
        ({"set": {"data.flip": True}}, "fast-cnn"),
        ({"utilizer": "ce"}, "small-cnn"),
        ({"strategy": "recount"}, "small-cnn"),
    ],
    ids=str,
)
def test_nothing_is_tried_where_the_user_has_chosen(flags, backbone, monkeypatch):
    monkeypatch.delattr(backbone_trial, "_agreements")
    assert choice_of(job_for(data=PICTURES, **flags, device="cpu"))[0] == backbone


def test_a_bench_s_methods_share_their_backbone(tmp_path, no_needless_plots):
    pictures = tmp_path / "pictures.npz"
    np.savez(pictures, x=PICTURES.train.inputs.numpy(), y=LABELS.numpy())
    (bench := tmp_path / "bench.toml").write_text(
        f'data = "{pictures}"\nmethods = ["auto"]\nseeds = 1\nepochs = 1\n'
    )
    nlcore.bench(bench, out=tmp_path / "out")
    assert {nlcore.load(run).record["backbone"] for run in (tmp_path / "out/runs").iterdir()} == {"small-cnn"}
