"""What a run makes of its estimator's T: the list of wrong labels, T(x) for new samples, and warnings."""

import pickle

import attrs
import pytest
import torch
from torch.nn.functional import normalize

import nlcore
from nlcore import Estimator, Transition, UsageError, state
from nlcore.testing import planted
from support import P0, T0, blobs, close, rows_of

SIDES = torch.tensor([[[1.0, 0.0], [0.0, 1.0]], T0.tolist()])


@attrs.define
class BySign(Estimator):
    """The identity where the first feature is negative, and T0 elsewhere."""

    per_sample = True
    matrices: torch.Tensor = state()

    def after_warm_up(self):
        self.matrices = SIDES.clone()

    def transition(self, batch, output):
        return Transition(self.matrices[(batch.inputs[:, 0] > 0).long()])

    def held_out_logits(self):
        return P0.log().expand(len(self.context.labels), 2)


def four_kinds():
    """Each sign with each label, ten times."""
    signs, labels = torch.tensor([-1.0, -1, 1, 1]).repeat(10), torch.tensor([0, 1]).repeat(20)
    return nlcore.Data(nlcore.Samples(signs.unsqueeze(1), labels), "ab")


def test_the_list_of_wrong_labels_is_bayes_rule_on_the_estimator_s_own_p_and_t(tmp_path):
    result = nlcore.run(data=four_kinds(), estimator=BySign(), epochs=1, out=tmp_path)
    p_wrong = {int(row["id"]): float(row["p_wrong"]) for row in rows_of(tmp_path / "issues.csv")}
    assert [p_wrong[row] for row in range(4)] == close([0, 0, 0.075 / 0.675, 0.15 / 0.325])
    # Row 0 is (1, 0) or (0.8, 0.2), and each is 0.2 from their mean.
    assert result.record["transition_variation"] == pytest.approx(0.2)
    assert "T(x) varies by" in (tmp_path / "report.html").read_text("utf-8")


def run_on_planted_images(**method):
    """The result, and which labels of its list are wrong."""
    data = planted.as_stripes(planted.blobs(1500))
    result = nlcore.run(data=data, **method, backbone=planted.Hidden(), epochs=8, lr=0.01)
    ids = result.issues["id"].astype(int)
    assert sorted(ids) == list(range(1500))
    return result, (data.train.labels != data.train.clean).numpy()[ids]


@pytest.mark.parametrize(
    "method",
    [
        {"estimator": "anchor"},
        {"utilizer": "rent"},
        {"estimator": "meidtm", "revise": True},
        {"estimator": "ptd", "strategy": "co-teaching"},
        {"estimator": "true"},
    ],
    ids=str,
)
def test_an_estimator_finds_the_planted_t_and_with_it_the_wrong_labels(method):
    result, wrong = run_on_planted_images(**method)
    assert result.transition.numpy() == close(planted.PLANTED, 0.05)
    assert (result.issues["flagged"] == wrong).mean() > 0.97


def test_a_wrong_t_shows_in_its_error_and_in_the_list_of_wrong_labels():
    @attrs.define
    class Transposed(Estimator):
        def transition(self, batch, output):
            return Transition(normalize(planted.PLANTED.T, p=1))

    result, wrong = run_on_planted_images(estimator=Transposed())
    assert result.transition_error == pytest.approx(0.457, abs=0.01)
    assert result.issues["flagged"][wrong].mean() < 0.5
    assert result.record["flag_f1"] < 0.5


def test_a_finished_run_gives_t_for_new_samples(tmp_path):
    result, new = nlcore.run(data=four_kinds(), estimator=BySign(), epochs=1, out=tmp_path), [[5.0], [-5.0]]
    for opened in (result, nlcore.load(tmp_path, estimator=BySign())):
        assert opened.transition_for(new).equal(SIDES.flip(0))
    with pytest.raises(UsageError, match="Pass it again from Python"):
        nlcore.load(tmp_path).transition_for(new)
    with pytest.raises(UsageError, match="rows of 1 features"):
        result.transition_for([[1.0, 2.0]])


@pytest.mark.parametrize("images", [False, True], ids=["features", "images"])
@pytest.mark.parametrize("estimator", ["crossfit", "meidtm", "bltm", "ptd", "revise:bltm"])
def test_a_stored_t_of_x_fits_the_truth_on_samples_that_did_not_train(estimator, images, tmp_path):
    whole = planted.as_stripes(planted.two_sided(3600)) if images else planted.two_sided(3600)
    inputs, labels = whole.train.inputs, whole.train.labels
    data, wrapper, _, name = (
        nlcore.Data(nlcore.Samples(inputs[:3000], labels[:3000]), "abc"),
        *estimator.rpartition(":"),
    )
    arguments = {
        "estimator": name,
        "revise": bool(wrapper),
        "backbone": planted.Hidden(),
        "epochs": 12,
        "lr": 0.02,
    }
    nlcore.run(data=data, noise=planted.TwoSides(), **arguments, batch_size=128, out=tmp_path)
    opened = pickle.loads(pickle.dumps(nlcore.load(tmp_path, backbone=planted.Hidden())))
    kept = opened.transition_for(inputs[3000:])[torch.arange(600), labels[3000:], labels[3000:]]
    near, far = float(kept[0::2].mean()), float(kept[1::2].mean())
    # A warmed-up network's features have taken in some of the mistakes, so on images T(x) shows only a part.
    assert [near, far] == pytest.approx([1, 0.6], abs=0.3 if images else 0.15)
    assert near - far > 0.05


def test_one_t_serves_every_sample_and_none_is_refused(tmp_path):
    nlcore.run(data=blobs(), noise="pairflip:0.3", estimator="true", epochs=1, out=tmp_path)
    assert nlcore.load(tmp_path).transition_for(torch.zeros(2, 8))[:, 0].numpy() == close([[0.7, 0.3, 0]] * 2)
    with pytest.raises(UsageError, match="has no T"):
        nlcore.run(data=blobs(), utilizer="ce", epochs=1).transition_for(torch.zeros(2, 8))


def test_an_estimator_that_looks_samples_up_by_id_says_so_and_still_lists_every_label():
    @attrs.define
    class ById(Estimator):
        per_sample = True

        def transition(self, batch, output):
            return Transition(SIDES[batch.ids % 2])

    result = nlcore.run(data=blobs(300, 2), estimator=ById(), epochs=1)
    assert len(result.issues["id"]) == 300
    with pytest.raises(UsageError, match=r"reads batch\.ids"):
        result.transition_for(torch.zeros(1, 8))


@pytest.mark.parametrize(
    ("matrix", "noise", "varies", "words"),
    [
        (torch.eye(2), "symmetric:0.3", False, "collapsed to the identity"),
        (torch.eye(2), "none", False, None),
        (torch.tensor([[0.4, 0.6], [0.4, 0.6]]), "symmetric:0.3", False, "collapsed to equal rows"),
        (T0, "symmetric:0.3", True, "nearly the same for all samples"),
        (T0, "symmetric:0.3", False, None),
    ],
)
def test_a_collapsed_t_is_warned_of(matrix, noise, varies, words, tmp_path):
    @attrs.define
    class Stuck(Estimator):
        per_sample = varies

        def transition(self, batch, output):
            return Transition(matrix.repeat(len(batch), 1, 1) if varies else matrix)

    result = nlcore.run(data=blobs(600, 2), noise=noise, estimator=Stuck(), epochs=5, out=tmp_path)
    assert [words in warning for warning in result.record["warnings"][:1]] == ([True] if words else [])
    assert not words or words in (tmp_path / "report.html").read_text("utf-8")
