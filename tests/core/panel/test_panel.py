"""The panel's parts, against values derived by hand and against planted truths."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from sklearn.ensemble import HistGradientBoostingClassifier

from nlcore.panel import members, noise_rate, ridge, sampling
from nlcore.panel.fitting import fit_panel
from nlcore.panel.ridge import Ridge
from nlcore.panel.scaling import fitted_scaling
from nlcore.panel.trees import forest
from nlcore.runs import diagnostics
from support import blobs, close

PLANTED = torch.tensor([[0.6, 0.4, 0.0], [0.0, 0.9, 0.1], [0.2, 0.0, 0.8]])


def verdict_on(inputs, labels, classes=3):
    return fit_panel(inputs, labels, classes, torch.arange(len(labels)), 0)


def test_it_finds_a_planted_t_and_the_clean_classes():
    train = blobs(900, distance=4).train
    labels = torch.multinomial(PLANTED[train.labels], 1, generator=torch.Generator().manual_seed(0))[:, 0]
    out_of_fold = verdict_on(train.inputs, labels)
    assert out_of_fold.matrix.numpy() == close(PLANTED, 0.06)
    assert (out_of_fold.logits.argmax(1) == train.labels).float().mean() > 0.98


def test_no_prediction_rests_on_its_own_label():
    generator = torch.Generator().manual_seed(0)
    inputs, labels = torch.randn(300, 400, generator=generator), torch.randint(2, (300,), generator=generator)
    out_of_fold = verdict_on(inputs, labels, 2)
    assert (out_of_fold.logits.argmax(1) == labels).float().mean() < 0.58
    assert out_of_fold.matrix.equal(torch.eye(2))


def test_a_class_without_samples_is_never_predicted_and_keeps_its_label():
    train = blobs(90, 2).train
    out_of_fold = verdict_on(train.inputs, 2 * train.labels)
    assert out_of_fold.matrix[1].tolist() == [0, 1, 0]
    assert out_of_fold.network(train.inputs).logits.argmax(1).equal(2 * train.labels)


def test_samples_beyond_its_room_are_scored_by_the_fitted_model(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_SAMPLES", 100)
    train = blobs(sizes=[500, 500, 8], distance=6).train
    assert verdict_on(train.inputs, train.labels).logits.argmax(1).equal(train.labels)


def test_ridge_scores_held_out_samples_by_the_other_folds():
    features = torch.randn(60, 4, generator=torch.Generator().manual_seed(0))
    features, labels = features - features.mean(0), torch.eye(2)[(features[:, 0] > 0).long()]
    used = torch.arange(60) % 2 != torch.arange(3).unsqueeze(1)
    ridge, seen = Ridge(features, used, labels), used[0]
    gram = features[seen].T @ features[seen] + ridge.penalty * torch.eye(4)
    weights = torch.linalg.solve(gram, features[seen].T @ (labels[seen] - labels[seen].mean(0)))
    assert ridge(labels * used.unsqueeze(2))[0][0, ~seen].numpy() == close(features[~seen] @ weights, 1e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_stored_trees_answer_as_scikit_learn_does(classes):
    train = blobs(200, classes, distance=1).train
    model = HistGradientBoostingClassifier(max_iter=5).fit(train.inputs.numpy(), train.labels.numpy())
    ours = forest([(model, 5)], classes)(train.inputs).softmax(1)
    assert ours.numpy() == close(model.predict_proba(train.inputs.numpy()))


def test_a_code_for_missing_becomes_a_column_of_its_own():
    inputs = torch.tensor([-9999.0, -9999.0, *range(-6, 7)]).unsqueeze(1)
    scaled = fitted_scaling(inputs, torch.eye(2)[torch.arange(15) % 2])(inputs)
    # The rest has the mean 0 and the variance 14, so 6 becomes 4 asinh(6 / (4 sqrt 14)).
    assert scaled[[0, -1]].numpy() == close([[0, 1], [1.5634, 0]], 1e-3)


@pytest.mark.parametrize(("surest", "next_ones", "rate"), [(20, 20, 0.2), (20, 24, 0.22), (4, 40, 0)])
def test_mismatches_that_stay_level_are_noise_and_those_that_die_out_are_not(surest, next_ones, rate):
    logits, labels = torch.stack([torch.arange(400.0, 0, -1), torch.zeros(400)], 1), torch.arange(400) % 2
    labels[:200] = 0
    labels[:surest] = labels[100 : 100 + next_ones] = 1
    assert noise_rate.confident_rate(logits, labels) == pytest.approx(rate)


def test_kappa_and_its_error():
    # 7 of 10 agree, and chance is 0.5. The variance is (0.5 + 0.25 - 0.3 x 1.1 - 0.2 x 0.9) / 10 / 0.25.
    guesses, labels = torch.tensor([0] * 6 + [1] * 4), torch.tensor([0, 0, 0, 0, 1, 1, 0, 1, 1, 1])
    assert diagnostics.kappa(guesses, labels, 2) == pytest.approx((0.4, 0.096**0.5))


def test_a_common_value_of_few_features_is_no_copy():
    inputs = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]).repeat(30, 1)
    groups, representatives = sampling.groups_of(inputs, inputs[:, 0].long(), torch.arange(120) % 4)
    assert len(groups.unique()) == len(representatives.unique()) == 120


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    strategies.integers(1, 40),
    strategies.integers(1, 4),
    strategies.integers(2, 5),
    strategies.integers(0, 99),
)
def test_any_small_table_gives_distributions(count, width, classes, seed):
    generator = np.random.default_rng(seed)
    inputs = torch.tensor(generator.integers(0, 1 + seed % 4, (count, width)) * 10.0 ** (seed % 7)).float()
    labels = torch.tensor(generator.integers(0, classes, count))
    out_of_fold = fit_panel(inputs, labels, classes, inputs.unique(dim=0, return_inverse=True)[1], seed)
    assert out_of_fold.logits.exp().sum(1).numpy() == close([1] * count)
    assert out_of_fold.matrix.sum(1).numpy() == close([1] * classes)


def test_the_way_for_many_classes_gives_the_same_scores(monkeypatch):
    samples = blobs(200, 4, distance=2).train
    used = torch.arange(200) % 5 != torch.arange(6).unsqueeze(1)
    given, answers = torch.eye(4)[samples.labels], []
    monkeypatch.setattr(members, "_CACHED_SCORES", 0)
    for many in (5, 4):
        for module in (members, ridge):
            monkeypatch.setattr(module, "MANY_CLASSES", many)
        linear, targets = members.Linear(samples.inputs, used, given), given * used.unsqueeze(2)
        answers.append([linear.logistic(targets)[0], *linear.ridge(targets)])
    torch.testing.assert_close(*answers, atol=2e-3, rtol=0)


def test_votes_do_not_depend_on_how_a_runtime_breaks_ties():
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(6, 3, generator=generator)
    features, labels = points.repeat(30, 1), torch.arange(180) % 2
    terms = verdict_on(features, labels, 2).network.terms
    scaling, votes = terms["0-Scaling"], terms["4-Votes"]
    before = votes(scaling(points))
    votes.landmarks, votes.tallies = votes.landmarks.flip(0), votes.tallies.flip(0)
    assert votes(scaling(points)).numpy() == close(before, 1e-4)
