"""The default for a pretrained network that trains."""

import attrs
import pytest
import torch

import nlcore
from nl_plugins.strategies.fine_tune import batch_norms, fit_head
from nlcore import UsageError
from nlcore.testing import planted
from support import close, interrupted, job_for, same_weights, tiny_text_model

PICTURES = planted.as_stripes(planted.blobs(900))


@attrs.define
class NearlyBlind(planted.Pretrained):
    """Its features show one stripe."""

    def load_weights(self, module):
        super().load_weights(module)
        module[2].weight.data[:, 1:] = 0


@attrs.define
class WithBatchNorm(planted.Pretrained):
    """Its matrices hold 0.2 and -0.2, and its statistics are those of other data."""

    def build(self, shape):
        return torch.nn.Sequential(super().build(shape), torch.nn.BatchNorm1d(32))

    def load_weights(self, module):
        super().load_weights(module[0])
        for weight in module[0].parameters():
            weight.data = 0.2 * weight.sign()
        module[1].running_mean.fill_(0.5)


def test_the_head_starts_at_the_targets_whatever_the_features_scale():
    features = 100 + 0.01 * torch.tensor([[1.0], [-1.0]]).repeat(500, 1)
    targets, head = torch.tensor([[0.8, 0.2], [0.3, 0.7]]).repeat(500, 1), torch.nn.Linear(1, 2)
    fit_head(head, features, targets)
    assert head(features[:2]).softmax(1).detach().numpy() == close(targets[:2], 0.005)


def test_batch_norm_keeps_its_pretrained_statistics_while_its_weights_train():
    settings = {"fine-tune.may_stay_frozen": False}
    model = nlcore.run(data=PICTURES, backbone=WithBatchNorm(), epochs=2, set=settings).model
    (layer,) = batch_norms(model)
    assert layer.running_mean.eq(0.5).all()
    assert layer.running_var.eq(1).all()
    assert layer.weight.ne(1).any()


@pytest.mark.parametrize(
    ("backbone", "flags", "factor"),
    [(WithBatchNorm(), {}, 0.2 / 0.05), (WithBatchNorm(), {"lr": 0.01}, 1), (planted.Pretrained(), {}, 1)],
    ids=["batch-norm", "given-rate", "no-batch-norm"],
)
def test_the_default_rate_follows_the_weights_size_under_batch_norm(backbone, flags, factor):
    job = job_for(data=PICTURES, backbone=backbone, **flags)
    used = job.stages[-1].trains[0].optimiser or job.context.optimiser
    assert used.lr == pytest.approx(factor * job.settings.train.lr)


def test_without_a_gain_the_model_and_the_list_are_the_frozen_run_s(tmp_path):
    flags = {"data": PICTURES, "backbone": planted.Pretrained(), "epochs": 2, "precision": "fp32"}
    tuned, frozen = nlcore.run(**flags, lr=1e-6, out=tmp_path), nlcore.run(**flags, freeze=True)
    assert any("model is the frozen one" in note for note in tuned.record["notes"])
    assert tuned.record["delivered_parts"] == ["frozen backbone", "predictor"]
    assert (tuned.issues["p_wrong"] == frozen.issues["p_wrong"]).all()
    pictures, opened = torch.rand(5, 3, 16, 8), nlcore.load(tmp_path, backbone=planted.Pretrained())
    assert opened.model(pictures).detach().numpy() == close(frozen.model(pictures).detach())


def test_where_the_frozen_features_are_weak_the_tuned_network_is_the_model(tmp_path):
    flags = {
        "data": PICTURES,
        "backbone": NearlyBlind(),
        "epochs": 8,
        "lr": 0.02,
        "set": {"validation.fraction": 0.4},
    }
    tuned = nlcore.run(**flags)
    assert tuned.model.frozen is None
    assert tuned.record["delivered_parts"] == ["trained network"]
    assert tuned.test_accuracy > nlcore.run(**flags, freeze=True).test_accuracy + 0.1
    resumed = nlcore.resume(interrupted(3, **flags, out=tmp_path), data=PICTURES, backbone=NearlyBlind())
    assert same_weights(tuned, resumed)


@pytest.mark.parametrize("may_stay_frozen", [True, False])
def test_a_text_model_predicts_and_exports_either_way(may_stay_frozen, tmp_path):
    rows = [
        f"{'this is a ' * (n % 2)}{word} {'film ' * (n // 2)},{word}"
        for n in range(16)
        for word in ("good", "bad")
    ]
    (table := tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]))
    settings = {"fine-tune.may_stay_frozen": may_stay_frozen, "validation.fraction": 0.2}
    backbone = f"hf:{tiny_text_model(tmp_path / 'model')}"
    result = nlcore.run(data=table, backbone=backbone, epochs=1, set=settings, out=tmp_path / "run")
    assert (result.model.frozen is not None) == may_stay_frozen
    reopened = nlcore.predict(tmp_path / "run", table).probabilities
    assert reopened == pytest.approx(nlcore.predict(result, table).probabilities, abs=1e-5)
    nlcore.export(tmp_path / "run", out=tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "flags",
    [{"backbone": "mlp"}, {"backbone": planted.Pretrained(), "freeze": True}],
    ids=["scratch", "frozen"],
)
def test_it_needs_pretrained_weights_that_train(flags):
    with pytest.raises(UsageError, match="trains a pretrained backbone"):
        nlcore.plan(data=PICTURES, strategy="fine-tune", **flags)
