"""What `plan` and `run` give back."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
from numpy.typing import NDArray
from torch import Tensor, nn

from nlcore.api import UsageError


@attrs.frozen(kw_only=True)
class Plan:
    """What a run is about to do."""

    config: Mapping[str, Any]
    """Every resolved setting, as in `config.toml`."""
    stages: tuple[tuple[str, int], ...]
    """Each stage's name and epochs."""
    classes: tuple[str, ...]
    input_shape: tuple[int, ...]
    samples: Mapping[str, int]
    """How many are in `train`, `validation` and `test`."""
    noise_rate: float | None
    oracles: tuple[str, ...]
    notes: tuple[str, ...]
    device: str
    processes: int
    changes: Mapping[str, Mapping[str, object]] = attrs.Factory(dict)
    """By method: the options that are not as published, each with its published value."""
    seconds: float | None = None
    """A rough estimate. Only `nlcore.plan` makes it."""
    memory: int | None = None
    """A rough estimate of the peak, in bytes. Only `nlcore.plan` makes it."""


@attrs.frozen(kw_only=True, eq=False)
class Result:
    """A finished run. Accuracies go from 0 to 1; a figure that cannot be known is None."""

    model: nn.Module = attrs.field(repr=False)
    """Float inputs, (B, C, H, W) in [0, 1] or (B, D), to logits. On the CPU, in eval mode."""
    classes: tuple[str, ...] = attrs.field(repr=False)
    transition: Tensor | None = attrs.field(repr=False)
    """(K, K), if the method estimates it. For T(x), row k is the mean over samples weighted by p_k(x)."""
    issues: Mapping[str, NDArray[Any]] | None = attrs.field(repr=False)
    """The columns of `issues.csv`, most suspect first, if the method gives T."""
    out: Path | None
    test_accuracy: float | None
    test_accuracy_last: float | None
    transition_error: float | None
    noise_rate: float | None
    seconds: float
    record: Mapping[str, Any] = attrs.field(repr=False)
    """All of `result.json`."""
    metrics: tuple[Mapping[str, Any], ...] = attrs.field(repr=False)
    """The lines of `metrics.jsonl`."""
    _saved: Any = attrs.field(default=None, repr=False)
    _transition_for: Callable[[Any], Tensor] | None = attrs.field(default=None, repr=False)
    _native_model: Callable[[], nn.Module] = attrs.field(repr=False)

    def native_model(self) -> nn.Module:
        """The trained network in the form that it went in: a copy of your own module, or timm's model.

        Its logits are those of `model`, but for the calibration's floor and any averaging over mirror images. A
        module that gives features comes back with a linear head behind it, in an `nn.Sequential`.

        Example:
            mine.load_state_dict(nlcore.run(data=dataset, backbone=mine).native_model().state_dict())
        """
        return self._native_model()

    def transition_for(self, data: Any) -> Tensor:
        """(n, K, K): T(x) of any samples. Where the method has one T for all, each gets that.

        Args:
            data: A path or an array of inputs, as `predict` takes them.

        Example:
            nlcore.load("runs/first").transition_for(features[:10])
        """
        if self.transition is None or self._transition_for is None:
            raise UsageError("This run has no T. Train one with --estimator.")
        return self._transition_for(data)


def without_folders(text: str) -> str:
    """A page gets passed on, so a path shows only its last part."""
    return re.sub(r"^(\w+:)?(?=[/.~]|\w:\\).*[/\\](?=.)", "", text)


def shareable(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: without_folders(value) if isinstance(value, str) else value for key, value in record.items()}
