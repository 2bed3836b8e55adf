"""A small network for T(x), fitted to the labels against a fixed p."""

import copy
import math

import torch
from torch import Tensor, nn

from nl_plugins.held_out import likeliest_matrix, negative_log_likelihood

_MEMBERS = 5
_WIDTH = 32
_STEPS = 400
_STEPS_BETWEEN_CHECKS = 20
_BATCH = 256
_LR = 0.02
_SPARSITY = 10
_MOST_WATCHED = 1024  # samples of each fold


class TransitionHead(nn.Module):
    """The mean of a few members, each a row softmax of ln T plus the output of one hidden layer.

    Each member leaves out its own fold of the samples, whose labels say which step to keep.
    """

    centre: Tensor
    scale: Tensor
    constant: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(_MEMBERS, features, _WIDTH) / math.sqrt(features))
        self.first_bias = nn.Parameter(torch.randn(_MEMBERS, 1, _WIDTH))
        self.second = nn.Parameter(torch.zeros(_MEMBERS, _WIDTH, classes**2))
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("constant", torch.zeros(classes, classes))

    def forward(self, features: Tensor) -> Tensor:
        return self._of_members(features).mean(0)

    def _of_members(self, features: Tensor) -> Tensor:
        """(members, B, K, K), for (B, D) features or each member's own (members, B, D)."""
        hidden = (((features - self.centre) / self.scale) @ self.first + self.first_bias).tanh()
        shifts: Tensor = (hidden @ self.second).unflatten(2, self.constant.shape)
        return (self.constant + shifts).softmax(3)

    @torch.no_grad()
    def fit(self, features: Tensor, p: Tensor, labels: Tensor) -> Tensor:
        """Learn T(x). Gives (N, K): each sample's p @ T(x), by the member that left it out."""
        self.centre.copy_(features.mean(0))
        self.scale.copy_(features.var(0).mean().sqrt().clamp_min(1e-6))
        self.constant.copy_(likeliest_matrix(p, labels).log())
        order = torch.randperm(len(labels), device=labels.device)
        # A few samples are in two folds, to make all of one size.
        folds = torch.cat([order, order[: -len(order) % _MEMBERS]]).view(_MEMBERS, -1)

        def losses(ids: Tensor) -> Tensor:
            return negative_log_likelihood(self._of_members(features[ids]), p[ids], labels[ids])

        # The large eps keeps rounding errors in a gradient near 0 from becoming whole steps.
        optimiser = torch.optim.Adam(self.parameters(), eps=1e-5)
        peak = _LR * min(1, 4 / math.sqrt(features.shape[1]))
        own = torch.arange(_MEMBERS, device=labels.device).unsqueeze(1)
        least, best = math.inf, self.state_dict()
        for step in range(_STEPS + 1):
            if step % _STEPS_BETWEEN_CHECKS == 0:
                watched = float(losses(folds[:, :_MOST_WATCHED]).mean())
                if watched < least:
                    least, best = watched, copy.deepcopy(self.state_dict())
            others = (own + torch.randint(1, _MEMBERS, (_MEMBERS, _BATCH), device=own.device)) % _MEMBERS
            with torch.enable_grad():
                loss = losses(folds[others, torch.randint_like(others, folds.shape[1])]).mean(1).sum()
                torch.autograd.backward(loss + self._penalty() / len(labels))
            optimiser.param_groups[0]["lr"] = peak * (1 - step / _STEPS)
            optimiser.step()
            optimiser.zero_grad()
        self.load_state_dict(best)
        held_out = torch.empty_like(p)
        for ids in folds.split(_MOST_WATCHED, 1):
            for own_ids, matrices in zip(ids, self._of_members(features[ids]), strict=True):
                held_out[own_ids] = (p[own_ids].unsqueeze(2) * matrices).sum(1)
        return held_out

    def _penalty(self) -> Tensor:
        """Least where few features matter, and matter little."""
        by_feature = (self.first.square().sum(2) + 1e-4).sqrt().sum()
        return _SPARSITY * by_feature + self.second.square().sum() / 2
