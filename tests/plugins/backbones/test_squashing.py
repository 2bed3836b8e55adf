import math

import attrs
import pytest
import torch

import nlcore
from nl_plugins.backbones.squashing import Squash
from support import blobs, close


def test_only_values_beyond_the_knee_change():
    far = 4 + math.exp(math.e - 1) - 1
    assert Squash()(torch.tensor([[-far, -4, 0.5, far]])).numpy() == close([[-5, -4, 0.5, 5]])


@pytest.mark.parametrize("backbone", ["mlp", "linear"])
def test_a_code_for_missing_does_not_swamp_its_column(backbone):
    data = blobs(600, distance=6)
    coded = torch.rand(data.train.inputs.shape, generator=torch.Generator().manual_seed(0)) < 0.05
    data = attrs.evolve(
        data, train=nlcore.Samples(data.train.inputs.masked_fill(coded, -9999), data.train.labels)
    )
    flags = {"data": data, "utilizer": "ce", "backbone": backbone, "epochs": 10, "lr": 0.02}
    assert nlcore.run(**flags).test_accuracy > 0.95
    assert nlcore.run(**flags, set={f"{backbone}.robust": False}).test_accuracy < 0.8
