"""From the arguments of `nlcore.loss` to an estimator and a utilizer."""

from collections.abc import Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from nlcore.api import Batch, Estimator, Output, Transition, UsageError, Utilizer, discover, fault_of, state
from nlcore.apps.own_loop.context import needs_engine
from nlcore.config import Chosen, Request, choose_plugin, options_of, refuse_unknown


@attrs.define
class GivenT(Estimator):
    frozen = True

    matrix: Tensor = state()

    def transition(self, batch: Batch, output: Output) -> Transition:
        return Transition(self.matrix)


def as_matrix(transition: Any) -> Tensor:
    values = transition.matrix if isinstance(transition, Transition) else transition
    matrix = torch.as_tensor(values).detach().to("cpu", torch.float32, copy=True)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise UsageError(f"transition must be (classes, classes), not {tuple(matrix.shape)}.")
    if fault := fault_of(matrix):
        raise UsageError(fault)
    return matrix


def methods_of(
    method: object, estimator: object, matrix: Tensor | None, options: Mapping[str, object]
) -> tuple[Estimator | None, Utilizer]:
    """`method` is a utilizer, or an estimator that learns T under the usual one."""
    if _kind_of(method) == "estimator" and estimator is None:
        method, estimator = discover().default("utilizer for an estimator"), method
    request = Request.of({"utilizer": method, "estimator": estimator})
    chosen = [choose_plugin(request, Utilizer), *([choose_plugin(request, Estimator)] if estimator else [])]
    utilizer, *learned = (each.plugin for each in _with_options(chosen, options))
    name = chosen[0].name
    if utilizer.reads == "nothing":
        if learned or matrix is not None:
            raise UsageError(
                f"{name} does not read T, so it would be ignored. Leave out transition= and estimator=."
            )
        return None, utilizer
    if learned and learned[0].frozen:
        raise UsageError(
            f"{chosen[1].name} finds T before the training. Call nlcore.estimate_transition(inputs, labels, "
            f"estimator='{chosen[1].label}'), and give its answer as transition=."
        )
    if learned:
        return learned[0], utilizer
    if matrix is None:
        raise UsageError(
            f"{name} needs T. Give transition=nlcore.estimate_transition(features, labels), or an estimator= that "
            "learns it."
        )
    given = GivenT()
    given.matrix = matrix
    return given, utilizer


def _kind_of(method: object) -> str:
    if not isinstance(method, str):
        kinds = {getattr(method, "kind", "utilizer")}
    else:
        kinds = {entry.kind for entry in discover().named(method.partition(":")[0])}
    if kinds == {"strategy"}:
        name = method if isinstance(method, str) else type(method).__name__
        raise needs_engine(f"{name} is a strategy, which decides what networks train on which samples")
    return "estimator" if "estimator" in kinds and "utilizer" not in kinds else "utilizer"


def _with_options(chosen: list[Chosen], options: Mapping[str, object]) -> list[Chosen]:
    known = [options_of(type(each.plugin)) for each in chosen]
    refuse_unknown(
        " with ".join(each.name for each in chosen), options, [name for own in known for name in own]
    )
    if len(known) > 1 and (shared := options.keys() & known[0].keys() & known[1].keys()):
        raise UsageError(
            f"Both methods have the option '{min(shared)}'. Give them as instances, each with its own."
        )
    return [
        each.with_options({name: value for name, value in options.items() if name in own})
        for each, own in zip(chosen, known, strict=True)
    ]
