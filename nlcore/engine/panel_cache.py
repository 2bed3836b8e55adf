"""Fits the panel to the training and validation samples, once for a job. A run and an audit do it alike."""

import copy
import hashlib
from collections.abc import Callable
from functools import partial

import attrs
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d

from nlcore.api import MOST_CLASSES_FOR_PANEL, Network, Panel, UsageError, before_review, evaluating, ids_of
from nlcore.engine.copies import copies
from nlcore.engine.hardware import Hardware, seed_of
from nlcore.engine.preparing import Prepared
from nlcore.engine.stores import open_store
from nlcore.panel.fitting import fit_panel
from nlcore.panel.out_of_fold import OutOfFold
from nlcore.panel.sampling import numbered

_MOST_LEARNED_FEATURES = 1024
_MOST_KEPT = 2**25  # bytes
_recent: dict[bytes, OutOfFold] = {}
"""Methods that are compared on the same data and seed get the same panel, so it is fitted once."""


@attrs.define(eq=False)
class PanelCache:
    _prepared: Prepared
    _hardware: Hardware
    _seed: int
    _copies: Tensor | None = None
    """If the caller has found them already."""
    on_inputs: OutOfFold | None = attrs.field(init=False, default=None)
    """Kept, once it has been asked for."""

    @property
    def rows(self) -> Tensor:
        """The rows of the data that the panel predicts, in its order."""
        splits = self._prepared.splits
        return torch.cat([splits.train_rows, splits.validation_rows]).sort().values

    @property
    def reads_inputs(self) -> bool:
        data = self._prepared.splits.data
        return Panel.reads(data.train.shape) and len(data.classes) <= MOST_CLASSES_FOR_PANEL

    def out_of_fold(self, network: Network | None = None) -> OutOfFold:
        """On the inputs if they serve as features, and else on the network's."""
        if (classes := len(self._prepared.splits.data.classes)) > MOST_CLASSES_FOR_PANEL:
            raise UsageError(
                f"The panel takes up to {MOST_CLASSES_FOR_PANEL:,} classes, not {classes:,}. Name an --estimator."
            )
        if not self.reads_inputs:
            assert network
            return self._fitted(partial(self._features, network))
        if self.on_inputs is None:
            self.on_inputs = self._fitted(self._inputs)
            if self.on_inputs.network:
                self._hardware.place(self.on_inputs.network)
        return self.on_inputs

    def held_out(self, out_of_fold: OutOfFold, rows: Tensor) -> Tensor:
        return out_of_fold.logits[torch.searchsorted(self.rows, rows.cpu())].to(self._hardware.device)

    def uncopied(self, out_of_fold: OutOfFold) -> Tensor:
        splits, rows = self._prepared.splits, self.rows
        groups = rows if out_of_fold.groups is None else out_of_fold.groups
        seen, unseen = (
            groups[torch.searchsorted(rows, part)] for part in (splits.train_rows, splits.validation_rows)
        )
        return ~torch.isin(unseen, seen)

    def _inputs(self, rows: Tensor) -> Tensor:
        samples = self._prepared.splits.data.train
        whole = isinstance(samples.inputs, Tensor) and rows.equal(torch.arange(len(samples)))
        return samples.kind.batched(samples.inputs if whole else samples.read(rows))

    def _features(self, network: Network, rows: Tensor) -> Tensor:
        samples, parts = self._prepared.splits.data.train, []
        for stored in open_store(samples, self._hardware)(rows.split(128)):
            with evaluating(network):
                features = network.features(samples.kind.batched(stored))
            parts.append(adaptive_avg_pool1d(features.cpu(), min(network.width, _MOST_LEARNED_FEATURES)))
        if not all(part.isfinite().all() for part in parts):
            raise UsageError("The network's features are not finite. Lower --lr, or use fp32.")
        return torch.cat(parts)

    def _in_order(self, rows: Tensor) -> Tensor:
        """Files of answers list their samples in any order, which must not change the folds."""
        if not self._prepared.splits.answers:
            return rows
        ids = ids_of(self._prepared.splits.data.train)
        return rows.new_tensor(sorted(rows.tolist(), key=lambda row: (len(ids[row]), ids[row])))

    def _fitted(self, inputs_of: Callable[[Tensor], Tensor]) -> OutOfFold:
        splits, rows = self._prepared.splits, self._in_order(self.rows)
        if self._copies is None:
            self._copies = copies(self._prepared.original.data.train, self._hardware)
        groups = numbered(self._copies[rows].tolist()) if splits.answers else self._copies[rows]
        others = inputs_of(splits.unlabelled_rows) if len(splits.unlabelled_rows) else None
        labels, clean = before_review(splits.data, splits.labels)
        asked, classes = (inputs_of(rows), labels[rows], groups), len(splits.data.classes)
        clean = None if clean is None else clean[rows]
        digest = hashlib.sha256(repr((asked[0].shape, classes, self._seed)).encode())
        for tensor in (*asked, rows.argsort(), *(each for each in (others, clean) if each is not None)):
            digest.update(tensor.contiguous().numpy().data)
        if (key := digest.digest()) not in _recent:
            fitted = fit_panel(*asked[:2], classes, groups, seed_of(self._seed, "folds"), others, clean)
            _recent[key] = fitted.of_rows(rows.argsort())
        out_of_fold = _recent[key] = _recent.pop(key)
        while sum(max(each.logits.nbytes, 2**22) for each in _recent.values()) > _MOST_KEPT:
            del _recent[next(iter(_recent))]
        return copy.deepcopy(out_of_fold)
