import pytest
import torch
from torch.nn.functional import one_hot

from nl_plugins.ensemble.members.neighbours import Neighbours
from nl_plugins.maths.columns import ClassColumns
from nl_plugins.maths.discriminant import discriminant
from nl_plugins.maths.stacking import counted_evidence
from nlcore import Folds, UsageError
from support import T0, blobs, close, job_for, predicted_by


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def cross_fit(features, labels, classes):
    return predicted_by("clusters", features, labels, classes).logits


def mislabelled(clean):
    return torch.multinomial(T0[clean], 1).squeeze(1)


def test_p_is_of_the_clean_class_and_not_of_the_noisy_label():
    samples = blobs(2000, 2, distance=5).train
    p = cross_fit(samples.inputs, mislabelled(samples.labels), 2).exp()
    assert p.sum(1) == close(torch.ones(2000))
    assert p.gather(1, samples.labels.unsqueeze(1)).mean() > 0.95  # the noisy label's would be 0.75


def test_overlapping_classes_keep_their_doubt():
    clean = torch.arange(4000) % 2
    features = torch.randn(4000, 2) + torch.tensor([2.0, 0]) * clean.unsqueeze(1)
    p = cross_fit(features, clean, 2).exp()
    assert (p[:, 1] - torch.sigmoid(2 * features[:, 0] - 2)).abs().mean() < 0.04


def test_classes_need_not_be_linearly_separable():
    clean = torch.arange(2000) % 2
    rings = torch.nn.functional.normalize(torch.randn(2000, 2)) * (1 + 2 * clean.unsqueeze(1))
    guesses = cross_fit(rings + 0.2 * torch.randn(2000, 2), mislabelled(clean), 2).argmax(1)
    assert (guesses == clean).float().mean() > 0.95


def test_labels_that_could_only_be_memorised_are_not_known():
    labels = torch.arange(300) % 3
    p = cross_fit(torch.randn(300, 400), labels, 3).exp()
    assert p.gather(1, labels.unsqueeze(1)).mean() == close(1 / 3, 0.04)
    assert p.amax(1).mean() < 0.45


def test_the_discriminant_gives_the_gaussian_log_odds_and_ignores_held_out_samples():
    features = torch.tensor([-3.0, -1, 1, 3]).repeat(500).unsqueeze(1)  # means of -2 and 2, variance 1
    targets = one_hot((features[:, 0] > 0).long()).float()
    features, targets = torch.cat([features, torch.tensor([[9.0]])]), torch.cat([targets, torch.zeros(1, 2)])
    weights, bias = discriminant(features, targets)
    assert (features @ weights + bias)[2].diff() == close([4], 0.03)


def test_a_sample_does_not_vote_for_itself():
    features, targets = torch.randn(50, 3), torch.rand(50, 2)
    folds = Folds(inputs=features, features=features, targets=targets, fold_of=torch.arange(50) % 2)
    changed = targets.index_put((torch.tensor(7),), torch.tensor([1.0, 0]))
    before, after = Neighbours().fit_chains(folds, torch.stack([targets, changed]))[0]
    assert after[7] == close(before[7])
    assert not after.allclose(before)


def test_evidence_is_the_label_s_column_of_t():
    clean = torch.arange(2).repeat_interleave(1000)
    labels = torch.tensor([0, 1, 0, 1]).repeat_interleave(torch.tensor([800, 200, 300, 700]))
    assert counted_evidence(one_hot(clean).float(), ClassColumns(labels, 2))[[0, -1]] == close(T0.T, 0.002)


@pytest.mark.parametrize(
    ("labels", "width"), [([0, 1], 3), ([1] * 9, 3), ([0, 3] * 10, 1), ([0, 1, 3] * 7, 50), (range(5), 2)]
)
@pytest.mark.parametrize("scale", [0, 1])
def test_few_samples_absent_classes_and_constant_features(labels, width, scale):
    labels = torch.tensor(labels)
    log_p = cross_fit(scale * torch.randn(len(labels), width), labels, 6)
    assert log_p.isfinite().all()
    assert log_p.exp()[:, labels.unique()].sum(1) == close(torch.ones(len(labels)))


def test_rounding_errors_in_the_features_do_not_grow():
    samples = blobs(200, 2).train
    labels, results = mislabelled(samples.labels), []
    for features in (samples.inputs, samples.inputs + 1e-7 * torch.randn(200, 8)):
        torch.manual_seed(1)
        results.append(cross_fit(features, labels, 2).exp())
    assert results[0] == close(results[1])


def test_the_context_offers_it_and_refuses_features_that_it_cannot_use():
    data = blobs(90)
    context = job_for(data=data, utilizer="ce").context
    assert (context.cross_fit(data.train.inputs).argmax(1) == context.labels).float().mean() > 0.9
    with pytest.raises(UsageError, match="each of the 90"):
        context.cross_fit(data.train.inputs[:5])
    with pytest.raises(UsageError, match="not finite"):
        context.cross_fit(data.train.inputs / 0)


@pytest.mark.parametrize("predictor", ["panel", "sklearn:GaussianNB"])
def test_the_context_takes_another_predictor(predictor):
    data = blobs(90)
    context = job_for(data=data, utilizer="ce").context
    other = context.cross_fit(data.train.inputs, predictor)
    assert (other.argmax(1) == context.labels).float().mean() > 0.9
    assert not other.allclose(context.cross_fit(data.train.inputs), atol=0.1)
