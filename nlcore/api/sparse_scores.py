"""Tables with a score for every sample and class, which stay small when both are many."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

MOST_DENSE = 2**23
"""The entries of a table that is held whole."""
_KEPT = 16
_FEWEST_CLASSES = 64  # narrower rows would hardly shrink
_CHUNK_VALUES = 2**20
_SIZES: list[Any] = [Tensor.__len__, Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point]
_SIZES += [getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "requires_grad")]


class SparseScores(Tensor):
    """An (N, K) tensor that stores each sample's score of its label, its 16 largest others, and one value for the rest.

    nl gives one in place of a table of over 2^23 scores in over 64 classes. `scores[rows]` builds just those rows, and
    `scores[rows] = logits` stores them. These methods stay sparse: `index_select(0, rows)`; `softmax`, `log_softmax`,
    `argmax`, `amax`, `max` and `topk` along the classes; `exp`, `log`, `clamp_min`, `to`, `cpu`, `clone` and `detach`.
    Any other builds the whole table first.
    """

    classes: Tensor
    """(N, 17): the label, and then the other listed classes."""
    entries: Tensor
    """(N, 18): their scores, and last the one that each unlisted class has."""

    @staticmethod
    def of(classes: Tensor, entries: Tensor, num_classes: int) -> "SparseScores":
        scores = entries.new_zeros(()).expand(len(classes), num_classes).as_subclass(SparseScores)
        scores.classes, scores.entries = classes.to(entries.device, torch.int16), entries
        return scores

    @property
    def unlisted(self) -> int:
        """How many classes of a row share its last entry."""
        return self.shape[1] - self.classes.shape[1]

    def whole(self) -> Tensor:
        return self[:]

    def __getitem__(self, rows: Any) -> Tensor:
        if not (isinstance(rows, slice) or (isinstance(rows, Tensor) and rows.ndim == 1)):
            return self.whole()[rows]
        entries = self.entries[rows]
        rest = entries[:, -1:].expand(-1, self.shape[1])
        return rest.scatter(1, self.classes[rows].long(), entries[:, :-1])

    def __setitem__(self, rows: Any, logits: Any) -> None:
        """The rest keep their total probability."""
        labels = self.classes[rows, :1].long()
        others = logits.scatter(1, labels, -torch.inf)
        largest, classes = others.topk(_KEPT)
        last = largest[:, -1:].clamp_min(-1e30)
        # exp is slow where it underflows.
        shares = others.scatter_(1, classes, -torch.inf).sub_(last).clamp_(-60, 0).exp_()
        rest = last + (shares.sum(1, keepdim=True) / self.unlisted).log()
        self.classes[rows] = torch.cat([labels, classes], 1).to(torch.int16)
        self.entries[rows] = torch.cat([logits.gather(1, labels), largest, rest], 1)

    def __reduce_ex__(self, protocol: object) -> Any:
        return SparseScores.of, (self.classes, self.entries, self.shape[1])

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.clone()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"SparseScores({len(self)} samples, {self.shape[1]} classes)"

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if func in _SIZES:
            return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]
        if args and isinstance(args[0], cls):
            if name.endswith("_") and not name.endswith("__"):
                raise TypeError(f"SparseScores cannot {name} in place. Work on `scores.whole()`.")
            if (answer := args[0]._without_building(name, args[1:], kwargs)) is not None:
                return answer
        return func(*_built(args), **{key: _built(value) for key, value in kwargs.items()})

    def _without_building(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        classes, entries, width = self.classes, self.entries, self.shape[1]
        if name in ("exp", "log", "clamp_min", "to", "cpu", "clone", "detach"):
            changed = getattr(entries, name)(*args, **kwargs)
            return self if changed is entries else SparseScores.of(classes.clone(), changed, width)
        if kwargs or not args or not isinstance(args[0], int):
            return None
        if name == "index_select" and args[0] == 0:
            return SparseScores.of(classes[args[1]], entries[args[1]], width)
        if name == "topk" and len(args) == 1 and args[0] <= _KEPT:
            ranked = entries[:, :-1].clone()
            # In a tie, the label must not be the guess.
            ranked[:, 0].nextafter_(ranked.new_tensor(-torch.inf))
            places = ranked.topk(args[0]).indices
            return torch.return_types.topk((entries.gather(1, places), classes.gather(1, places).long()))
        if args not in ((1,), (-1,)):
            return None
        if name in ("max", "amax", "argmax"):
            largest, best = (each.squeeze(1) for each in self.topk(1))
            return {"max": torch.return_types.max((largest, best)), "amax": largest, "argmax": best}[name]
        if name in ("softmax", "log_softmax"):
            listed, rest = entries[:, :-1].logsumexp(1), entries[:, -1] + math.log(self.unlisted)
            log_p = entries - listed.logaddexp(rest).unsqueeze(1)
            return SparseScores.of(classes.clone(), log_p.exp_() if name == "softmax" else log_p, width)
        return None


def _built(value: Any) -> Any:
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        return type(value)(map(_built, value))
    return value.whole() if isinstance(value, SparseScores) else value


def fits_whole(count: int, num_classes: int) -> bool:
    return num_classes <= _FEWEST_CLASSES or count * num_classes <= MOST_DENSE


def table_bytes(count: int, num_classes: int) -> int:
    return count * (4 * num_classes if fits_whole(count, num_classes) else 6 * (_KEPT + 2))


def zero_logits(labels: Tensor, num_classes: int, *, sparse: bool = False) -> Tensor:
    """(N, K) zeros to write logits into by rows: `SparseScores` if they are many. A label of -1 is none.

    With `sparse`, they are that in over 64 classes, however few the rows.
    """
    if fits_whole(MOST_DENSE if sparse else len(labels), num_classes):
        return torch.zeros(len(labels), num_classes, device=labels.device)
    following = torch.arange(_KEPT + 1, dtype=torch.int16, device=labels.device)
    classes = (labels.to(torch.int16).unsqueeze(1) + following) % num_classes
    return SparseScores.of(classes, torch.zeros(len(labels), _KEPT + 2, device=labels.device), num_classes)


def collect_logits(chunks: Iterable[Tensor], labels: Tensor, num_classes: int) -> Tensor:
    """`torch.cat` for the logits of the samples with these labels, which gives `SparseScores` if they are many.

    Example:
        passes = (output.logits for _, output in context.outputs(network))
        logits = collect_logits(passes, context.labels, context.num_classes)
    """
    table, done = zero_logits(labels, num_classes), 0
    for chunk in chunks:
        table[done : done + len(chunk)] = chunk.to(labels.device)
        done += len(chunk)
    return table


def row_chunks(count: int, width: int) -> Iterator[slice]:
    """Slices that cover so many rows, each with about a million values."""
    size = max(1, _CHUNK_VALUES // width)
    return (slice(start, min(count, start + size)) for start in range(0, count, size))


def rows_that_fit(count: int, num_classes: int) -> slice:
    """All rows, or as many evenly spaced ones as make a table that is held whole. For fitting a few numbers."""
    return slice(0, count, 1 if fits_whole(count, num_classes) else -(-count * num_classes // MOST_DENSE))
