"""The one rule that joins an estimator and a utilizer."""

import attrs
import pytest
import torch

import nlcore
from nl_plugins.estimators.bltm import Bltm
from nl_plugins.utilizers.forward import Forward
from nlcore import Output, Transition
from support import T0, batch_of, blobs, job_for


@pytest.mark.parametrize("paper", [{"volminnet.sharpen": 1}, {"meidtm.fit_to": "live"}], ids=str)
def test_with_forward_the_split_loss_has_the_papers_joint_gradient(paper):
    job = job_for(data=blobs(), estimator=next(iter(paper)).partition(".")[0], set=paper)
    (learner,) = job.learners
    batch = next(job.train.in_order(32))
    parameters = [p for trainable in job.stages[-1].trains for p in trainable.module.parameters()]
    split = torch.autograd.grad(learner.loss(batch, learner.network(batch.inputs)), parameters)

    output = learner.network(batch.inputs)
    transition = learner.estimator.transition(batch, output)
    q = (output.logits.softmax(1).unsqueeze(1) @ transition.matrix).squeeze(1)
    joint = -q[torch.arange(32), batch.labels].log().mean()
    joint = joint + learner.estimator.regulariser(batch, output, transition)
    torch.testing.assert_close(split, torch.autograd.grad(joint, parameters))


def test_with_rent_t_learns_from_the_forward_loss_alone():
    gradients = []
    for utilizer in ("rent", "forward"):
        job = job_for(data=blobs(), estimator="volminnet", utilizer=utilizer)
        (learner,) = job.learners
        batch = next(job.train.in_order(32))
        learner.loss(batch, learner.network(batch.inputs)).backward()
        gradients.append(learner.estimator.matrix.weights.grad)
    assert gradients[0].abs().sum() > 0
    torch.testing.assert_close(*gradients)


def test_a_cached_t_trains_the_same_weights_and_spares_its_network():
    calls = []

    @attrs.define
    class Counted(Bltm):
        def transition(self, batch, output):
            calls.append(torch.is_grad_enabled())
            return super().transition(batch, output)

    @attrs.define
    class Uncached(Forward):
        reads = "matrix"

    shared = {"data": blobs(), "noise": "pairflip:0.3", "epochs": 3, "estimator": Counted()}
    cached = nlcore.run(**shared, utilizer="forward")
    assert not any(calls)
    live = nlcore.run(**shared, utilizer=Uncached())
    assert any(calls)
    torch.testing.assert_close(cached.model.state_dict(), live.model.state_dict())


def test_in_a_shared_epoch_a_network_trains_only_on_what_it_chose():
    @attrs.define
    class Choosy(nlcore.Utilizer):
        reads = "nothing"

        def choose_samples(self, ids):
            return torch.tensor([2, 0, 2])

        def loss(self, logits, batch, transition: Transition):
            return batch.ids

    learner = job_for(data=blobs(), utilizer=Choosy(), strategy="co-teaching").learners[0]
    learner.choose_samples(torch.arange(4), shared=True)
    assert learner.loss(batch_of(0, 0, 0, 0), Output(torch.zeros(4, 3), torch.zeros(4, 1))).tolist() == [
        0,
        2,
        2,
    ]


@pytest.mark.parametrize("cached", [False, True])
def test_a_run_warns_of_a_transposed_t(cached):
    @attrs.define
    class Transposed(nlcore.Estimator):
        per_sample = frozen = cached

        def transition(self, batch, output):
            return nlcore.Transition(T0.T.repeat(len(batch), 1, 1) if cached else T0.T)

    warning, *_ = nlcore.run(data=blobs(60, 2), estimator=Transposed(), epochs=1).record["warnings"]
    assert "Its columns do: transpose it" in warning


def test_a_bare_matrix_is_refused():
    @attrs.define
    class Bare(nlcore.Estimator):
        def transition(self, batch, output):
            return T0

    with pytest.raises(nlcore.UsageError, match=r"Bare\.transition must return"):
        nlcore.run(data=blobs(60, 2), estimator=Bare(), epochs=1)
