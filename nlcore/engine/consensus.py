"""Several annotators' answers become the one label a sample that methods train on."""

import attrs
import torch
from torch import Tensor

from nlcore.api import Answers, Consensus, Data, OutOfFold, Predictor, discover
from nlcore.engine.hardware import Hardware
from nlcore.engine.predicting import JobPredictor
from nlcore.engine.preparing import Prepared


def logits_of_all(out_of_fold: OutOfFold, data: Data, rows: Tensor) -> Tensor:
    """A row for every training sample. `rows` are those predicted; one with no prediction has zeros."""
    logits = torch.zeros(len(data.train), len(data.classes))
    logits[rows] = out_of_fold.logits
    if data.unlabelled_rows is not None and out_of_fold.unlabelled is not None:
        logits[data.unlabelled_rows] = out_of_fold.unlabelled
    return logits


def consensus_of(data: Data, answers: Answers, logits: Tensor | None = None) -> Consensus:
    """By the answers alone, or with out-of-fold logits of all samples."""
    reviewed = torch.tensor([*data.reviews], dtype=torch.long)
    known = reviewed, data.train.labels[reviewed]
    pool = discover().function("annotator model")
    consensus: Consensus = pool(answers, len(data.train), len(data.classes), logits, known)
    return consensus


def with_consensus(
    prepared: Prepared, hardware: Hardware, seed: int, predictor: Predictor | None
) -> Prepared:
    """A predictor that reads the inputs gives the prior."""
    splits = prepared.splits
    if not splits.answers:
        return prepared
    consensus = consensus_of(splits.data, splits.answers)
    voted = attrs.evolve(prepared, splits=splits.with_labels(consensus.labels), consensus=consensus)
    if predictor is None:
        return voted
    asked = JobPredictor(lambda: predictor, voted, hardware, seed)
    if not asked.reads_inputs:
        return voted
    logits = logits_of_all(asked.predictions().out_of_fold, splits.data, asked.rows)
    consensus = consensus_of(splits.data, splits.answers, logits)
    # Validation labels select among models, so no model may shape them.
    held_out = splits.validation_rows
    labels = consensus.labels.index_put((held_out,), voted.splits.labels[held_out])
    return attrs.evolve(prepared, splits=splits.with_labels(labels), consensus=consensus)
