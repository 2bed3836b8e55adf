"""What an audit does where the user says nothing."""

import math

from nlcore.api import FEATURES, Data, discover
from nlcore.config import Choices, Request, an_audit_freezes


def audit_defaults(choices: Choices, data: Data) -> dict[str, object]:
    count, classes = len(data.train), len(data.classes)
    features, freeze = data.train.kind.name == FEATURES, an_audit_freezes(choices, data.train.kind)
    settings: dict[str, object] = {"run.freeze": freeze, "validation.fraction": 0}
    if not (freeze or features) or any(map(choices.request.named, ("estimator", "utilizer", "strategy"))):
        return settings
    # Five folds must be quick, and a short run has no time to memorise wrong labels.
    batch_size = 256 if count >= 32_000 else 128 if count >= 8000 else 64 if count >= 2000 else 32
    width = data.train.shape[0] if features else 512  # a pretrained backbone's, roughly
    steps = min(300, 100 + 5 * classes) * min(4, max(1, 384 / width))
    return settings | {
        "train.batch_size": batch_size,
        "train.epochs": 2 * max(2, round(steps / math.ceil(0.8 * count / batch_size))),
        "train.lr": min(2e-2, max(1e-3, 3e-2 / math.sqrt(width))),
        discover().default("setting for a strategy's start"): 0.5,
        discover().default("setting for a head's width"): 128 if classes <= 32 else 256,
    }


def asks_for_networks(request: Request) -> bool:
    """Whether something was set that a predictor of features would ignore."""
    harmless = {
        "run",
        "data",
        "validation",
        *(each.name for each in discover().entries if each.kind in ("data", "predictor", "member")),
    }
    frozen = request.setting("run", "freeze") or request.named("backbone")
    sections = {
        name
        for name in request.sections.keys() - harmless
        if not (frozen and discover().named(name, "backbone"))
    }
    training = request.values("train").keys() - {"precision", "compile", "deterministic", "trackers"}
    return bool(
        training
        or sections - {"train"}
        or request.named("head")
        or request.named("utilizer")
        or request.named("estimator")
    )
