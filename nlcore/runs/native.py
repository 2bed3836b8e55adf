"""A run's model in its backbone's own form, for code that does without nl."""

import copy

import torch
from torch import nn

from nlcore.api import Backbone, FittedNetwork, Model, Network, UsageError


def plain_network(model: Model) -> Network:
    """A copy of its one network, with the temperature and the class weights folded into the head."""
    network = model.networks[0]
    assert isinstance(network, Network)
    if model.frozen or any(isinstance(each, FittedNetwork) for each in model.networks):
        raise UsageError(
            "This run's model is an ensemble or a head on frozen features, which only nl and ONNX can hold. For a "
            "trained network, leave out --freeze, and for a pretrained one add --set fine-tune.may_stay_frozen=false."
        )
    if len(model.networks) > 1:
        raise UsageError("This run's model is the mean of several networks, which only nl and ONNX can hold.")
    network, calibration = copy.deepcopy(network), model.calibration
    head: nn.Linear = network.head
    with torch.no_grad():
        head.weight.div_(calibration.temperature)
        head.bias.div_(calibration.temperature).add_(torch.tensor(calibration.log_weights or 0.0))
    return network


def native_model(model: Model, backbone: Backbone | None) -> nn.Module:
    assert backbone
    return backbone.classifier(plain_network(model)).eval()
