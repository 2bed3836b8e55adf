"""Accelerate's precision, and what the engine adds to it."""

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

import nlcore
from nlcore.engine.optimisers import Optimisers
from support import blobs, job_for, same_weights

ON_CPU = pytest.mark.skipif(torch.accelerator.is_available(), reason="it is about Accelerate on a CPU")


@pytest.fixture
def callers_state(monkeypatch):
    monkeypatch.setattr(AcceleratorState, "_shared_state", {})


def test_jobs_of_one_process_each_keep_their_precision_and_a_float32_loss():
    dtypes = {"bf16": torch.bfloat16, "fp32": torch.float32, "fp16": torch.float16}
    jobs = {name: job_for(data=blobs(), estimator="volminnet", precision=name) for name in dtypes}
    for name, job in jobs.items():
        seen = []
        job.learners[0].network.backbone.register_forward_hook(
            lambda _, __, out, seen=seen: seen.append(out.dtype)
        )
        loss = job.strategy.loss(next(job.train.in_order(8)))
        assert (seen, loss.dtype) == ([dtypes[name]], torch.float32)


@ON_CPU
def test_a_run_and_the_caller_s_accelerator_leave_each_other_alone(callers_state, monkeypatch):
    arguments = {"data": blobs(), "utilizer": "ce", "epochs": 1, "set": {"train.algorithm": "sgd"}}
    alone = nlcore.run(**arguments)
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    own = Accelerator(cpu=True, mixed_precision="bf16")
    assert same_weights(alone, nlcore.run(**arguments))
    assert (own.mixed_precision, own.gradient_accumulation_steps) == ("bf16", 4)


@ON_CPU
def test_the_scaler_counts_a_step_once_where_prepared_optimisers_would_each_count_it(callers_state):
    job = job_for(data=blobs(), estimator="volminnet", precision="fp16")
    stage, scaler = job.stages[-1], job.hardware.accelerator.scaler
    job.call(stage.start)
    loss = 1e-3 * stage.loss(next(job.train.in_order(8)))
    Optimisers(stage.trains, job.context.optimiser, job.hardware).step(loss, 0.5)
    assert (len(stage.trains), scaler.state_dict()["_growth_tracker"]) == (2, 1)

    plain, weights = Accelerator(cpu=True), [torch.ones(1, requires_grad=True) for _ in range(2)]
    plain.scaler = torch.GradScaler("cpu")
    prepared = [plain.prepare(torch.optim.SGD([weight])) for weight in weights]
    plain.backward(sum(weights).sum())
    for optimiser in prepared:
        optimiser.step()
    assert plain.scaler.state_dict()["_growth_tracker"] == 2
