"""Tables that keep a few entries of each row."""

import copy
import math
import pickle

import pytest
import torch
from hypothesis import given, settings, strategies

from nlcore import SparseScores, collect_logits, row_chunks, rows_that_fit, zero_logits
from support import close

pytestmark = pytest.mark.usefixtures("small_tables")
CLASSES = 100


def table(seed=0, count=200):
    generator = torch.Generator().manual_seed(seed)
    logits = 3 * torch.randn(count, CLASSES, generator=generator)
    labels = torch.randint(CLASSES, (count,), generator=generator)
    return collect_logits(logits.split(64), labels, CLASSES), logits, labels


def test_a_row_keeps_its_label_its_16_largest_others_and_the_rests_total():
    # Class k has a weight of k + 1, and the label is class 0. The classes 1 to 83 weigh 2 + ... + 84 = 3,569.
    scores = zero_logits(torch.zeros(200, dtype=torch.long), CLASSES)
    scores[:1] = torch.arange(1.0, 101).log()[None]
    assert scores[:1].exp()[0] == close([1, *[3569 / 83] * 83, *range(85, 101)], 1e-3)


def test_few_entries_or_few_classes_are_held_whole():
    assert (
        type(zero_logits(torch.zeros(10), CLASSES))
        is type(zero_logits(torch.zeros(10**5), 64))
        is torch.Tensor
    )
    assert rows_that_fit(10, CLASSES) == slice(0, 10, 1)
    assert len(range(1000)[rows_that_fit(1000, CLASSES)]) * CLASSES <= 2**14


@settings(derandomize=True, deadline=None, max_examples=20)
@given(strategies.integers(0, 1000))
def test_the_probabilities_of_the_label_and_of_the_likeliest_classes_are_exact(seed):
    scores, logits, labels = table(seed)
    p, exact = scores.softmax(1), logits.softmax(1)
    assert isinstance(p, SparseScores)
    assert p.whole().sum(1) == close(torch.ones(200))
    assert p.whole().gather(1, labels[:, None]) == close(exact.gather(1, labels[:, None]))
    assert p.topk(5).indices.equal(exact.topk(5).indices)
    assert p.max(1).values == close(exact.amax(1))
    assert scores.argmax(1).equal(logits.argmax(1))


def test_any_other_operation_sees_the_whole_table():
    scores, _, _ = table()
    whole = scores.whole()
    assert (scores.shape, scores.ndim, len(scores)) == ((200, CLASSES), 2, 200)
    for operation in (
        lambda x: 2 * x + x,
        lambda x: x.T @ x,
        lambda x: torch.cat([x, x]).mean(0),
        lambda x: x[3, 5:9],
        lambda x: x.argmax(0),
        lambda x: x.softmax(dim=1),
        lambda x: torch.from_numpy(x.numpy()),
    ):
        assert type(answer := operation(scores)) is torch.Tensor
        assert answer.equal(operation(whole))
    with pytest.raises(TypeError, match="in place"):
        scores.mul_(2)


def test_copies_stay_sparse_and_apart():
    scores, logits, _ = table()
    before = scores.whole()
    copies = [
        scores.clone(),
        copy.deepcopy(scores),
        pickle.loads(pickle.dumps(scores)),
        scores.to("cpu", copy=True),
    ]
    scores[:] = -logits
    assert all(isinstance(each, SparseScores) and each.whole().equal(before) for each in copies)


def test_a_tie_does_not_go_to_the_label():
    labels = torch.arange(200) % CLASSES
    assert not (zero_logits(labels, CLASSES).argmax(1) == labels).any()


def test_a_probability_of_zero_stays_zero():
    scores = zero_logits(torch.zeros(200, dtype=torch.long), CLASSES)
    scores[:] = torch.full((200, CLASSES), -math.inf).index_fill_(1, torch.tensor(7), 0)
    assert scores.softmax(1)[:1][0].equal(torch.eye(CLASSES)[7])


@given(strategies.integers(0, 5000), strategies.integers(1, 2**21))
def test_chunks_cover_each_row_once(count, width):
    assert [row for chunk in row_chunks(count, width) for row in range(count)[chunk]] == [*range(count)]
