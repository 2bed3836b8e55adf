"""What holds for every registered method, on data that is not CIFAR."""

import functools

import attrs
import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import nlcore
from nlcore import UsageError
from nlcore.api.registry import discover
from nlcore.testing.planted import PLANTED
from support import PretrainedMlp, blobs


def entries(*kinds):
    return [entry for entry in discover().entries if entry.kind in kinds and entry.package == "nlcore"]


def choice(entry, classes, folder):
    if entry.name == "fine-tune":
        return {"strategy": entry.name, "backbone": PretrainedMlp()}
    if entry.name != "fixed":
        return {entry.kind: entry.name}
    np.save(folder / "t.npy", 0.7 * np.eye(classes) + 0.3 * np.roll(np.eye(classes), 1, 1))
    return {entry.kind: f"fixed:{folder / 't.npy'}"}


def assert_finite(result):
    assert all(tensor.isfinite().all() for tensor in result.model.state_dict().values())
    if result.transition is not None:
        assert result.transition.min() >= 0
        assert result.transition.sum(1).numpy() == pytest.approx(1, abs=1e-4)


def each(*kinds, but=()):
    chosen = [entry for entry in entries(*kinds) if entry.name not in but]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry.name)


every_method = each("estimator", "utilizer", "strategy")
# By default, these are the very runs of `rent` and `crossfit`.
every_default = each("estimator", "utilizer", "strategy", but=("standard", "forward"))


@each("estimator")
@pytest.mark.usefixtures("brief_fits")
def test_each_estimator_trains_with_each_utilizer_that_reads_t(entry, tmp_path):
    shared = {"data": blobs(60), "noise": "instance:0.3", "epochs": 1, **choice(entry, 3, tmp_path)}
    for utilizer in entries("utilizer"):
        if utilizer.load()().reads == "nothing":
            with pytest.raises(UsageError, match="does not read T"):
                nlcore.run(**shared, utilizer=utilizer.name)
        else:
            assert_finite(nlcore.run(**shared, utilizer=utilizer.name))


@each("estimator")
@pytest.mark.usefixtures("brief_fits")
def test_each_estimator_can_be_revised(entry, tmp_path):
    shared = {"data": blobs(60), "noise": "instance:0.3", "epochs": 1, **choice(entry, 3, tmp_path)}
    result = nlcore.run(**shared, utilizer="reweight", revise=True)
    assert result.metrics[-1]["stage"] == "revise"
    assert_finite(result)


@each("estimator")
def test_no_tolerance_admits_the_identity_or_the_transpose(entry):
    for wrong in (torch.eye(3), PLANTED.T, normalize(PLANTED.T, p=1)):
        assert entry.load().tolerance < (wrong - PLANTED).abs().sum() / 3


PAIR_FLIPS, SYMMETRIC = "pairflip:0.35", "symmetric:0.6"
# The noise that a method is tried on, and the most that its test error may be, as a share of cross-entropy's.
HALVES_THE_ERROR = (PAIR_FLIPS, 0.5)
OTHER_PROMISES = {
    # These resist pair flips, but less.
    "cal": (PAIR_FLIPS, 0.75),
    "decoupling": (PAIR_FLIPS, 0.9),
    "gce": (PAIR_FLIPS, 0.9),
    # These gain little under pair flips, where a wrong label is nearly as likely as the right one.
    "cores": (SYMMETRIC, 0.5),
    "peer": (SYMMETRIC, 0.5),
    "snl": (SYMMETRIC, 0.9),
    # Its short search finds a good schedule on some seeds only. On the others it must do little harm.
    "s2e": (PAIR_FLIPS, 1.2),
}


def on_five_gaussians(noise, **method):
    """The classes are far apart, and the samples few enough for the network to memorise their labels."""
    return nlcore.run(data=blobs(1200, 5, 32, distance=6), noise=noise, **{"backbone": "mlp"} | method)


def last_error(result):
    """The epoch that a few noisy validation labels choose is partly luck, and early stopping helps any loss."""
    return 1 - result.record["test_accuracy_last"]


@functools.cache
def error_of_cross_entropy(noise):
    return last_error(on_five_gaussians(noise, utilizer="ce"))


@pytest.mark.parametrize("noise", [PAIR_FLIPS, SYMMETRIC])
def test_cross_entropy_fails_on_five_gaussians_because_of_the_noise(noise):
    assert error_of_cross_entropy(None) < 0.01
    assert 0.12 < error_of_cross_entropy(noise) < 0.3


@pytest.mark.slow
@each("estimator", "utilizer", "strategy", but=("standard", "forward", "ce"))
def test_defaults_beat_cross_entropy_on_five_gaussians(entry, tmp_path):
    noise, share = OTHER_PROMISES.get(entry.name, HALVES_THE_ERROR)
    result = on_five_gaussians(noise, **choice(entry, 5, tmp_path))
    assert last_error(result) <= share * error_of_cross_entropy(noise)
    assert result.test_accuracy >= 0.8
    assert (result.transition_error or 0) < 0.5  # the identity's is 0.7


def awkward_data():
    pictures = nlcore.Samples(torch.arange(210 * 16).view(210, 4, 4).byte(), torch.arange(210) % 3)
    return {
        "2 classes": {"data": blobs(220, 2)},
        "100 classes": {"data": blobs(500, 100, 16)},
        "10 to 1": {"data": blobs(sizes=[200, 20, 20])},
        "a class of one": {"data": blobs(sizes=[110, 110, 1]), "noise": "symmetric:0"},
        "a class of none": {"data": attrs.evolve(blobs(220), classes="abcd"), "noise": "symmetric:0"},
        "33 samples": {"data": blobs(33)},
        "images": {"data": nlcore.Data(pictures, "abc"), "precision": "fp32"},
    }


REFUSED = {
    ("dmi", "100 classes"): "batch",
    ("dmi", "a class of none"): "batch",
    ("s2e", "33 samples"): "validation",
}


@pytest.mark.slow
@every_method
@pytest.mark.usefixtures("brief_fits")
def test_awkward_data_trains_or_is_refused_before_training(entry, tmp_path):
    for name, arguments in awkward_data().items():
        method = choice(entry, len(arguments["data"].classes), tmp_path)
        if entry.kind == "utilizer" and entry.load().reads != "nothing":
            method["estimator"] = "anchor"  # quicker than the default, which has a case of its own
        if entry.name == "hoc":
            method["set"] = {"hoc.steps": 10}
        arguments = {"noise": "symmetric:0.2", "epochs": 2, **arguments, **method}
        if reason := REFUSED.get((entry.name, name)):
            with pytest.raises(UsageError, match=reason):
                nlcore.plan(**arguments)
        else:
            assert_finite(nlcore.run(**arguments))


@pytest.mark.slow
@every_default
def test_clean_labels_are_learned_too(entry, tmp_path):
    noise = "symmetric:0" if entry.name == "true" else None  # others are not told that there is no noise
    result = nlcore.run(data=blobs(400), noise=noise, epochs=10, lr=0.01, **choice(entry, 3, tmp_path))
    assert result.test_accuracy >= 0.9
