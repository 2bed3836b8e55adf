"""`estimate_transition`: T alone, without a folder."""

from typing import Any, Unpack

import torch
from torch import Tensor

from nlcore.api import MOST_CLASSES, UsageError
from nlcore.apps.audit.workflow import audit
from nlcore.config import Arguments
from nlcore.engine import apart_from_any_launcher
from nlcore.runs import joined, run


def estimate_transition(
    inputs: Any,
    labels: Any,
    /,
    *,
    probs: Any = None,
    groups: Any = None,
    num_classes: int | None = None,
    **flags: Unpack[Arguments],
) -> Tensor:
    """T as a (K, K) tensor, where T[i, j] is the chance that class i is labelled j. By default, an audit's.

    Integer labels from 0 index it themselves, and a class that no sample has keeps its label. Others are sorted.
    Under a launcher, each process computes it by itself.

    Args:
        inputs: Features, or anything else that `audit` takes beside labels. None if there are `probs`.
        labels: One for each input.
        probs: Out-of-fold probabilities of the labels, in place of the inputs.
        groups: A name or a number for each input. Inputs that share one stay in one fold.
        num_classes: If integer labels lack the last classes.
        flags: Those of `nl audit`. With `estimator`, those of `nl run`: a network then trains, and T is that run's.

    Example:
        T = nlcore.estimate_transition(features, labels)
    """
    with apart_from_any_launcher() as device:
        matrix, classes = _estimated(inputs, labels, probs, groups, {"device": device, **flags})
    if not all(type(name) is int and 0 <= name < MOST_CLASSES for name in classes):
        return matrix
    if (num_classes or max(classes) + 1) <= max(classes):
        raise UsageError(f"There is a label {max(classes)}, but num_classes is {num_classes}.")
    places = torch.tensor(classes)
    return torch.eye(num_classes or max(classes) + 1).index_put_((places.unsqueeze(1), places), matrix)


def _estimated(
    inputs: Any, labels: Any, probs: Any, groups: Any, flags: dict[str, Any]
) -> tuple[Tensor, list[Any]]:
    if flags.get("estimator") and probs is None:
        arguments, classes = joined(inputs, labels, flags.get("unlabelled"), groups)
        matrix = run(**flags | arguments).transition
        assert matrix is not None
        return matrix, classes
    flags["set"] = {"audit.skip": "all", **(flags.get("set") or {})}
    found = audit(inputs, labels, probs=probs, groups=groups, **flags)
    return torch.from_numpy(found.transition), [*found.classes]
