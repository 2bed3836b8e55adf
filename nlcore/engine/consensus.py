"""Several annotators' answers become the one label a sample that methods train on."""

import attrs
import torch
from torch import Tensor

from nlcore.api import Answers, Consensus, Data, OutOfFold, Predictor, discover
from nlcore.engine.hardware import Hardware
from nlcore.engine.predicting import JobPredictor
from nlcore.engine.preparing import Prepared


def logits_of_all(out_of_fold: OutOfFold, data: Data, rows: Tensor, wanted: Tensor | None = None) -> Tensor:
    """A row for each `wanted` training sample, or for all. `rows` are those predicted; any other has zeros."""
    wanted = torch.arange(len(data.train)) if wanted is None else wanted
    logits = torch.zeros(len(wanted), len(data.classes))
    for own_rows, table in ((rows, out_of_fold.logits), (data.unlabelled_rows, out_of_fold.unlabelled)):
        if own_rows is not None and table is not None:
            places = torch.full((len(data.train),), -1).index_put_((own_rows,), torch.arange(len(own_rows)))[
                wanted
            ]
            logits[places >= 0] = table[places[places >= 0]]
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
