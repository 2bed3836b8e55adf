"""Views, mixtures, samples' own parameters, averages, and what a method logs."""

import attrs
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

import nlcore
from nlcore import InputKind, Mixture, PerSample, Strategy, UsageError, state
from support import blobs, close, job_for


def run_with(step, after=lambda self, batch: None, **arguments):
    @attrs.define
    class Probe(Strategy):
        utilizer = "unused"
        table: PerSample = state()

        def setup(self):
            self.table = PerSample(torch.ones(len(self.context.labels), 1), lr=0.25)

        def loss(self, batch):
            own = step(self, batch)
            plain = cross_entropy(self.learners[0].network(batch.inputs).logits, batch.labels)
            return plain if own is None else plain + own

        def after_step(self, batch):
            after(self, batch)

    return nlcore.run(**{"data": blobs(64), "epochs": 2, "batch_size": 32, **arguments}, strategy=Probe())


def test_a_view_that_equals_the_inputs_is_not_silent():
    def step(self, batch):
        assert batch[:3].view().equal(batch.inputs[:3])

    assert any("equals the inputs" in warning for warning in run_with(step).record["warnings"])


def test_weak_and_strong_views_differ_even_without_augmentation():
    def step(self, batch):
        for strength in ("weak", "strong"):
            self.context.log(strength, (batch[:16].view(strength) - batch.inputs[:16]).std())

    record = run_with(step).record
    assert 0 < 5 * record["logged"]["weak"] < record["logged"]["strong"]
    assert not any("view" in warning for warning in record["warnings"])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 20), st.integers(1, 4), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_a_strong_view_keeps_the_shape_and_the_range(count, channels, height, width, normalised):
    torch.manual_seed(0)
    images = (torch.randn if normalised else torch.rand)(count, channels, height, width)
    before, view = images.clone(), InputKind.named("images").perturbed(images, True)
    assert images.equal(before)
    assert view.shape == images.shape
    assert min(0, images.min()) - 1e-5 <= view.min() <= view.max() <= max(1, images.max()) + 1e-5


def test_a_strong_view_keeps_each_sample_in_its_row():
    torch.manual_seed(0)
    images = torch.eye(3).repeat(20, 1).view(60, 3, 1, 1).expand(-1, -1, 8, 8) * 0.4
    colours = InputKind.named("images").perturbed(images, True).mean((2, 3)).argmax(1)
    assert (colours == torch.arange(60) % 3).float().mean() > 0.9


def test_features_are_shaken_in_their_own_units():
    torch.manual_seed(0)
    inputs = torch.randn(4000, 64) * torch.tensor([1000.0, 0, *[1] * 62])
    assert (InputKind.named("features").perturbed(inputs, True) - inputs).std(0)[
        :3
    ].tolist() == pytest.approx([500, 0, 0.5], 0.05)


def test_a_text_loses_whole_words():
    torch.manual_seed(0)
    text = InputKind.named("text")
    words = text.shown(text.perturbed(text.stored(["süß " * 300]), True)[0]).split()
    assert set(words) == {"süß"}
    assert 180 < len(words) < 240


def test_a_mixture_blends_inputs_and_targets_alike():
    mixed = Mixture(torch.tensor([1, 0]), 0.25)
    assert mixed(torch.tensor([[4.0, 0], [0, 8]])).tolist() == [[3, 2], [1, 6]]
    assert all(0 <= Mixture.drawn(torch.zeros(2), 1).share <= 0.5 for _ in range(20))
    with pytest.raises(UsageError, match="one-hot"):
        mixed(torch.tensor([0, 1]))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_sample_s_own_parameter_descends_once_for_each_of_its_steps(precision):
    def after(self, batch):
        self.context.log("value", self.table(batch.ids).mean())

    result = run_with(
        lambda self, batch: self.table(batch.ids).square().sum() / 2, after, precision=precision
    )
    assert [line["value"] for line in result.metrics] == close([0.75, 0.75**2])


def test_an_average_moves_that_share_of_the_way():
    context = job_for(data=blobs(), utilizer="ce", backbone="mlp").context
    average, network = context.new_network(), context.new_network()
    expected = 0.75 * average.head.weight + 0.25 * network.head.weight
    average.follow(network, 0.25)
    assert torch.allclose(average.head.weight, expected)
    assert network(torch.zeros(2, 8)).features.shape == (2, network.width)


def test_a_logged_number_is_the_epoch_s_mean_and_is_kept_with_the_result():
    result = run_with(lambda self, batch: self.context.log("progress", batch.progress))
    assert [line["progress"] for line in result.metrics] == [0.25, 0.75]
    assert result.record["logged"] == {"progress": 0.75}


@pytest.mark.parametrize(
    ("name", "value", "words"), [("loss", 1, "itself"), ("mine", torch.ones(2), "one number")]
)
def test_what_cannot_be_logged(name, value, words):
    with pytest.raises(UsageError, match=words):
        run_with(lambda self, batch: self.context.log(name, value))
