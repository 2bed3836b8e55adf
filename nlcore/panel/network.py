"""A fitted panel as a classifier."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nlcore.api import Network, Output
from nlcore.panel.terms import TERMS, Term, in_parts

_CHUNK = 4096


class PanelNetwork(Network):
    """It has the terms of whichever state it loads, so that a model file opens without fitting the panel."""

    blend: Tensor
    """The stacking weights, by the name that stored models have for them."""
    offsets: Tensor
    present: Tensor
    """The classes that the terms score."""

    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__(nn.Sequential(nn.Flatten(), nn.AdaptiveAvgPool1d(1)), shape, outputs)
        self.terms = nn.ModuleDict()
        self.register_buffer("blend", torch.zeros(0))
        self.register_buffer("offsets", torch.zeros(outputs))
        self.register_buffer("present", torch.arange(outputs))

    def hold(self, terms: Sequence[Term], blend: Tensor, offsets: Tensor, present: Tensor) -> None:
        """The first term scales the inputs, and the others score them."""
        self.terms = nn.ModuleDict(
            {f"{index}-{type(term).__name__}": term for index, term in enumerate(terms)}
        )
        self.blend, self.offsets, self.present = blend, offsets, present

    def forward(self, inputs: Tensor) -> Output:
        logits = torch.cat([self._logits(part.flatten(1)) for part in in_parts(inputs, _CHUNK)])
        return Output(logits, logits)

    def _logits(self, inputs: Tensor) -> Tensor:
        logits = self.offsets.repeat(inputs.shape[0], 1)
        if len(self.blend):
            scaling, *members = self.terms.values()
            scaled = scaling(inputs)
            for weight, member in zip(self.blend, members, strict=True):
                logits[:, self.present] += weight * member(inputs if member.reads_raw else scaled)
        return logits

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        device, found = self.offsets.device, dict[str, dict[str, Tensor]]()
        for key, tensor in state.items():
            if key.startswith(f"{prefix}terms."):
                term, name = key.removeprefix(f"{prefix}terms.").split(".")
                found.setdefault(term, {})[name] = tensor.to(device)
        ordered = sorted(found, key=lambda term: int(term.partition("-")[0]))
        terms = [TERMS[term.partition("-")[2]](**found[term]) for term in ordered]
        self.hold(
            terms,
            torch.zeros(max(0, len(terms) - 1), device=device),
            self.offsets,
            state[f"{prefix}present"].to(device),
        )
        super()._load_from_state_dict(state, prefix, *others)
