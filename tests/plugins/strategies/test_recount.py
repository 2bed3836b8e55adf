from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nl_plugins.strategies.recount import Recount, above_mean_margin, counted, doubt, first_logits, posterior
from nlcore import Data, Samples
from support import P0, T0, blobs, close, job_for, logits_of, rows_of


def test_the_posterior_weighs_p_by_the_labels_column():
    # (0.75 * 0.8, 0.25 * 0.3) / 0.675 and (0.75 * 0.2, 0.25 * 0.7) / 0.325
    found = posterior(logits_of(P0, P0).detach(), torch.tensor([0, 1]), T0)
    assert found.numpy() == close([[0.8889, 0.1111], [0.4615, 0.5385]])


def test_t_is_counted_by_prediction_then_label():
    # The pairs are ((2, 1), (0, 1)). Each gets a quarter more, and the diagonal one more.
    logits = torch.eye(2)[[0, 0, 0, 1]]
    assert counted(logits, torch.tensor([0, 0, 1, 1])).numpy() == close([[13 / 18, 5 / 18], [0.1, 0.9]])


def test_a_class_that_is_never_predicted_mostly_keeps_its_label():
    assert counted(torch.eye(2)[[0, 0]], torch.tensor([0, 1]))[1].numpy() == close([1 / 6, 5 / 6])


def test_the_first_step_keeps_a_class_whose_wrong_label_outvotes_the_right_one():
    outvoted, plain = [0.4, 0.58, 0.02], [[0.02, 0.96, 0.02], [0.02, 0.02, 0.96]]
    logits = torch.tensor([outvoted, *plain]).log().repeat(20, 1)
    assert logits.argmax(1)[:3].tolist() == [1, 1, 2]
    assert first_logits(logits).argmax(1)[:3].tolist() == [0, 1, 2]


def test_sureness_is_judged_within_each_predicted_class():
    logits = torch.tensor([[9.0, 0, 0], [5, 0, 0], [0, 0, 2], [0, 0, 1]])
    assert above_mean_margin(logits).tolist() == [True, False, True, False]


# The surer two match their labels, and one of the other two does: the doubt is 1 - 0.75 / 1.
DOUBTFUL = logits_of([0.9, 0.1], [0.6, 0.4], [0.1, 0.9], [0.4, 0.6]).detach(), torch.tensor([0, 1, 1, 1])


def test_the_doubt_is_the_agreement_lost_beyond_the_surer_predictions():
    assert doubt(*DOUBTFUL) == pytest.approx(0.25)
    assert doubt(DOUBTFUL[0], torch.tensor([0, 0, 1, 1])) == 0
    assert doubt(DOUBTFUL[0], torch.tensor([1, 0, 0, 1])) == 0


@mock.patch("nl_plugins.strategies.recount._FEW_SAMPLES", 4)
def test_a_bold_network_sharpens_by_the_doubt_and_a_careful_one_keeps_the_label():
    # The surer two give T = ((0.9, 0.1), (0.1, 0.9)). The second sample has p = (0.6, 0.4) and the label 1.
    strategy = Recount(sharpening=4, caution=2)
    with mock.patch("nl_plugins.strategies.recount._BOLD_MARGIN", 0):
        assert strategy._target(*DOUBTFUL, bold=True)[1].numpy() == close([0.2, 0.8])  # 0.036 : 0.144
    # All four give T[:, 1] = (5 / 14, 13 / 14), so the posterior is (15, 26) / 41. The label's share is 0.3.
    assert strategy._target(*DOUBTFUL, bold=False)[1].numpy() == close([10.5 / 41, 30.5 / 41])


def test_a_bold_network_on_few_samples_counts_all_and_sharpens_to_a_margin_of_8():
    # The second sample's margin is the median, and all four count: e^8 x 5 against 13.
    assert Recount()._target(*DOUBTFUL, bold=True)[1].numpy() == close([0.99913, 0.00087], 1e-5)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 30), st.integers(2, 6), st.sampled_from([0, 1, 1000]), st.integers(0, 99))
def test_targets_are_distributions_for_any_logits(count, classes, scale, seed):
    generator = torch.Generator().manual_seed(seed)
    logits = first_logits(scale * torch.randn(count, classes, generator=generator))
    labels = torch.randint(classes, (count,), generator=generator)
    for bold in (True, False):
        assert Recount()._target(logits, labels, bold).sum(1).numpy() == close([1] * count)


def test_a_rare_label_is_repeated_up_to_a_quarter_of_the_mean_class():
    job = job_for(data=blobs(sizes=[38, 2]), strategy="recount")
    chosen = job.strategy.choose_samples(torch.arange(40))
    assert job.context.labels[chosen].bincount().tolist() == [38, 6]  # a quarter of 20 takes 3 copies of 2


@pytest.mark.parametrize(
    ("count", "shape", "epochs"),
    [(10_000, (8, 8, 3), 63), (10_000, (8, 8, 1), 32), (9_000, (8, 8, 3), 32), (10_000, (3,), 32)],
)
def test_many_tiny_colour_pictures_train_twice_as_long(count, shape, epochs):
    # The plain default is 14 x (50,000 / count) ** 0.25, which rounds to 21 for both counts.
    inputs = torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))
    samples = Samples((255 * inputs).byte() if len(shape) == 3 else inputs, torch.arange(count) % 2)
    assert job_for(data=Data(samples, ["a", "b"]), strategy="recount").settings.train.epochs == epochs


@pytest.fixture(scope="module", params=["auto", "recount"])
def planted(request, tmp_path_factory):
    """A run on data where a third of class 0 is labelled 1, and the rows that are."""
    data, out = blobs(900, distance=6), tmp_path_factory.mktemp("auto") / "run"
    labels = data.train.labels.clone()
    wrong = (labels == 0).nonzero().flatten()[::3]
    labels[wrong] = 1
    noisy = Data(Samples(data.train.inputs, labels), data.classes, test=data.test)
    return nlcore.run(data=noisy, strategy=request.param, out=out), {str(row) for row in wrong.tolist()}


def test_it_finds_the_planted_t(planted):
    result, _ = planted
    assert result.transition.numpy() == close([[2 / 3, 1 / 3, 0], [0, 1, 0], [0, 0, 1]], 0.03)
    assert result.test_accuracy > 0.99


def test_it_lists_the_wrong_labels_first(planted):
    result, wrong = planted
    listed = rows_of(result.out / "issues.csv")
    assert len(listed) == 900
    assert {row["id"] for row in listed[: len(wrong)]} == wrong
    suggested = {row["id"]: row["label"] for row in rows_of(result.out / "suggestions.csv")}
    assert suggested.items() <= dict.fromkeys(wrong, "0").items()
    assert len(suggested) >= 0.95 * len(wrong)


def test_the_list_opens_again_whole(planted):
    result, _ = planted
    loaded = nlcore.load(result.out).issues
    assert all(np.array_equal(loaded[name], column) for name, column in result.issues.items())


def test_a_method_without_its_own_t_writes_no_list(tmp_path):
    assert nlcore.run(data=blobs(60), utilizer="ce", epochs=1, out=tmp_path).issues is None
    assert not (tmp_path / "issues.csv").exists()


def test_the_classifier_says_which_rows_are_wrong_in_their_order():
    train = blobs(300, distance=6).train
    labels = train.labels.numpy().copy()
    labels[:20] = (labels[:20] + 1) % 3
    model = nlcore.NoisyLabelClassifier().fit(train.inputs.numpy(), labels)
    assert model.p_wrong_[:20].min() > model.p_wrong_[20:].max()
    assert np.median(model.p_wrong_[:20]) > 0.5 > model.p_wrong_[20:].max()


def test_the_rival_takes_over_where_the_bold_network_fails():
    data = blobs(1000, distance=5)
    assert (
        nlcore.run(
            data=data, strategy="recount", set={"recount.dropout": 0.999, "validation.fraction": 0}
        ).test_accuracy
        < 0.9
    )
    assert nlcore.run(data=data, strategy="recount", set={"recount.dropout": 0.999}).test_accuracy > 0.98
