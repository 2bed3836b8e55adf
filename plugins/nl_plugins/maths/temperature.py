"""The search for a temperature."""

import math
from collections.abc import Callable


def least_sharpening(suffices: Callable[[float], bool], most: float, bisections: int) -> float:
    """The least factor on the logits, from 1 to `most`, that suffices. It bisects the factor's logarithm."""
    if suffices(1):
        return 1
    low, high = 0.0, math.log(most)
    for _ in range(bisections):
        middle = (low + high) / 2
        low, high = (low, middle) if suffices(math.exp(middle)) else (middle, high)
    return math.exp(high)
