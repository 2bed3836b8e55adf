"""The panel's parts, against values derived by hand and against planted truths."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from nl_plugins.ensemble.members.linear import Lda, LinearBasis
from nl_plugins.ensemble.members.logistic import Logistic
from nl_plugins.ensemble.members.neighbours import leave_one_out_votes, log_shares
from nl_plugins.ensemble.members.trees import forest
from nl_plugins.ensemble.sampling import subsample
from nl_plugins.maths import noise_rate, ridge
from nl_plugins.maths.columns import ClassColumns
from nl_plugins.maths.ridge import Ridge
from nl_plugins.maths.scaling import fitted_scaling
from nl_plugins.maths.stacking import margin_bands
from nlcore import Folds, Task
from nlcore.api import groups_of
from nlcore.runs import diagnostics
from support import blobs, close, predicted_by

PLANTED = torch.tensor([[0.6, 0.4, 0.0], [0.0, 0.9, 0.1], [0.2, 0.0, 0.8]])


def panel_on(inputs, labels, classes=3, **settings):
    return predicted_by("panel", inputs, labels, classes, **settings)


def test_it_finds_a_planted_t_and_the_clean_classes():
    train = blobs(900, distance=4).train
    labels = torch.multinomial(PLANTED[train.labels], 1, generator=torch.Generator().manual_seed(0))[:, 0]
    out_of_fold = panel_on(train.inputs, labels)
    assert out_of_fold.matrix.numpy() == close(PLANTED, 0.06)
    assert (out_of_fold.logits.argmax(1) == train.labels).float().mean() > 0.98


@pytest.mark.parametrize("seed", [0, 1])
def test_a_few_mistakes_between_two_classes_are_not_spread_over_all(seed):
    inputs, labels = np.random.default_rng(seed).normal(size=(240, 32)), torch.arange(240) % 4
    inputs[:, :3] += np.array([[0, 0, 0], [6, 0, 0], [0, 12, 0], [0, 12, 12]])[labels]
    labels[0:48:4], labels[1:24:4] = 1, 0  # 12 and 6 of a class's 60
    planted = torch.block_diag(torch.tensor([[0.8, 0.2], [0.1, 0.9]]), torch.eye(2))
    assert panel_on(torch.from_numpy(inputs).float(), labels, 4).matrix.numpy() == close(planted, 0.05)


def test_no_prediction_rests_on_its_own_label():
    generator = torch.Generator().manual_seed(0)
    inputs, labels = torch.randn(300, 400, generator=generator), torch.randint(2, (300,), generator=generator)
    out_of_fold = panel_on(inputs, labels, 2)
    assert (out_of_fold.logits.argmax(1) == labels).float().mean() < 0.58
    assert out_of_fold.matrix.equal(torch.eye(2))


def test_a_class_without_samples_is_never_predicted_and_keeps_its_label():
    train = blobs(90, 2).train
    out_of_fold = panel_on(train.inputs, 2 * train.labels)
    assert out_of_fold.matrix[1].tolist() == [0, 1, 0]
    assert out_of_fold.model(train.inputs).argmax(1).equal(2 * train.labels)


def test_samples_beyond_its_room_are_scored_by_the_fitted_model():
    train = blobs(sizes=[500, 500, 8], distance=6).train
    found = panel_on(train.inputs, train.labels, **{"panel.most_samples": 100})
    assert found.logits.argmax(1).equal(train.labels)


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
    ours = forest([model], 5, classes)(train.inputs).softmax(1)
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
    assert noise_rate.confident_rate(logits, ClassColumns(labels, 2)) == pytest.approx(rate)


def test_kappa_and_its_error():
    # 7 of 10 agree, and chance is 0.5. The variance is (0.5 + 0.25 - 0.3 x 1.1 - 0.2 x 0.9) / 10 / 0.25.
    guesses, labels = torch.tensor([0] * 6 + [1] * 4), torch.tensor([0, 0, 0, 0, 1, 1, 0, 1, 1, 1])
    assert diagnostics.kappa(guesses, labels, 2) == pytest.approx((0.4, 0.096**0.5))


def test_a_common_value_of_few_features_is_no_copy():
    inputs = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]).repeat(30, 1)
    groups, representatives = groups_of(torch.arange(120) % 4, inputs[:, 0].long(), inputs.__getitem__)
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
    out_of_fold = predicted_by(
        "panel", inputs, labels, classes, inputs.unique(dim=0, return_inverse=True)[1], seed
    )
    assert out_of_fold.logits.exp().sum(1).numpy() == close([1] * count)
    assert out_of_fold.matrix.sum(1).numpy() == close([1] * classes)


def test_the_way_for_many_classes_gives_the_same_scores(monkeypatch):
    samples = blobs(200, 4, distance=2).train
    given, answers = torch.eye(4)[samples.labels], []
    for many in (5, 4):
        monkeypatch.setattr(ridge, "MANY_CLASSES", many)
        inputs = torch.cat([samples.inputs, samples.inputs.square()], 1)  # over 2 K, so that ridge is read
        folds = Folds(inputs=inputs, features=inputs, targets=given, fold_of=torch.arange(200) % 5)
        answers.append(Lda().fit_chains(folds, given * folds.used.unsqueeze(2))[0])
    torch.testing.assert_close(*answers, atol=2e-3, rtol=0)


def test_votes_do_not_depend_on_how_a_runtime_breaks_ties():
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(6, 3, generator=generator)
    features, labels = points.repeat(30, 1), torch.arange(180) % 2
    model = panel_on(features, labels, 2).model
    scaling, (votes,) = model.scaling, (each for each in model.members if type(each).__name__ == "Votes")
    before = votes(scaling(points))
    votes.landmarks, votes.tallies = votes.landmarks.flip(0), votes.tallies.flip(0)
    assert votes(scaling(points)).numpy() == close(before, 1e-4)


@pytest.mark.parametrize("members", ["trees", "sklearn:GaussianNB", "lda,sklearn:KNeighborsClassifier"])
def test_any_choice_of_members_is_an_ensemble(members):
    train = blobs(300).train
    found = panel_on(train.inputs, train.labels, **{"panel.members": members})
    assert set(found.shares) <= set(members.split(","))
    assert (found.model(train.inputs).argmax(1) == train.labels).float().mean() > 0.95


def test_without_a_member_that_applies_p_is_the_class_prior():
    train = blobs(sizes=[30, 10]).train
    assert panel_on(train.inputs, train.labels, 2, **{"panel.members": "trees"}).logits[0].exp() == close(
        [0.75, 0.25]
    )


def test_whole_groups_do_not_swell_the_subsample():
    groups = torch.arange(5000) % 500
    task = Task(inputs=None, labels=groups % 2, num_classes=2, groups=groups)
    rows = subsample(task, 400)
    assert (len(rows), len(groups[rows].unique())) == (400, 40)


def test_ridge_leaves_out_a_group_of_copies_as_a_fit_without_it_does():
    generator, groups = torch.Generator().manual_seed(0), torch.arange(90) % 30
    features = torch.randn(30, 6, generator=generator)[groups]
    features, labels = features - features.mean(0), torch.eye(2)[(features[:, 0] > 0).long()]
    used = groups % 2 != torch.arange(3).unsqueeze(1)
    ridge, others = Ridge(features, used, labels, groups), groups != 4
    gram = features[others].T @ features[others] + ridge.penalty * torch.eye(6)
    weights = torch.linalg.solve(gram, features[others].T @ (labels - labels.mean(0))[others])
    assert ridge(labels * used.unsqueeze(2))[0][-1, 4].numpy() == close(features[4] @ weights, 1e-3)


def test_a_sample_gets_no_vote_from_its_own_group():
    positions, weights, targets = (
        torch.zeros(3, 1, dtype=torch.long),
        torch.ones(3, 1),
        torch.eye(2)[[0, 0, 1]],
    )
    votes = leave_one_out_votes(positions, weights, targets, 1, torch.tensor([0, 0, 1]))[0]
    assert votes.numpy() == close(log_shares(torch.tensor([[0.0, 1], [0, 1], [2, 0]])))


def test_logistic_regression_reaches_scikit_learn_s_optimum():
    train = blobs(300, distance=1.5).train
    features, targets = train.inputs - train.inputs.mean(0), torch.eye(3)[train.labels]
    folds = Folds(inputs=features, features=features, targets=targets, fold_of=torch.arange(300) % 2)
    for _ in range(3):
        model = Logistic().fit_chains(folds, targets * folds.used.unsqueeze(2))[1]
    penalty = folds.shared(LinearBasis).ridge.penalty / 6
    theirs = (
        LogisticRegression(C=1 / penalty, tol=1e-8)
        .fit(features.double(), train.labels)
        .predict_proba(features.double())
    )
    assert (model(features) + targets.mean(0).log()).softmax(1).numpy() == close(theirs, 2e-3)


def test_equal_margins_share_a_band():
    logits = torch.tensor([[3.0, 0]] * 6 + [[2.0, 0], [1.0, 0]] + [[0.0, margin] for margin in (1, 2, 3, 4)])
    assert margin_bands(logits, ClassColumns(logits.argmax(1), logits.shape[1])).tolist() == [0] * 6 + [
        3,
        3,
    ] + [3, 2, 1, 0]
