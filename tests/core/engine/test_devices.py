"""Every method and command on simulated GPUs. They show what a device refuses, and nothing of its arithmetic."""

import os

import attrs
import pytest
import torch
from torch.nn.functional import adaptive_avg_pool1d, cross_entropy

import nlcore
from nlcore import Trainable, UsageError
from nlcore.api.registry import discover
from nlcore.engine.hardware import Hardware
from nlcore.engine.optimisers import Optimisers
from simulated import DeviceError, simulated
from support import PretrainedMlp, blobs, interrupted, picture_folder, tiny_text_model

METHODS = [
    {entry.kind: entry.name}
    for entry in discover().entries
    if entry.kind in ("estimator", "utilizer", "strategy") and entry.name != "fixed"
]
pytestmark = pytest.mark.usefixtures("brief_fits")
each_device = pytest.mark.parametrize("kind", ["cuda", "mps"])


def pictures(count=48, side=9):
    images = torch.randint(256, (count, side, side, 3), generator=torch.Generator().manual_seed(0)).byte()
    samples = nlcore.Samples(images, torch.arange(count) % 2)
    return nlcore.Data(samples, "ab", test=samples)


@attrs.define
class Faulty(nlcore.Utilizer):
    reads = "nothing"
    fault: str = nlcore.option("", "Its name among the faults.")

    def loss(self, logits, batch, transition):
        FAULTS[self.fault][0](logits)
        return cross_entropy(logits, batch.labels)


FAULTS = {
    "a constant on the CPU": (lambda x: x + torch.ones(3), "cuda mps"),
    "a CPU table": (lambda x: torch.eye(3)[x.argmax(1)], "cuda mps"),
    "an array": (lambda x: x.detach().numpy(), "cuda mps"),
    "a CPU generator": (lambda x: torch.rand(2, device=x.device, generator=torch.Generator()), "cuda mps"),
    "float64": (lambda x: x.double(), "mps"),
    "uneven pooling": (lambda x: adaptive_avg_pool1d(x, 2), "mps"),
    "a missing operator": (lambda x: torch.linalg.svdvals(x), "mps"),
    "none": (lambda x: x[torch.arange(2)] * torch.tensor(2.0), ""),
}


@each_device
@pytest.mark.parametrize("fault", FAULTS)
def test_the_simulation_catches_a_planted_fault_only_where_the_device_would(kind, fault):
    arguments = {"data": blobs(30), "utilizer": Faulty(fault=fault), "epochs": 1}
    with simulated(kind):
        if kind in FAULTS[fault][1]:
            with pytest.raises(DeviceError):
                nlcore.run(**arguments)
        else:
            assert nlcore.run(**arguments).record["hardware"]["device"] == kind


@pytest.mark.parametrize("method", METHODS, ids=lambda method: next(iter(method.values())))
@pytest.mark.parametrize(("kind", "data"), [("cuda", blobs(48)), ("mps", pictures())], ids=["cuda", "mps"])
def test_every_method_trains(kind, data, method):
    """Features and images take turns, since MPS refuses all that CUDA does."""
    settings = {"validation.fraction": 0.25, "validation.curves": True}
    backbone = PretrainedMlp() if method.get("strategy") == "fine-tune" else "mlp"
    with simulated(kind) as device:
        result = nlcore.run(
            data=data, noise="instance:0.2", backbone=backbone, epochs=2, set=settings, **method
        )
    assert device.calls > 100
    assert result.test_accuracy > 0


@each_device
def test_a_run_on_photographs_is_planned_resumed_and_used(kind, tmp_path):
    arguments = {"data": pictures(side=33), "backbone": "small-cnn", "estimator": "meidtm", "revise": True}
    arguments |= {"epochs": 2, "set": {"data.shift": 2, "data.flip": True, "train.algorithm": "sgd"}}
    with simulated(kind):
        assert nlcore.plan(**arguments).device == kind
        nlcore.resume(interrupted(2, **arguments, out=tmp_path), data=arguments["data"])
        there = nlcore.predict(tmp_path, arguments["data"].train.inputs).probabilities
        assert nlcore.load(tmp_path).transition_for(arguments["data"].train.inputs).shape == (48, 2, 2)
    assert there == pytest.approx(
        nlcore.predict(tmp_path, arguments["data"].train.inputs).probabilities, abs=1e-5
    )


@each_device
@pytest.mark.parametrize("inputs", ["frozen pictures", "pictures", "text", "answers"])
def test_audits_and_the_default_run(kind, inputs, tmp_path):
    if inputs.endswith("pictures"):
        data = picture_folder(tmp_path / "in", side=33)
        flags = {"backbone": "small-cnn", "set": {"train.epochs": 2}}
        if inputs == "frozen pictures":
            from nl_plugins.backbones.hf import HuggingFace

            flags = {"backbone": "hf:" + HuggingFace.example_options(tmp_path / "model", None)["model"]}
    elif inputs == "text":
        lines = (f"{'a ' * (row % 7)}{word} {row},{word}" for row in range(12) for word in ("good", "bad"))
        (data := tmp_path / "in.csv").write_text("text,label\n" + "\n".join(lines))
        flags = {"backbone": f"hf:{tiny_text_model(tmp_path / 'model')}", "input_column": "text"}
    else:
        lines = (f"{row % 2 + row / 99},{row % 2},{'' if row % 5 else row % 3 % 2}" for row in range(40))
        (data := tmp_path / "in.csv").write_text("x,ann,bo\n" + "\n".join(lines) + "\n0.5,,")
        flags = {"label_column": "ann,bo"}
    with simulated(kind):
        found = nlcore.audit(data, **flags, out=tmp_path / "audit")
        frozen = inputs in ("frozen pictures", "text")
        result = nlcore.run(data=data, **flags, freeze=frozen, epochs=2, out=tmp_path / "run")
        assert len(nlcore.predict(result.out, data).labels) == len(found.ids)
    assert found.record["hardware"]["device"] == kind


def test_the_cpu_can_be_asked_for_and_a_missing_device_is_refused():
    with simulated("cuda") as device:
        nlcore.run(data=blobs(30), utilizer="ce", epochs=1, device="cpu")
    assert not device.calls
    assert Hardware(" CPU").on_cpu
    with pytest.raises(UsageError, match=r"no device 'cuda:99'"):
        nlcore.run(device="cuda:99")


def test_momentum_starts_at_zero_after_a_first_step_that_the_scaler_skips():
    hardware, layer = Hardware(), torch.nn.Linear(1, 1, bias=False)
    hardware.use_precision("fp16")
    hardware.place(layer)
    torch.nn.init.zeros_(layer.weight)
    settings = nlcore.Optimiser(algorithm="sgd", lr=0.5, weight_decay=0, schedule="constant")
    optimisers = Optimisers([Trainable(layer)], settings, hardware)
    assert not optimisers.capture().tensors["0.momentum_buffer.weight"].any()
    for slope in (torch.inf, 2, 2):
        optimisers.step(slope * layer.weight.sum(), 0.5)
    assert layer.weight.item() == pytest.approx(-0.5 * (2 + (0.9 * 2 + 2)))


def test_deterministic_kernels_are_chosen_for_the_run_alone(monkeypatch):
    seen = []
    monkeypatch.setattr(os, "environ", {**os.environ})
    monkeypatch.setitem(FAULTS, "spy", (lambda x: seen.append(torch.are_deterministic_algorithms_enabled()),))
    nlcore.run(data=blobs(30), utilizer=Faulty(fault="spy"), epochs=1, set={"train.deterministic": True})
    assert seen == [True]
    assert not torch.are_deterministic_algorithms_enabled()
