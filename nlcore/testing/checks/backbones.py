"""What a backbone promises."""

from pathlib import Path

import torch
from torch import Tensor, nn

from nlcore.api import Data, UsageError, discover, evaluating
from nlcore.runs import load
from nlcore.testing import planted
from nlcore.testing.checks.plugins import can_be_built
from nlcore.testing.promises import Violation, promise, require
from nlcore.testing.runs import Run, is_refusal, unchecked, watch
from nlcore.testing.trial import Trial

_SAMPLES = 9


def _module(trial: Trial, data: Data) -> tuple[nn.Module, Tensor]:
    """A backbone for this data, and three inputs for it."""
    backbone = trial.declared()
    shape = backbone.input_spec(data.train.shape).shape
    torch.default_generator.manual_seed(0)
    inputs = torch.randn(3, *shape)
    return backbone.build(shape).eval(), inputs


def _require_features(trial: Trial, data: Data) -> None:
    try:
        module, inputs = _module(trial, data)
        with evaluating(module):
            features = module(inputs)
    except UsageError:
        raise
    except Exception as error:
        raise Violation(
            f"It fails on inputs of shape {data.train.shape} ({type(error).__name__}: {error}). "
            "Take them, or raise UsageError in input_spec."
        ) from None
    require(
        isinstance(features, Tensor) and features.ndim == 2 and len(features) == len(inputs),
        f"For inputs of shape {tuple(inputs.shape)}, it gives no (B, D) tensor. Pool or flatten the features.",
    )


def _accepted_data(trial: Trial) -> Data:
    """Images if it takes them, and else features."""
    features, accepted, refusals = planted.blobs(_SAMPLES), [], []
    for data in (planted.as_images(features, 32), features):
        try:
            try:
                _require_features(trial, data)
            except (Violation, UsageError):
                if data is features:
                    raise
                data = planted.as_images(features, 224)  # some networks shrink a small image to nothing
                _require_features(trial, data)
            accepted.append(data)
        except UsageError as error:
            if not is_refusal(error):
                raise
            refusals.append(error)
    if not accepted:
        raise unchecked(refusals[0])
    return accepted[0]


def _run(trial: Trial, out: Path | None = None) -> Run:
    data, utilizer = trial.shared(_accepted_data), discover().default("plain utilizer")
    parts = {"data": data, "backbone": trial.plugin(), "utilizer": utilizer}
    return watch({**parts, "epochs": 1, "precision": "fp32", "out": out})


def _saved_run(trial: Trial) -> Run:
    return _run(trial, trial.folder / "run")


@promise(after=can_be_built)
def gives_features_or_refuses(trial: Trial) -> None:
    trial.shared(_accepted_data)


@promise(after=gives_features_or_refuses)
def samples_do_not_mix(trial: Trial) -> None:
    module, inputs = _module(trial, trial.shared(_accepted_data))
    with evaluating(module):
        together, apart = module(inputs.clone()), torch.cat([module(one) for one in inputs.split(1)])
    require(
        (together - apart).abs().max() <= 1e-3 * together.abs().max(),
        "In eval mode a sample's features depend on the rest of its batch, or on chance, so predictions would "
        "change with the batch size and the processes. Use batch statistics and dropout only if self.training.",
    )


@promise(after=gives_features_or_refuses)
def trains(trial: Trial) -> None:
    trial.shared(_saved_run)


@promise(after=trains)
def seed_repeats(trial: Trial) -> None:
    difference = trial.shared(_saved_run).difference(_run(trial))
    require(
        difference is None,
        f"The same seed gives {difference}. Draw only from torch's global generator, and have build make a "
        "new module each time.",
    )


@promise(after=trains)
def state_survives_a_save(trial: Trial) -> None:
    run = trial.shared(_saved_run)
    assert run.result.out
    torch.default_generator.manual_seed(1)
    loaded = load(run.result.out, backbone=trial.plugin()).model
    inputs = run.probe()[0].inputs.cpu()
    with torch.no_grad():
        require(
            torch.allclose(loaded(inputs), run.result.model(inputs), atol=1e-5),
            "The saved model answers differently once it is opened. Keep each tensor that it needs as a "
            "parameter, or with register_buffer.",
        )


CHECKS = (gives_features_or_refuses, samples_do_not_mix, trains, seed_repeats, state_survives_a_save)
