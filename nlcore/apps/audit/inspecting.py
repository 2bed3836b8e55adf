"""Puts an audit's samples before the detectors."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nlcore.api import (
    Data,
    Detector,
    Finding,
    Inspection,
    Panel,
    Samples,
    UsageError,
    discover,
    given_labels,
    ids_of,
    ids_of_test,
    suggestion,
)
from nlcore.apps.audit.neighbours import nearest
from nlcore.config import Layer, Request, Setting, build, build_plugin, options_of, refuse_unknown
from nlcore.store.issues import Columns

_NEIGHBOURS, _MOST_FOR_SCALING = 16, 2000


def _splits(data: Data) -> list[Samples]:
    return [data.train, *([data.test] if data.test else [])]


class DataInspection(Inspection):
    def __init__(self, data: Data, encoded: Data | None = None) -> None:
        """`encoded` has the same samples as a frozen backbone's features."""
        self._data, self._encoded, self.kind = data, encoded or data, data.train.kind
        self.labels = torch.cat([given_labels(data), *([data.test.labels] if data.test else [])])
        self.tested = torch.arange(len(self.labels)) >= len(data.train)

    @cached_property
    def features(self) -> Tensor | None:
        if not Panel.reads(self._encoded.train.shape):
            return None
        parts = (each.kind.batched(each.read(torch.arange(len(each)))) for each in _splits(self._encoded))
        inputs, some = (
            torch.cat([*parts]).flatten(1),
            slice(None, None, 1 + len(self.labels) // _MOST_FOR_SCALING),
        )
        if self.kind.name != "features":  # pixels, and a backbone's features, share one scale
            return inputs
        fit_scaling = discover().function("scaling for detectors")
        scaled: Tensor = fit_scaling(inputs[some], one_hot(self.labels[some].clamp_min(0)).float())(inputs)
        return scaled

    @cached_property
    def _nearest(self) -> tuple[Tensor, Tensor]:
        if self.features is None:
            raise UsageError("These samples have no features. Look at `inspection.features` first.")
        return nearest(self.features, _NEIGHBOURS)

    def neighbours(self, points: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._nearest if points is None else nearest(points, _NEIGHBOURS)

    def stored(self) -> Iterator[Tensor]:
        return (
            samples.read(rows)
            for samples in _splits(self._data)
            for rows in torch.arange(len(samples)).split(256)
        )


@attrs.frozen
class _Section:
    skip: tuple[str, ...] = ()


def detectors_of(request: Request) -> tuple[Request, dict[str, Detector], list[str]]:
    """The request without their options; those that the setting `audit.skip` does not name; and warnings."""
    entries = [entry for entry in discover().entries if entry.kind == Detector.kind]
    names, detectors, warnings = [entry.name for entry in entries], {}, []
    refuse_unknown("audit", request.values("audit"), options_of(_Section))
    skipped = build(_Section, "audit", request.values("audit")).skip
    for name in skipped:
        if name not in (*names, "all"):
            raise UsageError(f"audit.skip names '{name}', which is no detector. {suggestion(name, names)}")
    for entry in (entry for entry in entries if not {entry.name, "all"} & {*skipped}):
        try:
            refuse_unknown(entry.name, request.values(entry.name), options_of(entry.load()))
            detectors[entry.name] = build_plugin(
                request, Detector, Setting(entry.name, Layer.DEFAULT), {}
            ).plugin
        except UsageError as error:
            if request.values(entry.name):
                raise
            warnings.append(str(error))  # nobody chose it
    sections = {name: values for name, values in request.sections.items() if name not in ("audit", *names)}
    return attrs.evolve(request, sections=sections), detectors, warnings


def findings_of(detectors: Mapping[str, Detector], inspection: Inspection) -> tuple[list[Finding], list[str]]:
    """By kind, and the highest scores first. A detector that fails costs a warning, and not the audit."""
    findings, warnings = list[Finding](), []
    for name, detector in detectors.items():
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.default_generator.manual_seed(0)
                found = [*detector.find(inspection)]
            if any(
                not 0 <= row < len(inspection.labels)
                for each in found
                for row in (each.row, each.related or 0)
            ):
                raise IndexError("it names a row that does not exist")
            findings += found
        except Exception as error:
            warnings.append(
                f"The detector {name} failed ({type(error).__name__}: {error}), so its findings are missing."
            )
    return sorted(findings, key=lambda each: (each.kind, -each.score, each.row)), warnings


def listed(findings: Sequence[Finding], data: Data) -> Columns:
    ids = np.array([*ids_of(data.train), *ids_of_test(data), ""], object)
    return {
        "id": ids[[each.row for each in findings]],
        "kind": np.array([each.kind for each in findings], object),
        "score": np.array([each.score for each in findings], float).round(4),
        "related_id": ids[[-1 if each.related is None else each.related for each in findings]],
    }
