"""Reviewed labels as evidence."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score

import nlcore
from nl_plugins.labels.reviews import recalibrated_posterior
from nl_plugins.utilizers.reweight import log_importance
from nlcore import Batch, Data, Samples, Transition
from support import P0, T0, blobs, close, job_for, rows_of


def reviews(path, rows, labels):
    path.write_text(
        "id,label\n" + "".join(f"{row},{label}\n" for row, label in zip(rows, labels, strict=True))
    )
    return path


def misled(count=900):
    """Labellers draw the border between two classes in the wrong place, and a model learns it from them."""
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(count + 500, 2, generator=generator)
    clean = (inputs[:, 0] > 0).long()
    labels = (inputs[:, 0] + 0.2 * torch.randn(len(inputs), generator=generator) > 0.6).long()
    return Data(
        Samples(inputs[:count], labels[:count], clean=clean[:count]),
        range(2),
        test=Samples(inputs[count:], clean[count:]),
    )


def test_a_reviewed_sample_s_evidence_is_its_class_s_chance_of_the_old_label():
    known, former = torch.tensor([[1.0, 0], [1, 1]]), torch.tensor([1, 1])
    batch = Batch(torch.zeros(2, 1), torch.tensor([0, 1]), torch.arange(2), known=known, former=former)
    assert Transition(T0).evidence(batch).numpy() == close([[0.2, 0], [0.2, 0.7]])
    assert Transition(T0).log_likelihood(P0.log().expand(2, 2), batch).exp().numpy() == close([0.15, 0.325])


def test_training_sees_the_new_label_and_knows_it_for_sure(tmp_path):
    data = blobs(30)
    old, path = int(data.train.labels[2]), tmp_path / "l.csv"
    batch = next(
        job_for(
            data=data, labels=reviews(path, [2, 5], [(old + 1) % 3, int(data.train.labels[5])])
        ).train.in_order(30)
    )
    assert (batch.labels[2], batch._former[2]) == ((old + 1) % 3, old)
    assert batch.known[1:3].tolist() == [[1, 1, 1], torch.eye(3)[(old + 1) % 3].tolist()]


def test_reviews_reveal_mistakes_that_the_model_has_learned(tmp_path):
    data = misled()
    path, wrong = (
        reviews(tmp_path / "l.csv", range(100), data.train.clean[:100].tolist()),
        (data.train.clean != data.train.labels)[100:],
    )
    before, after = nlcore.audit(data), nlcore.audit(data, labels=path)
    assert f1_score(wrong, before.flagged[100:]) < 0.3 < 0.85 < f1_score(wrong, after.flagged[100:])
    assert (after.p_wrong[:100] == 0).all()
    assert (after.record["reviewed"], after.record["wrong_left"]) == (
        100,
        pytest.approx(int(wrong.sum()), rel=0.2),
    )
    assert after.transition == close([[1, 0], [0.45, 0.55]], 0.07)
    assert (
        nlcore.run(data=data, epochs=1).test_accuracy
        < 0.85
        < 0.94
        < nlcore.run(data=data, labels=path, epochs=1).test_accuracy
    )


def test_reviews_of_the_worst_suspects_are_not_stretched_to_the_rest():
    torch.manual_seed(0)
    logits = 3 * torch.randn(4000, 2)
    clean = torch.multinomial(logits.softmax(1), 1).squeeze(1)
    labels = torch.multinomial(T0[clean], 1).squeeze(1)
    exact = Transition(T0).posterior_logits(logits, labels).softmax(1)
    worst = exact.gather(1, labels[:, None]).squeeze(1).argsort()[:600]
    found = recalibrated_posterior(
        logits, T0, labels, torch.full_like(clean, -1).index_put((worst,), clean[worst])
    ).exp()
    assert (clean == labels)[worst].any()
    assert (found - exact).abs().index_fill(0, worst, 0).mean() < 0.02


def test_a_list_of_changes_alone_gives_plain_labels_that_are_not_flagged(tmp_path):
    data = blobs(90)
    labels = data.train.labels.index_put((torch.arange(5),), (data.train.labels[:5] + 1) % 3)
    found = nlcore.audit(data, labels=reviews(tmp_path / "l.csv", range(5), labels[:5].tolist()))
    plain = nlcore.audit(data.train.inputs, labels)
    assert (found.p_wrong[5:] == plain.p_wrong[5:]).all()
    assert plain.flagged[:5].any()
    assert not found.flagged[:5].any()


@pytest.mark.parametrize(
    "flags", [{}, {"set": {"train.epochs": 8}}, {"probs": True}], ids=["panel", "networks", "probs"]
)
def test_the_later_file_wins_and_a_confirmed_label_is_not_flagged(flags, tmp_path):
    data = blobs(150)
    clean = data.train.labels
    labels = torch.where(torch.arange(150) < 15, (clean + 1) % 3, clean)
    flags = {"probs": np.eye(3)[clean] * 0.85 + 0.05} if "probs" in flags else flags
    files = [
        reviews(tmp_path / "a.csv", [0, 1], ["", int(clean[1])]),
        reviews(tmp_path / "b.csv", [0], [int(labels[0])]),
    ]
    found = nlcore.audit(data.train.inputs, labels, labels=files, **flags)
    assert (found.labels[:2].tolist(), found.p_wrong[:2].tolist()) == ([labels[0], clean[1]], [0, 0])
    assert found.flagged[2:15].mean() > 0.7


def test_the_test_split_is_audited_apart_and_its_labels_can_be_reviewed(tmp_path):
    data = blobs(300, distance=6)
    labels = torch.where(torch.arange(500) < 20, (data.test.labels + 1) % 3, data.test.labels)
    data = Data(data.train, data.classes, test=Samples(data.test.inputs, labels))
    found = nlcore.audit(
        data, labels=reviews(tmp_path / "l.csv", ["test/0"], [int(labels[0])]), out=tmp_path / "a"
    )
    flagged = {row["id"] for row in rows_of(tmp_path / "a/test_issues.csv") if row["flagged"] == "true"}
    assert flagged == {f"test/{row}" for row in range(1, 20)}
    assert (len(found.ids), rows_of(tmp_path / "a/suggestions.csv")) == (300, [])


def test_decisions_remember_their_id_column_and_suggestions_are_no_review(tmp_path):
    train = blobs(90).train
    labels = train.labels.index_put((torch.arange(6),), (train.labels[:6] + 1) % 3)
    frame = (
        pd.DataFrame(train.inputs.numpy()).add_prefix("x").assign(number=range(1, 91), label=labels.numpy())
    )
    nlcore.audit(frame, id_column="number", out=tmp_path)
    with pytest.raises(nlcore.UsageError, match=r"column 'number'\. Name it with --id-column"):
        nlcore.audit(frame, labels=tmp_path / "suggestions.csv")
    again = nlcore.audit(frame, id_column="Number", labels=tmp_path / "suggestions.csv")
    assert "confirms no label" in again.warnings[0]


def test_reviews_bring_back_a_class_that_a_rule_always_misnames(tmp_path):
    data = blobs(1200, 4, features=16, distance=5)
    clean = data.train.labels
    labels = torch.where((clean == 3) & (torch.arange(1200) >= 24), 0, clean)
    data = Data(Samples(data.train.inputs, labels), range(4), test=data.test)
    file = reviews(tmp_path / "r.csv", range(100, 160), clean[100:160].tolist())
    assert nlcore.run(data=data, labels=file, epochs=1).test_accuracy > 0.95


def test_a_reviewed_label_has_the_weight_of_a_clean_one():
    known = torch.tensor([[0.0, 1], [1, 1]])
    batch = Batch(torch.zeros(2, 1), torch.tensor([1, 1]), torch.arange(2), known=known)
    # p = (0.75, 0.25) and q = (0.675, 0.325).
    assert log_importance(P0.log().expand(2, 2), batch, Transition(T0)).exp().numpy() == close(
        [1, 0.25 / 0.325]
    )
