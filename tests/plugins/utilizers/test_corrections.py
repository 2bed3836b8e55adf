"""The utilizers that read T, against values derived by hand."""

from types import SimpleNamespace

import attrs
import pytest
import torch
from torch.nn.functional import cross_entropy

import nlcore
from nl_plugins.formulas import dirichlet
from nl_plugins.utilizers.backward import Backward
from nl_plugins.utilizers.ce import CrossEntropy
from nl_plugins.utilizers.dws import Dws
from nl_plugins.utilizers.forward import Forward
from nl_plugins.utilizers.rent import Rent, resample
from nl_plugins.utilizers.reweight import Reweight, log_importance
from nl_plugins.utilizers.rw_eps import RwEps
from nl_plugins.utilizers.snl import Snl
from nlcore import Estimator, Output, Transition, UsageError, WarmUp
from support import P0, T0, batch_of, blobs, close, job_for, logits_of

IDENTITY = torch.eye(2)
SINGULAR = torch.full((2, 2), 0.5)
MU = torch.tensor([13 / 22, 9 / 22])


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["constant", "per-sample"])
def t0(request):
    """T0 for a batch of the given size."""
    return lambda size: Transition(T0 if request.param == "constant" else T0.expand(size, 2, 2))


def loss_at_p0(utilizer, labels, transition):
    return utilizer.loss(logits_of(*[P0] * len(labels)), batch_of(*labels), transition).item()


def drawn_weights(utilizer, transition):
    """The weight that one call gives each of (P0, y = 0) and (P0, y = 1), read from the gradient."""
    logits = logits_of(P0, P0)
    utilizer.loss(logits, batch_of(0, 1), transition).backward()
    return logits.grad[:, 0] / torch.tensor([-0.25, 0.75])


@pytest.mark.parametrize(
    ("utilizer", "expected"),
    [
        (CrossEntropy(), (0.2877, 1.3863)),
        (Forward(), (0.3930, 1.1239)),
        (Backward(floor=1e-12), (-0.1518, 2.0455)),
        (Reweight(), (0.3196, 1.0664)),
        (RwEps(sigma=0), (0.3196, 1.0664)),
    ],
    ids=["ce", "forward", "backward", "reweight", "rw-eps"],
)
def test_each_label_and_the_batch_mean(utilizer, expected, t0):
    assert [loss_at_p0(utilizer, [label], t0(1)) for label in (0, 1)] == close(expected)
    assert loss_at_p0(utilizer, [0, 1], t0(2)) == close(sum(expected) / 2)


@pytest.mark.parametrize(
    ("utilizer", "at_t0"), [(Forward(), 1.1239), (Backward(), 2.0455), (Reweight(), 1.0664)], ids=repr
)
def test_each_sample_has_its_own_matrix(utilizer, at_t0):
    matrices = Transition(torch.stack([IDENTITY, T0]))
    assert loss_at_p0(utilizer, [0, 1], matrices) == close((0.2877 + at_t0) / 2)


@pytest.mark.parametrize("utilizer", [Forward(), Backward(floor=1e-12), Reweight()], ids=repr)
@pytest.mark.parametrize("classes", [2, 7, 100])
def test_without_noise_it_is_cross_entropy(utilizer, classes):
    logits, labels = 2 * torch.randn(9, classes), torch.randint(classes, (9,))
    loss = utilizer.loss(logits, batch_of(*labels), Transition(torch.eye(classes)))
    assert loss.item() == close(cross_entropy(logits, labels))


def test_backward_is_unbiased_on_the_fixture(t0):
    labels = [0] * 8 + [1] * 2
    assert loss_at_p0(Backward(), labels, t0(10)) == close(0.2877)


@pytest.mark.parametrize("floor", [1e-12, 1e-5, 0.01])
@pytest.mark.parametrize("classes", [2, 3, 8])
def test_backward_is_unbiased_for_any_t_and_floor(floor, classes):
    matrix = (torch.randn(classes, classes) + 4 * torch.eye(classes)).softmax(1)
    logits = 3 * torch.randn(1, classes)
    noisy = [Backward(floor=floor).loss(logits, batch_of(y), Transition(matrix)) for y in range(classes)]
    assert (matrix @ torch.stack(noisy)).numpy() == close(-(logits.softmax(1)[0] + floor).log())


def test_backward_is_bounded_below():
    loss = Backward().loss(torch.tensor([[1e4, -1e4]]), batch_of(0), Transition(T0))
    assert loss.item() == close(-0.4 * 11.5129)


def test_backward_shrinks_t_towards_the_identity():
    # The inverse of [[0.9, 0.1], [0.15, 0.85]] has the first row (17 / 15, -2 / 15).
    assert loss_at_p0(Backward(shrinkage=0.5), [0], Transition(T0)) == close(0.1412)


@pytest.mark.parametrize("unfit", [SINGULAR, SINGULAR.lerp(IDENTITY, 0.01)], ids=["singular", "nearly"])
def test_backward_gives_cross_entropy_to_a_sample_that_it_cannot_correct(unfit):
    matrices = Transition(torch.stack([unfit, T0]))
    assert loss_at_p0(Backward(), [0, 1], matrices) == close((0.2877 + 2.0455) / 2)


def test_backward_refuses_a_known_singular_t_and_its_remedy_works():
    job = {"data": blobs(40, 2), "noise": "symmetric:0.5", "estimator": "true", "utilizer": "backward"}
    with pytest.raises(UsageError, match=r"singular.*backward\.shrinkage=0\.2"):
        nlcore.plan(**job)
    warnings = nlcore.run(**job, epochs=1, set={"backward.shrinkage": 0.2}).record["warnings"]
    assert all("near chance" in warning for warning in warnings)  # as half of two classes' labels are


def test_backward_warns_of_an_estimated_singular_t():
    @attrs.define
    class Clueless(Estimator):
        frozen = True

        def warm_up(self):
            return WarmUp()

        def transition(self, batch, output):
            return Transition(SINGULAR.to(batch.ids.device))

    result = nlcore.run(data=blobs(40, 2), estimator=Clueless(), utilizer="backward", epochs=1)
    warning, collapse = result.record["warnings"]
    assert "collapsed to equal rows" in collapse
    assert "plain cross-entropy" in warning


def test_importance_weights(t0):
    log_weights = log_importance(logits_of(P0, P0).detach(), batch_of(0, 1), t0(2))
    assert log_weights.exp().numpy() == close([1.1111, 0.7692])
    assert log_weights.softmax(0).numpy() == close(MU)


def test_reweight_holds_its_weights_constant(t0):
    logits = logits_of(P0, P0)
    Reweight().loss(logits, batch_of(0, 1), t0(2)).backward()
    assert (2 * logits.grad).numpy() == close(torch.tensor([[1.1111], [0.7692]]) * (P0 - IDENTITY))


@pytest.mark.parametrize("utilizer", [Reweight(), RwEps()], ids=repr)
def test_the_weight_sends_t_a_gradient_only_when_t_is_revised(utilizer):
    matrix = T0.clone().requires_grad_()
    utilizer.loss(logits_of(P0), batch_of(0), Transition(matrix)).backward()
    assert matrix.grad is None
    utilizer.live_loss(logits_of(P0), batch_of(0), Transition(matrix)).backward()
    assert matrix.grad.numpy() == close([[-0.3552, 0], [-0.1184, 0]])  # -l_0 p_0 p_k / q_0^2


@pytest.mark.parametrize("utilizer", [Rent(budget=100), Dws(alpha=1, budget=100)], ids=repr)
def test_the_expected_loss_of_a_draw(utilizer, t0):
    assert loss_at_p0(utilizer, [0, 1] * 5, t0(10)) == close(0.7371, 0.06)
    losses = torch.tensor([loss_at_p0(utilizer, [0, 1] * 5, t0(10)) for _ in range(40)])
    assert losses.mean().item() == close(0.7371, 0.01)


def test_resample_follows_the_weights_and_never_draws_a_zero():
    shares = resample(torch.tensor([0, 13, 0, 9, 0]).log(), 100_000).bincount(minlength=5) / 100_000
    assert shares[1::2].numpy() == close(MU, 0.005)
    assert not shares[::2].any()


def test_rent_without_noise_is_cross_entropy_only_on_average():
    weights = torch.stack([drawn_weights(Rent(), Transition(IDENTITY)) for _ in range(400)])
    assert set(weights[:, 0].round(decimals=4).tolist()) == {0, 0.5, 1}
    assert weights.mean(0).numpy() == close([0.5, 0.5], 0.06)


@pytest.mark.parametrize(("budget", "draws"), [(0.01, 1), (1, 2), (1.5, 3)])
def test_rent_makes_as_many_draws_as_its_budget(budget, draws):
    shares = {round(drawn_weights(Rent(budget=budget), Transition(T0))[0].item(), 3) for _ in range(100)}
    assert shares == {round(count / draws, 3) for count in range(draws + 1)}


def test_rent_draws_an_epoch_from_the_dataset_and_then_takes_plain_cross_entropy(t0):
    ids = torch.arange(1000, 2000)
    batch, output = batch_of(*[0, 1] * 500), Output(P0.log().expand(1000, 2), torch.zeros(1000, 1))
    rent = Rent(pool="dataset", budget=50)
    rent.learner = SimpleNamespace(network=None, transition=lambda batch, output: t0(len(batch)))
    parts = [(batch[rows], output[rows]) for rows in (slice(301), slice(301, None))]
    rent.context = SimpleNamespace(outputs=lambda network, ids: parts)
    chosen = rent.choose_samples(ids)
    assert len(chosen) == 50_000
    assert torch.isin(chosen, ids).all()
    assert ((chosen % 2).bincount() / len(chosen)).numpy() == close(MU, 0.01)
    assert drawn_weights(rent, t0(2)).numpy() == close([0.5, 0.5])


def test_rent_sizes_an_epoch_by_its_budget():
    options = {"rent.pool": "dataset", "rent.budget": 0.5}
    result = nlcore.run(
        data=blobs(40), noise="pairflip:0.2", estimator="true", utilizer="rent", epochs=2, set=options
    )
    assert [line["samples"] for line in result.metrics] == [20, 20]


def test_rent_refuses_the_dataset_pool_while_t_is_learned():
    with pytest.raises(UsageError, match=r"rent\.pool=batch"):
        nlcore.plan(data=blobs(40), estimator="volminnet", utilizer="rent", set={"rent.pool": "dataset"})


def test_dirichlet_moments():
    draws = dirichlet(MU, 100_000)
    assert draws.mean(0).numpy() == close(MU, 0.005)
    assert draws.T.cov().numpy() == close([[0.1209, -0.1209], [-0.1209, 0.1209]], 0.002)


def test_dirichlet_with_tiny_concentrations_is_a_categorical_draw():
    draws = dirichlet(1e-20 * torch.tensor([13.0, 9, 0]), 20_000)
    assert draws.amax(1).min() == 1
    assert draws.mean(0).numpy() == close([*MU, 0], 0.015)


@pytest.mark.parametrize(("alpha", "budget"), [(1, 1), (0.01, 1), (4, 3)])
def test_the_variance_of_the_dws_loss(alpha, budget):
    dws = Dws(alpha=alpha, budget=budget)
    logits, batch = P0.log().expand(2, 2), batch_of(0, 1)
    losses = torch.stack([dws.loss(logits, batch, Transition(T0)) for _ in range(800)])
    spread = 0.2918  # sum mu l^2 - (sum mu l)^2
    assert losses.var().item() == pytest.approx(spread / (2 * budget * (alpha + 1)), rel=0.15)


def test_dws_lies_between_rent_and_self_normalised_reweight(t0):
    assert loss_at_p0(Dws(alpha=1e10), [0, 1], t0(2)) == close(0.7371)
    shares = {round(drawn_weights(Dws(alpha=1e-8), t0(2))[0].item(), 4) for _ in range(50)}
    assert shares == {0, 0.5, 1}


def test_rw_eps_without_noise_is_snl_for_the_same_draws():
    losses = []
    for utilizer in (RwEps(), Snl(), Reweight()):
        torch.manual_seed(1)
        losses.append(loss_at_p0(utilizer, [0, 1, 1], Transition(IDENTITY)))
    assert losses[0] == close(losses[1])
    assert losses[0] != close(losses[2])


@pytest.mark.parametrize(("held_out", "draws"), [(0.71, 64), (0.69, 4)])
def test_rent_draws_once_a_sample_from_when_the_network_memorises(held_out, draws):
    rent, scores = Rent(), iter([held_out, 1.0])
    rent.context = SimpleNamespace(has_validation=True, validation_accuracy=lambda networks: next(scores))
    rent.learner = SimpleNamespace(estimator=None, network=None)
    rent.setup()
    for index in range(3):  # three of the four labels agree with the predictions
        rent.before_epoch(nlcore.Epoch(index, 3))
        assert rent._draws(4) == (draws if index else 64)
        rent.loss(logits_of(P0, P0, P0, P0), batch_of(0, 0, 0, 1), Transition(T0))


def test_rent_keeps_the_paper_s_budget_where_it_is_told_to_or_cannot_watch():
    for settings in ({"rent.budget": 1}, {"validation.fraction": 0}):
        assert job_for(data=blobs(), utilizer="rent", set=settings).learners[0].utilizer._draws(4) == 4
