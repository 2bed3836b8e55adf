"""What keeps heavy tails, and codes such as -9999, from swamping a network on features."""

from typing import Any

from torch import Tensor, nn

from nlcore import InputKind, option

_KNEE = 4.0  # in standard deviations


class Squash(nn.Module):
    """The identity up to the knee. Beyond it a value grows like the logarithm of its logarithm."""

    def forward(self, inputs: Tensor) -> Tensor:
        within = inputs.clamp(-_KNEE, _KNEE)
        return (within + inputs.sign() * (inputs - within).abs().log1p().log1p()).flatten(1)


def robust_option() -> Any:
    return option(
        True,
        "On features: scale heavy-tailed columns by their median deviation, and squash outliers.",
        formerly=False,
    )


def applies(robust: bool, shape: tuple[int, ...]) -> bool:
    return robust and InputKind.of(shape).name == "features"


def first_layer(robust: bool, shape: tuple[int, ...]) -> nn.Module:
    return Squash() if applies(robust, shape) else nn.Flatten()
