import pytest
import torch

from nlcore import Optimiser, Trainable, UsageError
from nlcore.engine.hardware import Hardware
from nlcore.engine.optimisers import Optimisers
from support import blobs, job_for


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("options", "moved"),
    [({}, 1), ({"nesterov": True}, 1.5), ({"clip": 1.0}, 0.2), ({"clip": 9.0}, 1)],
    ids=str,
)
def test_the_first_step_along_a_gradient_of_length_five(options, moved, precision):
    layer, hardware = torch.nn.Linear(2, 1, bias=False), Hardware()
    hardware.use_precision(precision)
    torch.nn.init.zeros_(layer.weight)
    settings = Optimiser(algorithm="sgd", lr=1.0, momentum=0.5, schedule="constant", **options)
    Optimisers([Trainable(layer)], settings, hardware).step(layer(torch.tensor([3.0, 4.0])).sum(), 0.5)
    assert layer.weight[0].tolist() == pytest.approx([-3 * moved, -4 * moved], abs=1e-4)


def test_nesterov_s_momentum_is_refused_where_it_would_be_ignored():
    with pytest.raises(UsageError, match="nesterov needs the algorithm sgd"):
        job_for(data=blobs(30), set={"train.nesterov": True})
