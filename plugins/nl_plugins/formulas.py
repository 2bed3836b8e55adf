"""Small formulas that several kinds of plugin use."""

import torch
from torch import Tensor
from torch.distributions import Gamma


def ramp(progress: float, start: float, end: float) -> float:
    """0 until `start`, 1 from `end`, and linear between them."""
    return 1.0 if progress >= end else max(0.0, progress - start) / ((end - start) or 1)


def bounded_losses(logits: Tensor, floor: float) -> Tensor:
    """(B, K): -ln(p + floor), for losses that would otherwise gain without limit as some p_k goes to 0."""
    return -(logits.softmax(1) + floor).log()


def generalised(cross_entropies: Tensor, exponent: float) -> Tensor:
    """GCE's (1 - p_y^g) / g."""
    return -(-exponent * cross_entropies).expm1() / exponent


def off_mps(values: Tensor) -> Tensor:
    """On the CPU if they are on Apple's GPU, which lacks float64 and some distributions."""
    return values.cpu() if values.device.type == "mps" else values


def dirichlet(concentration: Tensor, draws: int) -> Tensor:
    """(draws, n), sampled in log space: plain gamma draws all underflow when the concentrations are tiny."""
    concentration = concentration.clamp_min(1e-30).expand(draws, -1)
    shape = off_mps(concentration) + 1
    boosted = Gamma(shape, torch.ones_like(shape), validate_args=False).sample().to(concentration.device)
    # Gamma(a) is distributed as Gamma(a + 1) U^(1 / a).
    return (boosted.log() + (1 - torch.rand_like(boosted)).log() / concentration).softmax(1)
