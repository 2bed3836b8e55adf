"""From a data source to the samples that a job trains on: loaded, corrupted, split and perhaps encoded."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import attrs

from nlcore.api import (
    MOST_CLASSES,
    Consensus,
    Data,
    DataSource,
    Encoder,
    Samples,
    Supplement,
    UsageError,
    ids_of,
    labelled_rows,
)
from nlcore.config import Choices, Config, encodes_text, expected_spec
from nlcore.engine.copies import Copies
from nlcore.engine.devices import choose_kernels
from nlcore.engine.frozen import FeatureExtractor
from nlcore.engine.hardware import Hardware
from nlcore.engine.inspection import DataInspection
from nlcore.engine.long_tail import long_tailed
from nlcore.engine.networks import NetworkMaker
from nlcore.engine.observer import Observer
from nlcore.engine.splits import Splits, corrupted, with_validation
from nlcore.io import relabelled, with_checksums, with_classes, with_unlabelled


@attrs.frozen(eq=False)
class Prepared:
    splits: Splits
    original: Splits
    """With the inputs as they were read, where `frozen` has made features of them."""
    copies: Copies
    frozen: Encoder | None = None
    supplement: Supplement | None = None
    seconds_for_features: float = 0.0
    features: Samples | None = None
    """For a strategy that `starts_frozen`: the training samples' features. `splits` has the inputs."""
    consensus: Consensus | None = None
    """Several annotators' answers, pooled. The labels of `splits` are then the consensus."""


def load_data(
    choices: Choices,
    hardware: Hardware,
    *,
    reviewed: bool = True,
    purpose: Literal["run", "audit", "labels"] = "run",
    classes: Sequence[str] | None = None,
) -> Data:
    """Without `reviewed`, the files of `--labels` are not read. For the `labels` alone, no backbone is asked.

    `classes` are those of a model that is to judge the data, which may then have any of them.
    """
    with hardware.first_of_each_machine_first():
        hardware.seed(choices.run.seed, "data")
        choices.plugin("data").no_label = choices.run.unlabelled
        choices.plugin("data").spec_for = (
            None if purpose == "labels" else partial(expected_spec, choices, purpose == "audit")
        )
        choices.plugin("data").purpose = "model" if purpose == "run" else "audit"
        if choices.plugin("noise"):
            choices.plugin("data").purpose = "noise"
        choices.plugin("data").encodes_text = partial(encodes_text, choices, purpose == "audit")
        data: Data = choices.plugin("data").load()
    DataSource.require_count(len(data.train))
    if (count := len(data.classes)) > MOST_CLASSES:
        raise UsageError(
            f"The data has {count:,} classes, and nl takes up to {MOST_CLASSES:,}. "
            "Check that the labels are classes, and not ids or measurements."
        )
    data = with_checksums(with_unlabelled(data, choices.run.unlabelled, ask=not choices.request.stored))
    if classes:
        data = with_classes(data, classes)
    if reviewed and (files := choices.run.label_files):
        data = relabelled(data, files, choices.plugin("data").reviews_in)
    if not classes:
        _require_two_classes(data)
    if choices.imbalance > 1:
        hardware.seed(choices.run.seed, "tail")
        data = long_tailed(data, choices.imbalance)
    return attrs.evolve(data, notes=[*data.notes, *_about_labels(data)])


def _require_two_classes(data: Data) -> None:
    # Among several annotators, ties may all go to one class.
    present = (data.answers.labels if data.answers else data.train.labels[labelled_rows(data)]).unique()
    if len(present) == 1:
        raise UsageError(
            f"Every training sample has the one class '{data.classes[present[0]]}'. "
            "A classifier needs at least two classes; check that the right labels are read."
        )


def _about_labels(data: Data) -> Iterator[str]:
    if data.answers:
        yield f"{len(data.answers.names):,} annotators gave {len(data.answers.rows):,} answers."
    if data.unlabelled_rows is not None and len(data.unlabelled_rows):
        first = ids_of(data.train)[int(data.unlabelled_rows[0])]
        yield f"{len(data.unlabelled_rows):,} sample(s), from '{first}' on, have no label and will get a suggested one."


def prepare(
    config: Config,
    data: Data,
    hardware: Hardware,
    observer: Observer,
    *,
    dry: bool = False,
    inspects_test: bool = False,
) -> Prepared:
    """In a `dry` run, a few inputs' features stand for all. An audit `inspects_test` samples with the others."""
    settings = config.settings
    hardware.use_precision(settings.train.precision)
    hardware.workers = settings.data.workers
    choose_kernels(hardware.device, settings.train.deterministic)
    data = attrs.evolve(data, notes=[*data.notes, *config.plugin("backbone").notes_on(data.train)])
    original = corrupted(data, config.plugin("noise"), config.run.seed)
    data = encoded = original.data
    frozen, supplement, seconds = None, None, 0.0
    tunes = config.plugin("strategy").starts_frozen
    if config.run.freeze or tunes:
        hardware.seed(config.run.seed, "encoder")
        frozen = NetworkMaker(config.chosen["backbone"], data.train, None, settings, hardware).encoder(
            Encoder
        )
        extractor = FeatureExtractor(frozen.requires_grad_(False), hardware, observer)
        extractor.supplement = supplement = config.plugin("backbone").supplement(frozen.backbone, data.train)
        read = attrs.evolve(data, test=None) if tunes else data
        encoded, seconds = extractor.sketch(read) if dry else (extractor.of_data(read), 0)
    if config.run.freeze:
        hardware.use_precision("fp32")
    inspection = _inspection(original, encoded, hardware, inspects_test)
    copies = Copies(inspection, data.train, settings.validation.near_copies and not dry)
    rows, fraction = original.labelled_rows, settings.validation.fraction
    groups = None if data.train.groups is None else data.train.groups[rows].unique(return_inverse=True)[1]
    if fraction and data.validation_rows is None and settings.validation.near_copies and not dry:
        groups = copies.groups(rows, original.labels[rows])
        encoded = attrs.evolve(encoded, notes=[*encoded.notes, *copies.notes()])
    original = with_validation(original, fraction, config.run.seed, groups)
    splits = attrs.evolve(original, data=attrs.evolve(data, notes=encoded.notes) if tunes else encoded)
    return Prepared(splits, original, copies, frozen, supplement, seconds, encoded.train if tunes else None)


def _inspection(original: Splits, encoded: Data, hardware: Hardware, with_test: bool) -> DataInspection:
    data = original.data
    if not with_test:
        data, encoded = attrs.evolve(data, test=None), attrs.evolve(encoded, test=None)
    inspection = DataInspection(data, encoded, hardware)
    rows = original.labelled_rows
    inspection.labels[rows] = original.labels[rows]  # with any planted noise, so that no clean label is read
    return inspection
