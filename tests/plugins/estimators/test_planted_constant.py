"""The estimators of one T, with their defaults, on noise that was planted."""

import functools

import attrs
import pytest
import torch

import nlcore
from nl_plugins.estimators.anchor import anchors
from nl_plugins.estimators.learned import Sharpened, started
from nlcore import Samples
from nlcore.testing import planted
from support import P0, T0, blobs, close, job_for, logits_of

PLANTED = torch.tensor([[0.6, 0.4, 0, 0], [0, 0.9, 0.1, 0], [0.1, 0.1, 0.7, 0.1], [0.3, 0, 0, 0.7]])
PAPERS = {
    "anchor": {"share": None},
    "volminnet": {"warm_start": False, "sharpen": 1, "volume_weight": 1e-4},
    "tv": {"warm_start": False, "sharpen": 1},
    "cycle": {"warm_start": False, "sharpen": 1},
}


@functools.cache
def trained(name, utilizer="rent", **options):
    data = blobs(1000, 4, distance=5)
    clean = data.train.labels
    noisy = torch.multinomial(PLANTED[clean], 1, generator=torch.Generator().manual_seed(0)).squeeze(1)
    data = attrs.evolve(data, train=Samples(data.train.inputs, noisy, clean=clean))
    settings = {f"{name}.{key}": value for key, value in options.items()}
    return nlcore.run(data=data, estimator=name, utilizer=utilizer, epochs=12, set=settings)


@pytest.mark.parametrize("name", PAPERS)
def test_finds_an_asymmetric_t(name):
    assert trained(name).transition_error < 0.1
    assert trained(name, "forward").transition_error < 0.1


def test_dual_t_gives_t_squared_on_separate_classes():
    data = planted.blobs(3000)
    result = nlcore.run(data=data, estimator="dual-t", backbone=planted.Hidden(), epochs=12, lr=0.02)
    # The counts give T. The anchors give a little less noise than T, since they lie where labels are cleanest.
    assert result.transition.numpy() == close(planted.PLANTED @ planted.PLANTED, 0.08)


@pytest.mark.parametrize(
    ("name", "term"), [("volminnet", "volume_weight"), ("tv", "weight"), ("cycle", "weight")]
)
def test_its_own_term_holds_t_back_from_the_identity(name, term):
    assert trained(name).transition.trace() < trained(name, **{term: 0}).transition.trace() - 0.002


def test_a_percentile_asks_for_the_papers_one_anchor():
    one = trained("anchor", share=None, percentile=99).transition
    assert trained("anchor", percentile=99).transition.equal(one)
    assert not trained("anchor").transition.equal(one)


def test_a_given_start_replaces_the_warm_one():
    job = job_for(data=blobs(), estimator="volminnet", set={"volminnet.start": -3})
    assert [stage.name for stage in job.stages] == ["train"]


@pytest.mark.parametrize("name", PAPERS)
def test_rent_s_preset_keeps_the_papers_settings(name):
    estimator = job_for(preset="rent", data=blobs(), backbone="linear", estimator=name).learners[0].estimator
    assert {key: getattr(estimator, key) for key in PAPERS[name]} == PAPERS[name]


def test_anchors_stay_with_their_class_when_the_argmax_strays():
    # The last sample of class 0 leans to class 1, the label that it is flipped to. Class 2 is never predicted.
    logits = logits_of(*[[0.55, 0.44, 0.01]] * 4, [0.49, 0.5, 0.01], *[[0.01, 0.55, 0.44]] * 5).detach()
    labels = torch.tensor([0, 0, 0, 1, 1, 1, 1, 1, 2, 2])
    assert anchors(logits, labels, 1)[0].tolist() == [0] * 5 + [1] * 5
    assert anchors(logits, labels, 0.8)[1][:4].tolist() == [0, 0, 0, 1]


def test_a_warm_start_skips_the_classes_that_were_not_learned():
    counts = torch.tensor([[6.0, 3, 0], [5, 1, 0], [0, 0, 0]])
    assert started(torch.eye(3), counts) == close([[19 / 30, 10 / 30, 1 / 30], [0, 1, 0], [0, 0, 1]])


def test_a_sharpened_fit_squares_p():
    # P0 squared is (0.9, 0.1), which T0 takes to 0.75 for label 0.
    assert Sharpened(T0, 2).fit(logits_of(P0), torch.tensor([0])) == close(0.2877)
