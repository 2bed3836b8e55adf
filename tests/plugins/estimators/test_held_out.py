"""`crossfit`, and the estimators that fit a T(x) against its p."""

import functools

import attrs
import pytest
import torch

import nlcore
from nl_plugins.estimators.crossfit import variation_pays, with_dirichlet_prior
from nl_plugins.estimators.meidtm import Meidtm
from nl_plugins.estimators.ptd import likeliest_parts
from nl_plugins.held_out import likeliest_matrix, negative_log_likelihood, own_rows_only, sharpened
from nlcore import Output, Transition
from support import P0, T0, batch_of, blobs, close, job_for

PER_SAMPLE = ["crossfit", "meidtm", "kmeidtm", "bltm", "ptd"]


@attrs.define
class TwoHalves(nlcore.NoiseModel):
    """Half of each class sends 5% of its labels one way, and half 40% another. One T errs by 0.4 at best."""

    def corrupt(self, data):
        def rows_of_t(rows, classes):
            far, one_hot = data.train.read(rows).flatten(1)[:, -1] > 0, torch.eye(3)
            rate = torch.where(far, 0.4, 0.05).unsqueeze(1)
            return (1 - rate) * one_hot[classes] + rate * one_hot[(classes + 1 + far) % 3]

        return nlcore.Noise.drawn(rows_of_t, data.train.labels)


@functools.cache
def error_on_halves(estimator, **options):
    clean = torch.arange(3000) % 3
    inputs = 5 * torch.eye(8)[clean] + torch.randn(3000, 8, generator=torch.Generator().manual_seed(0))
    return nlcore.run(
        data=nlcore.Data(nlcore.Samples(inputs, clean), "abc"),
        noise=TwoHalves(),
        estimator=estimator,
        utilizer="rent",
        epochs=12,
        batch_size=128,
        lr=0.02,
        set={"mlp.width": 32, **{f"{estimator}.{name}": value for name, value in options.items()}},
    ).transition_error


def labelled_by(matrix, each=1000):
    """Sure p, and labels in exactly the shares of the rows."""
    labels = torch.arange(2).repeat(2).repeat_interleave((each * matrix).round().long().flatten())
    return torch.eye(2).repeat_interleave(each, 0), labels


def test_the_likelihood_reads_the_label_s_column():
    losses = negative_log_likelihood(T0.expand(2, 2, 2), P0.expand(2, 2), torch.tensor([0, 1]))
    assert losses == close([0.3930, 1.1239])


def test_the_likeliest_t_under_a_sure_p_is_the_count():
    assert likeliest_matrix(*labelled_by(T0)) == close(T0, 1e-3)


def test_the_doubt_in_p_is_not_counted_as_noise():
    p = torch.tensor([[0.9, 0.1], [0.1, 0.9]])
    _, labels = labelled_by(p @ T0)
    assert likeliest_matrix(p.repeat_interleave(1000, 0), labels) == close(T0, 5e-3)


def test_an_absent_class_keeps_its_label():
    assert likeliest_matrix(torch.eye(2)[[0] * 9], torch.tensor([0] * 9))[1] == close([0.1 / 1.2, 1.1 / 1.2])


def test_only_the_class_that_p_is_sure_of_keeps_its_row():
    p = torch.tensor([[1, 0], [0.5, 0.5], [0.3, 0.7]])
    expected = [[[0.8, 0.2], [0, 1]], [[1, 0], [0, 1]], [[1, 0], [0.15, 0.85]]]
    assert own_rows_only(T0.expand(3, 2, 2), p) == close(expected)


def test_p_is_sharpened_only_where_the_classes_are_apart():
    torch.manual_seed(0)
    signs, noise = torch.tensor([-1.0, 1]).repeat(2000), torch.randn(4000)
    apart, overlapping = (
        torch.stack([odds, torch.zeros(4000)], 1)
        for odds in (1.5 * signs + 0.2 * noise, 2 * signs + 2 * noise)
    )
    assert sharpened(apart).amax(1).mean() > 0.95
    assert sharpened(overlapping) == close(overlapping.softmax(1), 0.03)


def test_only_variation_that_the_labels_follow_pays():
    other = torch.tensor([[0.5, 0.5], [0.05, 0.95]])
    p, labels = map(torch.cat, zip(labelled_by(T0), labelled_by(other), strict=True))
    q = torch.cat([T0, other]).repeat_interleave(1000, 0)
    assert variation_pays(q, p, labels)
    assert not variation_pays(q.roll(2000, 0), p, labels)
    assert not variation_pays(p @ T0, p, labels)


def test_parts_are_recovered_from_the_labels():
    other = torch.tensor([[0.6, 0.4], [0.1, 0.9]])
    p, labels = map(torch.cat, zip(labelled_by(T0), labelled_by(other), strict=True))
    weights = torch.eye(2).repeat_interleave(2000, 0)
    assert likeliest_parts(weights, p, labels) == close(torch.stack([T0, other]), 1e-3)


def test_the_manifold_term_is_a_mean_over_the_links():
    matrices = Transition(torch.stack([torch.eye(2), T0]))
    meidtm = Meidtm(fit_to="live", neighbours=1)
    assert meidtm.regulariser(batch_of(0, 0), Output(None, torch.eye(2)), matrices) == close(0.3 * 0.26)


@pytest.mark.parametrize(
    ("estimator", "limit"), list(zip(PER_SAMPLE, [0.15, 0.28, 0.28, 0.28, 0.33], strict=True))
)
def test_a_planted_t_of_x_is_found(estimator, limit):
    assert error_on_halves(estimator) < limit


@pytest.mark.parametrize(
    ("estimator", "off"),
    [("crossfit", {"varies": "never"}), ("ptd", {"parts": 1}), ("meidtm", {"fit_to": "live"})],
    ids=str,
)
def test_it_is_not_found_without_the_method_s_own_part(estimator, off):
    assert error_on_halves(estimator, **off) > 0.35


@pytest.mark.parametrize("estimator", ["meidtm", "kmeidtm"])
def test_the_manifold_term_changes_the_estimate(estimator):
    assert abs(error_on_halves(estimator) - error_on_halves(estimator, manifold_weight=0)) > 1e-4
    assert abs(error_on_halves(estimator) - error_on_halves(estimator, manifold_weight=10)) > 0.02


def fitted(**arguments):
    job = job_for(estimator="crossfit", **arguments)
    estimator = job.learners[0].estimator
    torch.manual_seed(0)
    estimator.after_warm_up()
    return estimator


@pytest.mark.parametrize("classes", [2, 5, 40])
def test_crossfit_falls_back_on_one_t(classes):
    estimator = fitted(data=blobs(4000, classes, 40, distance=6), noise="pairflip:0.3")
    planted = 0.7 * torch.eye(classes) + 0.3 * torch.eye(classes).roll(1, 1)
    assert not estimator.per_sample
    assert (estimator.matrix - planted).abs().sum(1).mean() < 0.12


def test_crossfit_does_not_take_overlap_for_noise():
    estimator = fitted(data=blobs(3000, 3, distance=1.5))
    assert not estimator.per_sample
    assert estimator.matrix.diagonal().min() > 0.92


def test_crossfit_can_be_made_to_vary_unless_the_data_is_too_small():
    assert fitted(data=blobs(), set={"crossfit.varies": "always"}).per_sample
    with pytest.raises(nlcore.UsageError, match="20 samples for each"):
        fitted(data=blobs(20), set={"crossfit.varies": "always"})


def test_on_images_t_reads_the_network_as_the_warm_up_left_it():
    images = torch.randint(
        256, (60, 12, 12, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )
    data = nlcore.Data(nlcore.Samples(images, torch.arange(60) % 2), "ab")
    estimator = fitted(data=data, backbone="mlp", set={"crossfit.varies": "always", "mlp.width": 8})
    network = estimator.learner.network
    torch.nn.init.normal_(estimator.head.second)
    before = estimator.transition(*next(estimator.context.outputs(network))).matrix
    estimator.context.reset(network)
    assert estimator.warm_up()
    assert estimator.transition(*next(estimator.context.outputs(network))).matrix.equal(before)


@pytest.mark.parametrize("estimator", PER_SAMPLE)
@pytest.mark.parametrize("backbone", ["mlp", "linear"])
def test_twenty_samples_and_an_absent_class(estimator, backbone):
    data = nlcore.Data(blobs(20).train, "abcd")
    result = nlcore.run(data=data, estimator=estimator, utilizer="rent", backbone=backbone, epochs=2)
    assert result.transition.sum(1) == close(torch.ones(4))


def test_mistakes_that_differ_by_chance_are_evened_and_real_differences_stay():
    counts = torch.tensor([[14.0, 4, 2], [3, 14, 3], [2, 2, 16]])
    even = [[0.7, 0.15, 0.15], [0.15, 0.7, 0.15], [0.1, 0.1, 0.8]]
    assert with_dirichlet_prior(counts / 20, torch.full((3,), 20.0)) == close(even, 1e-3)
    assert with_dirichlet_prior(counts / 20, torch.full((3,), 20_000.0)) == close(counts / 20, 1e-3)
    flips = 0.7 * torch.eye(3) + 0.3 * torch.eye(3).roll(1, 1)
    assert with_dirichlet_prior(flips, torch.full((3,), 20.0)) == close(flips, 1e-3)
