"""Several annotators' answers become the one label a sample that methods train on."""

import attrs
import torch
from torch import Tensor

from nlcore.api import Answers, Data
from nlcore.engine.consulting import Consultant
from nlcore.engine.hardware import Hardware
from nlcore.engine.preparing import Prepared
from nlcore.panel.crowd import Crowd, pool
from nlcore.panel.verdict import Verdict


def crowd_of(
    data: Data, answers: Answers, rows: Tensor | None = None, verdict: Verdict | None = None
) -> Crowd:
    """By the answers alone, or with a verdict on these rows."""
    logits = verdict.logits_of_all(data, rows) if verdict else None
    reviewed = torch.tensor([*data.reviews], dtype=torch.long)
    return pool(answers, len(data.train), len(data.classes), logits, (reviewed, data.train.labels[reviewed]))


def with_consensus(prepared: Prepared, hardware: Hardware, seed: int, *, consult: bool) -> Prepared:
    """With `consult`, the panel has a say if it reads the inputs."""
    splits = prepared.splits
    if not splits.answers:
        return prepared
    crowd = crowd_of(splits.data, splits.answers)
    voted = attrs.evolve(prepared, splits=splits.with_labels(crowd.consensus), crowd=crowd)
    if not (consult and (consultant := Consultant(voted, hardware, seed)).reads_inputs):
        return voted
    crowd = crowd_of(splits.data, splits.answers, consultant.rows, consultant.verdict())
    # Validation labels judge between models, so no model has a say in them.
    held_out = splits.validation_rows
    labels = crowd.consensus.index_put((held_out,), voted.splits.labels[held_out])
    return attrs.evolve(prepared, splits=splits.with_labels(labels), crowd=crowd)
