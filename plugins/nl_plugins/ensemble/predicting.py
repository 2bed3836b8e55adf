"""From fitted members and their stacking to a prediction for every sample of the task, in all of its classes."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from nl_plugins.ensemble.model import EnsembleModel
from nl_plugins.ensemble.rounds import Fitted
from nl_plugins.ensemble.sampling import Subsample
from nl_plugins.ensemble.streaming import Streamed
from nl_plugins.maths.columns import columns_of
from nl_plugins.maths.noise_rate import counted_matrix
from nl_plugins.maths.ranks import margins
from nl_plugins.maths.stacking import Stacking, posterior_of
from nlcore import FittedModel, Member, OutOfFold, SparseScores, Task, Transition, collect_logits, row_chunks

STREAMED = "lda on all samples"
_ABSENT = -30.0  # the logit of a class that no sample is labelled with


def predictions(
    task: Task,
    sample: Subsample,
    fitted: Fitted,
    stacking: Stacking,
    members: Mapping[str, Member],
    streamed: Streamed | None = None,
) -> OutOfFold:
    """As yet without T."""
    weights = dict(zip(fitted.models, stacking.weights.tolist(), strict=True))

    def model_of(names: list[str]) -> EnsembleModel:
        kept = {name: fitted.models[name] for name in names if weights[name]}
        reads_raw = [name in members and members[name].reads_raw for name in kept]
        own = Stacking(torch.tensor([weights[name] for name in kept]), stacking.offsets)
        return _model(task, sample.present, sample.scaling, [*kept.values()], reads_raw, own)

    def chunks() -> Iterator[Tensor]:
        # Samples beyond the subsample trained none of these members, whose predictions of them are out of fold too.
        unseeing = model_of([name for name in weights if name != STREAMED])
        places = torch.full_like(task.labels, -1).index_put_((sample.rows,), torch.arange(len(sample.rows)))
        in_folds = stacking(fitted.scores)
        for chunk in row_chunks(len(task.labels), max(task.num_classes, task.inputs.shape[1])):
            rows = task.representatives[chunk]
            logits, beyond = unseeing.offsets.repeat(len(rows), 1), places[rows] < 0
            logits[:, sample.present] = in_folds[places[rows]]
            if beyond.any():
                own = unseeing(task.inputs[rows[beyond]].float())
                if streamed:
                    own[:, sample.present] += (
                        weights[STREAMED] * streamed.scores[streamed.places[rows[beyond]]]
                    )
                logits[beyond] = own
            yield logits.log_softmax(1)

    model, influence = model_of([*weights]), stacking.weights * margins(fitted.scores).mean(1)
    return OutOfFold(
        collect_logits(chunks(), task.labels, task.num_classes),
        model=model,
        unlabelled=_of_unlabelled(task, model),
        shares=dict(zip(weights, (influence / influence.sum().clamp_min(1e-12)).tolist(), strict=True)),
    )


def streamed_predictions(
    task: Task, present: Tensor, scaling: FittedModel, streamed: Streamed, stacking: Stacking
) -> OutOfFold:
    """The same where there is no other member, so that the scores can stay sparse."""
    entries, columns = columns_of(streamed.scores, task.labels)
    own = columns.table_of(stacking([entries], columns)).index_select(0, streamed.places)
    assert isinstance(own, SparseScores)
    logits = SparseScores.of(present.to(own.classes.dtype)[own.classes.int()], own.entries, task.num_classes)
    model = _model(task, present, scaling, [streamed.model], [False], stacking)
    return OutOfFold(
        logits.log_softmax(1),
        model=model,
        unlabelled=_of_unlabelled(task, model),
        shares={STREAMED: 1.0},
    )


def _model(
    task: Task,
    present: Tensor,
    scaling: FittedModel,
    models: list[FittedModel],
    reads_raw: list[bool],
    stacking: Stacking,
) -> EnsembleModel:
    absent = torch.full((task.num_classes,), _ABSENT + float(stacking.offsets.min()))
    return EnsembleModel(
        scaling=scaling,
        members=models,
        reads_raw=torch.tensor(reads_raw, dtype=torch.bool),
        weights=stacking.weights,
        offsets=absent.index_put((present,), stacking.offsets),
        present=present,
    )


def _of_unlabelled(task: Task, model: FittedModel) -> Tensor | None:
    if (inputs := task.unlabelled) is None:
        return None
    chunks = (model(inputs[rows]).log_softmax(1) for rows in row_chunks(len(inputs), task.num_classes))
    return collect_logits(chunks, torch.full((len(inputs),), -1), task.num_classes)


def recounted(logits: Tensor, labels: Tensor, matrix: Tensor) -> Tensor:
    """One more EM step for a T that a part of the samples gave, on all of them."""
    entries, columns = columns_of(logits, labels)
    posterior = posterior_of(entries + columns.offsets(torch.zeros(len(matrix))), columns.evidence(matrix))
    return counted_matrix(posterior, columns, symmetric=False)


def class_prior(task: Task) -> OutOfFold:
    """With too little to learn from, p is the labels' distribution and T the identity."""
    log_prior = (task.class_sizes / task.class_sizes.sum()).log().clamp_min(_ABSENT)

    def for_each(labels: Tensor) -> Tensor:
        rows = row_chunks(len(labels), task.num_classes)
        return collect_logits(
            (log_prior.expand(len(labels[each]), -1) for each in rows), labels, task.num_classes
        )

    return OutOfFold(
        for_each(task.labels),
        Transition(torch.eye(task.num_classes)),
        unlabelled=None if task.unlabelled is None else for_each(torch.full((len(task.unlabelled),), -1)),
        least_rate=0,
    )
