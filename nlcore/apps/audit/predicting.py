"""Chooses an audit's predictor, and asks it about the samples."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

from nlcore.api import (
    IMAGES,
    Data,
    Panel,
    Predictor,
    Task,
    UsageError,
    before_review,
    collect_logits,
    discover,
    row_chunks,
)
from nlcore.apps.audit.defaults import asks_for_networks, audit_defaults
from nlcore.apps.audit.fold_runs import FoldRuns
from nlcore.config import (
    Choices,
    Chosen,
    Config,
    Layer,
    Setting,
    build_plugin,
    is_pretrained,
    predictor_for,
    resolve,
)
from nlcore.engine import (
    Hardware,
    JobPredictor,
    Observer,
    Predictions,
    Prepared,
    predict_out_of_fold,
    prepare,
    seed_of,
    with_consensus,
)
from nlcore.runs import with_quick_backbone
from nlcore.store import AuditFolder

_FEWEST_SAMPLES = 10
_FEWEST_FOR_ONE_TRAINING = 2000  # fewer pictures are soon memorised, and their five folds are quick


@attrs.frozen(eq=False)
class Predicted:
    predictions: Predictions
    """About the samples that have a label."""
    labels: Tensor
    """Theirs. Of several annotators, a first consensus."""
    warnings: Sequence[str] = ()
    test_logits: Tensor | None = None
    in_sample: bool = False
    """Whether the predictions seem not to be out of fold."""
    trusted: bool | None = None
    """Given where no model was fitted to these labels, so that the diagnostics of one do not apply."""
    has_model: bool = True
    """False where several annotators' answers stand alone, and the predictions only fill its place."""


def by_own_predictor(
    choices: Choices, data: Data, hardware: Hardware, observer: Observer, folder: AuditFolder | None
) -> tuple[Config, Predicted, Prepared]:
    """The config comes back with only the parts that were used."""
    own = audit_defaults(choices, data)
    predictor = _predictor(choices, data, bool(own["run.freeze"] or choices.run.freeze))
    networks = predictor.plugin.trains_networks
    if networks:  # the runs in its folds have no use for it
        choices = choices.without_predictor(predictor)
        if not own["run.freeze"]:
            choices = with_quick_backbone(choices, data, "as it trains from scratch")
    else:  # so that its options count as used, whatever the default strategy
        choices = attrs.evolve(
            choices, request=choices.request.offering({"run.predictor": predictor.label}, Layer.DEFAULT)
        )
    config = resolve(choices, data, hardware.on_cpu, hardware.best_precision, own, networks_only=networks)
    for note in config.notes if config.run.freeze else ():  # it may start a download
        observer.noted(note)
    prepared = prepare(config, data, hardware, observer, inspects_test=True)
    prepared = with_consensus(prepared, hardware, config.run.seed, None)
    notes = [*prepared.splits.data.notes[len(data.notes) :], *prepared.copies.notes()]
    for note in notes:
        observer.noted(note)
    asked = JobPredictor(lambda: predictor.plugin, prepared, hardware, config.run.seed)
    groups = prepared.copies.groups(asked.rows, prepared.splits.labels[asked.rows])
    if len(groups.unique()) < _FEWEST_SAMPLES:
        raise UsageError(
            f"An audit needs at least {_FEWEST_SAMPLES} different samples with a label. Add more."
        )
    observer.pass_started("folds", 1)
    if networks:
        runs = FoldRuns(config, prepared, hardware, observer, folder)
        result, used = _by_networks(predictor.plugin, prepared, groups, runs, config.run.seed), config.chosen
    else:
        result = _on_features(asked, prepared, hardware)
        used = {
            kind: config.chosen[kind] for kind in (("data", "backbone") if config.run.freeze else ("data",))
        }
    observer.advanced(1)
    config = attrs.evolve(config, chosen={**used, "predictor": predictor}, notes=tuple(notes))
    return config, result, prepared


def _predictor(choices: Choices, data: Data, frozen: bool) -> Chosen:
    """The default one, unless a method, a network or its training is named, or it cannot read the inputs."""
    request = choices.request
    networks = asks_for_networks(request) or (request.named("backbone") and not frozen)
    readable = frozen or Panel.reads(data.train.shape)
    if request.named("predictor"):
        named = choices.chosen["predictor"]
        if not named.plugin.trains_networks and (networks or not readable):
            raise UsageError(
                f"The predictor {named.label} reads features and trains no network. Give it features or a "
                "pretrained backbone, and leave out the method and the settings of training."
            )
        return named
    if readable and not networks and (default := predictor_for(request, len(data.classes))):
        return default
    has_method = any(map(request.named, ("estimator", "utilizer", "strategy")))
    from_scratch = not (readable or has_method or is_pretrained(choices.chosen.get("backbone")))
    memorises_slowly = data.train.kind.name == IMAGES and len(data.train) >= _FEWEST_FOR_ONE_TRAINING
    role = (
        "predictor of auto from scratch"
        if from_scratch and memorises_slowly
        else "predictor that trains networks"
    )
    return build_plugin(request, Predictor, Setting(discover().default(role), Layer.DEFAULT), {})


def _on_features(asked: JobPredictor, prepared: Prepared, hardware: Hardware) -> Predicted:
    predictions, test, test_logits = asked.predictions(), prepared.splits.data.test, None
    if test and predictions.network:
        rows, classes = torch.arange(len(test)), len(prepared.splits.data.classes)
        inputs = (test.kind.batched(test.read(rows[chunk])) for chunk in row_chunks(len(test), classes))
        with torch.no_grad():
            chunks = (predictions.network(each.to(hardware.device)).logits for each in inputs)
            test_logits = collect_logits(chunks, test.labels, classes)
    return Predicted(predictions, prepared.splits.labels[asked.rows], test_logits=test_logits)


def _by_networks(
    predictor: Predictor, prepared: Prepared, groups: Tensor, runs: FoldRuns, seed: int
) -> Predicted:
    splits, rows = prepared.splits, prepared.splits.labelled_rows
    labels, reviewed = before_review(splits.data, splits.labels)
    task = Task(
        inputs=None,
        labels=labels[rows],
        num_classes=len(splits.data.classes),
        groups=groups,
        reviewed=None if reviewed is None else reviewed[rows],
        train_network=runs,
    )
    predictions = predict_out_of_fold(predictor, task, seed_of(seed, "folds"))
    return Predicted(predictions, splits.labels[rows], [*runs.warnings], runs.test_logits)
