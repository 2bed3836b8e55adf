"""The held-out predictions of nl's own models."""

import attrs
import torch

from nlcore.api import Data, UsageError, labelled_rows
from nlcore.apps.audit import folds
from nlcore.apps.audit.defaults import asks_for_networks, audit_defaults
from nlcore.apps.audit.findings import HeldOut
from nlcore.apps.audit.held_out import cross_validate
from nlcore.config import Choices, Config, is_default, resolve
from nlcore.engine import Hardware, Observer, PanelCache, copies, prepare, with_consensus
from nlcore.panel.sampling import distinct_samples
from nlcore.store import AuditFolder

_FEWEST_SAMPLES = 2 * folds.FOLDS


def trained(
    choices: Choices, data: Data, hardware: Hardware, observer: Observer, folder: AuditFolder | None
) -> tuple[Config, HeldOut, Data]:
    """By the panel, unless a method, a network or its training is named, or the panel cannot read the inputs.

    The data comes back as the models read it.
    """
    own, rows = audit_defaults(choices, data), labelled_rows(data)
    backbone_trains = choices.request.named("backbone") and not (own["run.freeze"] or choices.run.freeze)
    networks = bool(backbone_trains) or asks_for_networks(choices.request)
    config = resolve(choices, data, hardware.on_cpu, hardware.best_precision, own, stand_in=networks)
    for note in config.notes if config.run.freeze else ():  # it may start a download
        observer.noted(note)
    hardware.workers = config.settings.data.workers
    copied = copies(data.train, hardware)
    groups = folds.groups_of(data.train, copied)[rows]
    if len(groups.unique()) < _FEWEST_SAMPLES:
        raise UsageError(
            f"An audit needs at least {_FEWEST_SAMPLES} different samples with a label. Add more."
        )
    prepared = with_consensus(
        prepare(config, data, hardware, observer), hardware, config.run.seed, consult=False
    )
    labels, notes = prepared.splits.labels[rows], prepared.splits.data.notes[len(data.notes) :]
    for note in notes:
        observer.noted(note)
    config = attrs.evolve(config, notes=tuple(notes))
    if is_default(config.chosen["strategy"]):
        observer.pass_started("folds", 1)
        out_of_fold = PanelCache(prepared, hardware, config.run.seed, copied).out_of_fold()
        observer.advanced(1)
        unused = {"utilizer", "head" if config.run.freeze else "backbone"}
        used = {kind: each for kind, each in config.chosen.items() if kind not in unused}
        tested = None
        if (test := prepared.splits.data.test) and out_of_fold.network:
            with torch.no_grad():
                inputs = test.kind.batched(test.read(torch.arange(len(test))))
                tested = out_of_fold.network(inputs.to(hardware.device)).logits.cpu()
        held_out = HeldOut(out_of_fold, labels, out_of_fold.matrix, test_logits=tested)
        return attrs.evolve(config, chosen=used), held_out, prepared.splits.data
    fold_of, sizes = (
        folds.assign(groups, labels, config.run.seed),
        distinct_samples(groups, labels, len(data.classes)),
    )
    return (
        config,
        cross_validate(config, prepared, hardware, fold_of, sizes, observer, folder),
        prepared.splits.data,
    )
