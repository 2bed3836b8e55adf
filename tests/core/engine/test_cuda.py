"""The CUDA path. `tests/benchmarks/gpu.sh` runs these with the GPU benchmarks."""

import pytest
import torch

import nlcore
from nlcore.api.registry import discover
from nlcore.engine.optimisers import Optimisers
from support import interrupted, job_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

METHODS = [
    (entry.kind, entry.name)
    for entry in discover().entries
    if entry.kind in ("estimator", "utilizer", "strategy") and entry.name != "fixed"
]


def test_every_method_trains_on_the_gpu():
    for kind, name in METHODS:
        result = nlcore.run(**{kind: name}, epochs=4, set={"data.shift": 1, "data.flip": True})
        assert result.record["hardware"]["device"] == torch.cuda.get_device_name()
        assert result.test_accuracy > 0.2, name


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_run_resumes_on_the_gpu(precision, tmp_path):
    arguments = {"estimator": "meidtm", "backbone": "mlp", "epochs": 6, "precision": precision}
    resumed = nlcore.resume(interrupted(4, **arguments, out=tmp_path))
    torch.testing.assert_close(resumed.model.state_dict(), nlcore.run(**arguments).model.state_dict())


@pytest.mark.parametrize(
    "method", [{"utilizer": "ce"}, {"utilizer": "rent"}, {"estimator": "kmeidtm"}], ids=str
)
def test_a_step_never_waits_for_the_gpu(method):
    job = job_for(**method, precision="fp32")
    stage = job.stages[-1]
    job.call(stage.start)
    optimisers = Optimisers(stage.trains, job.context.optimiser, job.hardware)
    batch = next(job.train.in_order(64))
    optimisers.step(stage.loss(batch), 0.5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        optimisers.step(stage.loss(batch), 0.5)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert optimisers.finite()
