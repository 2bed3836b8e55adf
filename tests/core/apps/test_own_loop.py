"""`nlcore.loss`, `estimate_transition` and `LabelMonitor` in a plain PyTorch loop."""

import copy
import io
import math
import pickle

import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from torch import nn

import nlcore
from nl_plugins.utilizers.gce import Gce
from nlcore import UsageError
from nlcore.api import discover
from nlcore.engine import f1_of
from nlcore.testing import planted
from simulated import is_on_device, simulated
from support import P0, T0, blobs, close, logits_of

DATA = planted.blobs(600)
X, Y, CLEAN, T = DATA.train.inputs, DATA.train.labels, DATA.train.clean, planted.PLANTED
FACTS = {"labels": Y, "epochs": 6, "batch_size": 50}
LEARNED = ["volminnet", "tv", "cycle", "meidtm", "kmeidtm"]
UTILIZERS = {entry.name: entry.load()().reads for entry in discover().entries if entry.kind == "utilizer"}


def loss_named(name):
    if name in LEARNED:
        return nlcore.loss(name, num_features=8 if "meidtm" in name else None, **FACTS)
    return nlcore.loss(name, None if UTILIZERS[name] == "nothing" else T, **FACTS)


def linear():
    torch.manual_seed(0)
    return nn.Linear(8, 3)


def train(criterion, model, epochs=range(6), optimiser=None):
    optimiser = optimiser or torch.optim.Adam(
        [{"params": model.parameters()}, *criterion.param_groups()], 0.03
    )
    for epoch in epochs:
        torch.manual_seed(epoch)
        for ids in torch.randperm(len(Y)).split(50):
            optimiser.zero_grad()
            criterion(model(X[ids]), Y[ids], ids=ids, features=X[ids]).backward()
            optimiser.step()
    return model


def test_values_by_hand():
    logits, label = logits_of(P0), torch.tensor([1])
    assert nlcore.loss("forward", transition=T0)(logits, label).item() == close(-math.log(0.325))
    assert nlcore.loss("reweight", T0.tolist())(logits, label).item() == close(-0.25 / 0.325 * math.log(0.25))
    for gce in (nlcore.loss("gce", exponent=0.5), nlcore.loss(Gce(exponent=0.5))):
        assert gce(logits, label).item() == close((1 - 0.5) / 0.5)


@pytest.mark.parametrize("name", [*UTILIZERS, *LEARNED])
def test_every_method_learns_and_resumes_exactly(name):
    whole = train(loss_named(name), linear())
    assert (whole(X).argmax(1) == CLEAN).float().mean() > 0.9

    def sgd(criterion, model):
        return torch.optim.SGD([*model.parameters(), *criterion.parameters()], 0.1)

    criterion, model, resumed = loss_named(name), linear(), loss_named(name)
    train(criterion, model, range(3), sgd(criterion, model))
    resumed.load_state_dict(load(save({key: each.clone() for key, each in criterion.state_dict().items()})))
    copied = copy.deepcopy(model)
    train(criterion, model, range(3, 6), sgd(criterion, model))
    train(resumed, copied, range(3, 6), sgd(resumed, copied))
    assert model.weight.equal(copied.weight)


@pytest.mark.parametrize("name", LEARNED)
def test_a_learned_t_nears_the_planted_one(name):
    train(criterion := loss_named(name), linear())
    assert (criterion.transition - T).abs().sum(1).mean() < 0.2
    assert all(parameter.grad is not None for parameter in criterion.parameters())


def test_a_learned_t_needs_only_the_classes_and_may_start_from_a_given_one():
    criterion = nlcore.loss("volminnet", num_classes=3)
    criterion(linear()(X), Y).backward()
    assert next(criterion.parameters()).grad.any()
    assert nlcore.loss("volminnet", T0).transition == close(T0, 1e-3)
    assert nlcore.loss("rent", T0, estimator="tv").transition == close(T0, 1e-3)


def test_the_default_for_networks_works_in_a_loop():
    train(criterion := nlcore.loss("posterior", estimator="dynamics", **FACTS), linear())
    assert (criterion.transition - T).abs().sum(1).mean() < 0.3


@pytest.mark.parametrize("name", ["forward", "reweight"])
def test_it_gives_the_engine_s_weights_from_the_same_draws(name, tmp_path, monkeypatch):
    steps, first = [], {}

    def spy(learner, batch, output, loss=nlcore.Learner.loss):
        first.setdefault("network", copy.deepcopy(learner.network.state_dict()))
        steps.append((batch.inputs, batch.labels))
        return loss(learner, batch, output)

    np.save(tmp_path / "t.npy", T.numpy())
    settings = {"train.algorithm": "sgd", "train.schedule": "constant", "train.weight_decay": 0}
    settings |= {"validation.fraction": 0, "validation.calibrate": False}
    with monkeypatch.context() as patch:
        patch.setattr(nlcore.Learner, "loss", spy)
        method = {"estimator": f"fixed:{tmp_path / 't.npy'}", "utilizer": name, "backbone": "mlp"}
        result = nlcore.run(data=DATA, epochs=2, lr=0.05, set=settings, **method)
    theirs = result.model.networks[0]
    ours, criterion = copy.deepcopy(theirs).train(), nlcore.loss(name, T)
    ours.load_state_dict(first["network"])
    optimiser = torch.optim.SGD(ours.parameters(), 0.05, momentum=0.9)
    for inputs, labels in steps:
        optimiser.zero_grad()
        criterion(ours(inputs).logits, labels).backward()
        optimiser.step()
    assert not theirs.head.weight.allclose(first["network"]["head.weight"], atol=1e-2)
    for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert own.detach() == close(other.detach(), 1e-6)


@pytest.mark.parametrize("name", ["elr", "sop", "volminnet", "meidtm"])
def test_it_computes_in_float32_whatever_the_model_does(name):
    logits, ids = linear()(X[:50]).bfloat16(), torch.arange(50)
    expected = loss_named(name)(logits.float(), Y[:50], ids, X[:50])
    halved = pickle.loads(pickle.dumps(nn.Sequential(loss_named(name)).to(torch.bfloat16)))[0]
    with torch.autocast("cpu", torch.bfloat16):
        value = halved(logits, Y[:50], ids, X[:50])
    assert value.dtype == torch.float32
    assert value.item() == close(expected.item(), 1e-6)


def test_a_loss_scale_does_not_reach_the_samples_own_parameters():
    states = []
    for scale in (1, 1024):
        criterion = loss_named("sop")
        (scale * criterion(linear()(X), Y, torch.arange(len(Y)))).backward()
        states.append(criterion.state_dict()["utilizer_noise.u.values"])
    assert states[0].equal(states[1])
    assert states[0].std() > 0


@pytest.mark.parametrize("name", ["backward", "elr", "sop", "cores", "tv", "meidtm", "posterior"])
def test_it_follows_the_logits_to_their_device(name):
    criterion, monitor = loss_named(name), nlcore.LabelMonitor(Y)
    with simulated("cuda"):
        model, ids = linear().to("cuda"), torch.arange(len(Y))
        for _ in range(3):
            logits = model(inputs := X.to("cuda"))
            (value := criterion(logits, Y, ids, inputs)).backward()
            monitor.update(ids, logits)
        assert is_on_device(value)
        assert len(monitor.audit().flagged) == len(Y)


def test_validation_changes_nothing():
    train(criterion := loss_named("elr"), linear(), range(1))
    before = copy.deepcopy(criterion.state_dict())
    logits = linear()(X)
    assert nlcore.loss("sce").eval()(logits, Y).equal(nlcore.loss("sce")(logits, Y))
    assert criterion.eval()(logits_of([0.5, 0.25, 0.25]), torch.tensor([1])).item() == close(math.log(4))
    assert all(each.equal(before[key]) for key, each in criterion.state_dict().items())


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("dividemix", {}, "is a strategy.*nl's own loop"),
        ("revise", {}, "estimate_transition|stages of its own"),
        ("anchor", {}, "estimate_transition"),
        ("forward", {}, "needs T"),
        ("forward", {"transition": T0.T}, "transpose it"),
        ("gce", {"transition": T0}, "does not read T"),
        ("gce", {"qq": 1}, "no option 'qq'"),
        ("elr", {}, "labels="),
        ("dmi", {"labels": Y, "batch_size": 64}, "epochs="),
        ("meidtm", FACTS, "num_features="),
        ("elr", {"labels": ["cat", "dog"]}, "one integer"),
        ("forwrad", {}, "forward"),
    ],
)
def test_what_is_missing_is_named(name, keywords, message):
    with pytest.raises(UsageError, match=message):
        nlcore.loss(name, **keywords)


def test_mistakes_in_a_call_are_named():
    logits, ids = linear()(X), torch.arange(len(Y))
    for criterion, arguments, message in [
        (nlcore.loss("elr", labels=Y), (logits, Y), "ids="),
        (nlcore.loss("elr", labels=Y), (logits, Y, ids.flip(0)), "random_split"),
        (nlcore.loss("peer", labels=Y), (logits, Y), "epochs="),
        (nlcore.loss("gce"), (logits, Y - 100), "one is -"),
        (nlcore.loss("gce"), (logits[:, 0], Y), "two columns"),
        (nlcore.loss("forward", T0), (logits, Y), "3 columns for 2 classes"),
        (loss_named("meidtm"), (logits, Y, ids), "features="),
    ]:
        with pytest.raises(UsageError, match=message):
            criterion(*arguments)


def test_t_from_features_from_probabilities_and_from_a_named_estimator():
    for found in (
        nlcore.estimate_transition(X, Y),
        nlcore.estimate_transition(None, Y, probs=0.97 * T[CLEAN] + 0.01),
        nlcore.estimate_transition(X.numpy(), Y.numpy(), estimator="hoc", epochs=1),
    ):
        assert (found - T).abs().sum(1).mean() < 0.15


def test_integer_labels_index_t_though_a_class_is_absent():
    found = nlcore.estimate_transition(X, Y + (Y > 0), num_classes=5)
    assert found[[1, 4]].equal(torch.eye(5)[[1, 4]])
    assert found[0, 2] == close(0.2, 0.06)


def watched(inputs, labels, classes, epochs, ids):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(inputs.shape[1], 128), nn.ReLU(), nn.Linear(128, classes))
    optimiser, monitor = torch.optim.Adam(model.parameters(), 3e-3), nlcore.LabelMonitor(labels)
    for _ in range(epochs):
        for some in ids[torch.randperm(len(ids))].split(32):
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits := model(inputs[some]), labels[some]).backward()
            optimiser.step()
            monitor.update(some, logits)
    return monitor, model


def test_the_monitor_finds_wrong_labels_that_the_network_has_memorised():
    train = blobs(900, 3, 64, distance=4).train
    wrong = torch.arange(900) % 5 == 0
    labels = (train.labels + wrong) % 3
    monitor, model = watched(train.inputs, labels, 3, 30, torch.arange(900))
    assert (model(train.inputs).argmax(1) == labels).float().mean() > 0.99
    assert f1_of(torch.from_numpy(monitor.audit().flagged), wrong) > 0.85
    torch.save(monitor.state_dict(), file := io.BytesIO())
    (again := nlcore.LabelMonitor(labels, "abc")).load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert (again.audit().p_wrong == monitor.audit().p_wrong).all()
    assert set(again.audit().suggested_labels) == {"a", "b", "c"}


def test_samples_that_never_trained_are_not_judged():
    found = watched(X, Y, 3, 3, torch.arange(100, 600))[0].audit()
    assert np.isnan(found.p_wrong[:100]).all()
    assert not found.flagged[:100].any()
    assert f1_of(torch.from_numpy(found.flagged[100:]), (Y != CLEAN)[100:]) > 0.85
    assert (found.labels == Y.numpy()).all()
    assert sorted(found.ranking[-100:]) == [*range(100)]
    assert found.to_frame().query("id == 6")["label"].tolist() == [Y[6]]
    (misled := nlcore.LabelMonitor(Y)).update(torch.randperm(600), 5 * T[CLEAN])
    assert "random_split" in misled.audit().warnings[0]
    with pytest.raises(UsageError, match="no logits"):
        nlcore.LabelMonitor(Y).audit()


def test_the_monitor_s_memory_does_not_grow_with_the_classes():
    def size(classes):
        monitor = nlcore.LabelMonitor(torch.arange(1000) % classes)
        monitor.update(torch.arange(1000), torch.randn(1000, classes))
        return sum(each.nbytes for name, each in monitor.state_dict().items() if name != "values")

    assert size(100) == size(5000) < 111 * 1000
