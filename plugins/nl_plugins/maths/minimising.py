"""torch's L-BFGS."""

from collections.abc import Callable

import torch
from torch import Tensor


@torch.enable_grad()
def minimise(loss: Callable[[], Tensor], *parameters: Tensor, steps: int = 60) -> None:
    """L-BFGS from the parameters' present values, in place."""
    optimiser = torch.optim.LBFGS(
        [each.requires_grad_() for each in parameters],
        max_iter=steps,
        max_eval=2 * steps,
        line_search_fn="strong_wolfe",
    )

    def step() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    optimiser.step(step)
    for each in parameters:
        each.requires_grad_(False)
