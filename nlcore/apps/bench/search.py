"""A random search with one budget for all methods, as in DomainBed (Gulrajani and Lopez-Paz, ICLR 2021)."""

import math
import zlib
from collections.abc import Mapping
from itertools import chain, islice
from typing import Any

from scipy.stats import loguniform, uniform
from sklearn.model_selection import ParameterSampler

from nlcore.api import UsageError

RANGE_KEYS = ("low", "high", "log", "integer")
_MOST_TRIALS = 1000


def budget(given: object) -> int:
    if not (str(given).isdecimal() and 0 < int(str(given)) <= _MOST_TRIALS):
        raise UsageError(f"search.trials must be a count up to {_MOST_TRIALS:,}, not {given!r}.")
    return int(str(given))


def drawn(key: str, space: object, count: int) -> list[Any]:
    """They follow from the key alone: methods that search one setting try the same values, and a larger budget
    begins with a smaller one's."""
    seed = zlib.crc32(key.encode())
    if isinstance(space, list) and space:
        # Every value has its turn before any comes again.
        turns = (
            ParameterSampler({key: space}, len(space), random_state=seed + turn) for turn in range(count)
        )
        return [point[key] for point in islice(chain.from_iterable(turns), count)]
    if not (isinstance(space, Mapping) and _is_range(space)):
        raise UsageError(
            f"The search of {key} must be a list of values, or a range such as "
            "{ low = 1e-4, high = 0.1, log = true }. With log, low must be above 0."
        )
    low, high = space["low"], space["high"] + bool(space.get("integer"))
    distribution = loguniform(low, high) if space.get("log") else uniform(low, high - low)
    values = (point[key] for point in ParameterSampler({key: distribution}, count, random_state=seed))
    return [
        math.floor(value) if space.get("integer") else min(high, max(low, float(f"{value:.3g}")))
        for value in values
    ]


def _is_range(space: Mapping[str, Any]) -> bool:
    ends = space.get("low"), space.get("high")
    if not all(type(end) in (int, float) and math.isfinite(end or 0) for end in ends):
        return False
    switches = all(isinstance(space.get(name, False), bool) for name in ("log", "integer"))
    return switches and space["low"] < space["high"] and (space["low"] > 0 or not space.get("log"))
