"""The ensemble on more samples and classes than it holds scores for."""

import pytest
import torch
from torch.nn.functional import one_hot

from nl_plugins.ensemble.streamed_lda import Moments, shrunk_discriminant
from nl_plugins.maths.columns import ClassColumns, columns_of
from nlcore import SparseScores, Task, collect_logits
from nlcore.config import built_predictor
from nlcore.engine import f1_of, predict_out_of_fold
from nlcore.runs import ErrorScores
from support import blobs, close, predicted_by

pytestmark = pytest.mark.usefixtures("small_tables")
COUNT, CLASSES = 3000, 100


def planted(shift=None):
    """A fifth of the labels are of any other class, or else of the one that is `shift` further."""
    train = blobs(COUNT, CLASSES, 32, distance=6).train
    torch.manual_seed(0)
    others = (train.labels + (shift or torch.randint(1, CLASSES, (COUNT,)))) % CLASSES
    return train.inputs, torch.where(torch.arange(COUNT) % 5 == 0, others, train.labels), train.labels


def flags(inputs, labels, classes=CLASSES, **task):
    task = Task(inputs=inputs, labels=labels, num_classes=classes, **task)
    predictions = predict_out_of_fold(built_predictor("predictor"), task, 0)
    return predictions.out_of_fold, ErrorScores.of_predictions(predictions, labels).flagged


def test_the_discriminant_shrinks_a_small_class_more():
    # One feature: 3 samples with the mean 3 and 9 with the mean -1, and 10 as the squares within the classes.
    # The total variance is 46 / 12, the pseudo-count 1.012, and so the covariance (10 + 1.012 x 46 / 12) / 11.012.
    model = shrunk_discriminant(
        Moments(torch.tensor([3.0, 9]), torch.tensor([[9.0], [-9]]), torch.tensor([[46.0]]))
    )
    variance = (10 + 1.012 * 46 / 12) / 11.012
    signal = torch.tensor([3.0, 9]) * (3 / variance - 2 / 12)
    means = torch.tensor([3.0, -1]) * signal / (signal + 1)
    assert model(torch.tensor([[2.0]]))[0] == close((2 * means - means.square() / 2) / variance)


def test_shortlists_count_what_all_classes_do_where_the_rest_is_negligible():
    torch.manual_seed(0)
    labels, logits = torch.randint(CLASSES, (COUNT,)), 20 * torch.randn(COUNT, CLASSES)
    entries, short = columns_of(collect_logits([logits], labels, CLASSES), labels)
    p, whole = (entries + short.offsets(torch.zeros(CLASSES))).softmax(1), ClassColumns(labels, CLASSES)
    matrix = whole.counted(logits.softmax(1), smoothing=1)
    assert short.counted(p, smoothing=1) == close(matrix)
    assert short.listed(short.evidence(matrix)).equal(matrix.T[labels].gather(1, short.classes))
    shares = whole.label_shares(logits.softmax(1), 80, 0.2).gather(1, short.classes)
    assert short.listed(short.label_shares(p, 80, 0.2)) == close(shares)


def test_many_classes_are_audited_by_the_member_that_streams():
    inputs, labels, clean = planted()
    found, flagged = flags(inputs, labels)
    assert isinstance(found.logits, SparseScores)
    assert found.shares == {"lda on all samples": 1}
    assert f1_of(flagged, labels != clean) > 0.98
    assert found.matrix.diagonal().mean() == close(0.8, 0.02)
    assert (found.model(inputs).argmax(1) == clean).float().mean() > 0.97


def test_it_finds_which_way_the_mistakes_go():
    inputs, labels, clean = planted(shift=1)
    found, flagged = flags(inputs, labels)
    assert f1_of(flagged, labels != clean) > 0.95
    assert found.matrix.diagonal(1).mean() > 10 * found.matrix.diagonal(-1).mean()


def test_later_rounds_gain_on_new_samples_what_they_gain_out_of_fold():
    train = blobs(COUNT + 10_000, 2 * CLASSES, 256, distance=5.2).train
    inputs, unseen = train.inputs.tensor_split([COUNT])
    clean, of_unseen = train.labels.tensor_split([COUNT])
    torch.manual_seed(0)
    labels = clean.where(torch.arange(COUNT) % 5 > 0, torch.randint(2 * CLASSES, (COUNT,)))
    found, _ = flags(inputs, labels, 2 * CLASSES)
    on_new_samples = (found.model(unseen).argmax(1) == of_unseen).float().mean()
    assert 0.3 < on_new_samples < 0.8  # the classes overlap
    assert (found.guesses == clean).float().mean() < on_new_samples + 0.03


@pytest.mark.parametrize("copies", [1, 5])
def test_labels_that_say_nothing_get_no_flag(copies):
    """Not even where groups repeat a label."""
    torch.manual_seed(0)
    groups = torch.arange(COUNT) // copies
    inputs = torch.randn(COUNT, 32)[groups] + 0.01 * torch.randn(COUNT, 32)
    labels = (torch.randperm(COUNT) % CLASSES)[groups]
    found, flagged = flags(inputs, labels, groups=groups)
    assert not flagged.any()
    assert (found.guesses == labels).float().mean() < 0.04


def test_absent_classes_unlabelled_samples_and_half_precision():
    inputs, labels, clean = planted()
    found, flagged = flags(inputs.half(), 2 * labels, 2 * CLASSES, unlabelled=inputs[:300])
    assert f1_of(flagged, labels != clean) > 0.98
    assert (found.logits.argmax(1) == 2 * clean).float().mean() > 0.95
    assert (found.unlabelled.argmax(1) == 2 * clean[:300]).float().mean() > 0.95
    assert found.matrix[1].equal(one_hot(torch.tensor(1), 2 * CLASSES).float())


def test_beside_other_members_it_brings_in_the_samples_that_they_cannot_hold():
    train = blobs(4000, 20, 200, distance=4).train

    def right(members):
        settings = {"panel.most_samples": 200, "panel.members": members}
        found = predicted_by("panel", train.inputs, train.labels, 20, **settings)
        return (found.logits.argmax(1) == train.labels).float().mean()

    assert right(["lda", "logistic"]) > right(["logistic"]) + 0.15
