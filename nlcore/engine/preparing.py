"""From a data source to the samples that a job trains on: loaded, corrupted, split and perhaps encoded."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import attrs

from nlcore.api import MOST_CLASSES, Consensus, Data, DataSource, Encoder, UsageError, ids_of
from nlcore.config import Choices, Config, expected_spec
from nlcore.engine.devices import choose_deterministic_kernels
from nlcore.engine.frozen import FeatureExtractor
from nlcore.engine.hardware import Hardware
from nlcore.engine.long_tail import long_tailed
from nlcore.engine.networks import NetworkMaker
from nlcore.engine.observer import Observer
from nlcore.engine.splits import Splits, split
from nlcore.io import relabelled, with_checksums, with_unlabelled


@attrs.frozen(eq=False)
class Prepared:
    splits: Splits
    original: Splits
    """With the inputs as they were read, where `frozen` has made features of them."""
    frozen: Encoder | None = None
    seconds_for_features: float = 0.0
    consensus: Consensus | None = None
    """Several annotators' answers, pooled. The labels of `splits` are then the consensus."""


def load_data(
    choices: Choices,
    hardware: Hardware,
    *,
    reviewed: bool = True,
    purpose: Literal["run", "audit", "labels"] = "run",
) -> Data:
    """Without `reviewed`, the files of `--labels` are not read. For the `labels` alone, no backbone is asked."""
    with hardware.accelerator.local_main_process_first():  # one download a machine
        hardware.seed(choices.run.seed, "data")
        choices.plugin("data").no_label = choices.run.unlabelled
        choices.plugin("data").spec_for = (
            None if purpose == "labels" else partial(expected_spec, choices, purpose == "audit")
        )
        data: Data = choices.plugin("data").load()
    DataSource.require_count(len(data.train))
    if (count := len(data.classes)) > MOST_CLASSES:
        raise UsageError(
            f"The data has {count:,} classes, and nl takes up to {MOST_CLASSES:,}. "
            "Check that the labels are classes, and not ids or measurements."
        )
    data = with_checksums(with_unlabelled(data, choices.run.unlabelled, ask=not choices.request.stored))
    if reviewed and (files := choices.run.label_files):
        data = relabelled(data, files)
    if choices.imbalance > 1:
        hardware.seed(choices.run.seed, "tail")
        data = long_tailed(data, choices.imbalance)
    return attrs.evolve(data, notes=[*data.notes, *_about_labels(data)])


def _about_labels(data: Data) -> Iterator[str]:
    if data.answers:
        yield f"{len(data.answers.names):,} annotators gave {len(data.answers.rows):,} answers."
    if data.unlabelled_rows is not None and len(data.unlabelled_rows):
        first = ids_of(data.train)[int(data.unlabelled_rows[0])]
        yield f"{len(data.unlabelled_rows):,} sample(s), from '{first}' on, have no label and will get a suggested one."


def prepare(
    config: Config, data: Data, hardware: Hardware, observer: Observer, *, dry: bool = False
) -> Prepared:
    """In a `dry` run, a few inputs' features stand for all."""
    settings = config.settings
    hardware.use_precision(settings.train.precision)
    hardware.workers = settings.data.workers
    if settings.train.deterministic:
        choose_deterministic_kernels()
    data = attrs.evolve(data, notes=[*data.notes, *config.plugin("backbone").notes_on(data.train)])
    splits = split(data, config.plugin("noise"), settings.validation.fraction, config.run.seed)
    data = splits.data
    if not config.run.freeze:
        return Prepared(splits, splits)
    hardware.seed(config.run.seed, "encoder")
    frozen = NetworkMaker(config.chosen["backbone"], data.train, None, settings, hardware).encoder(Encoder)
    extractor = FeatureExtractor(frozen.requires_grad_(False), hardware, observer)
    features, seconds = extractor.sketch(data) if dry else (extractor.of_data(data), 0)
    hardware.use_precision("fp32")
    return Prepared(attrs.evolve(splits, data=features), splits, frozen, seconds)
