"""Several annotators' answers become the one label a sample that methods train on."""

import attrs
import torch
from torch import Tensor

from nlcore.api import Answers, Data
from nlcore.engine.hardware import Hardware
from nlcore.engine.panel_cache import PanelCache
from nlcore.engine.preparing import Prepared
from nlcore.panel.crowd import Crowd, pool
from nlcore.panel.out_of_fold import OutOfFold


def crowd_of(
    data: Data, answers: Answers, rows: Tensor | None = None, out_of_fold: OutOfFold | None = None
) -> Crowd:
    """By the answers alone, or with out-of-fold predictions of these rows."""
    logits = out_of_fold.logits_of_all(data, rows) if out_of_fold else None
    reviewed = torch.tensor([*data.reviews], dtype=torch.long)
    return pool(answers, len(data.train), len(data.classes), logits, (reviewed, data.train.labels[reviewed]))


def with_consensus(prepared: Prepared, hardware: Hardware, seed: int, *, consult: bool) -> Prepared:
    """With `consult`, the panel has a say if it reads the inputs."""
    splits = prepared.splits
    if not splits.answers:
        return prepared
    crowd = crowd_of(splits.data, splits.answers)
    voted = attrs.evolve(prepared, splits=splits.with_labels(crowd.consensus), crowd=crowd)
    if not (consult and (panel_cache := PanelCache(voted, hardware, seed)).reads_inputs):
        return voted
    crowd = crowd_of(splits.data, splits.answers, panel_cache.rows, panel_cache.out_of_fold())
    # Validation labels judge between models, so no model has a say in them.
    held_out = splits.validation_rows
    labels = crowd.consensus.index_put((held_out,), voted.splits.labels[held_out])
    return attrs.evolve(prepared, splits=splits.with_labels(labels), crowd=crowd)
