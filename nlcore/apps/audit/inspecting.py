"""Puts an audit's samples before the detectors."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np
import torch

from nlcore.api import (
    Data,
    Detector,
    Finding,
    Inspection,
    UsageError,
    discover,
    ids_of,
    ids_of_test,
    suggestion,
)
from nlcore.config import Layer, Request, Setting, build, build_plugin, options_of, refuse_unknown
from nlcore.store.issues import Columns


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


def stretch_findings(data: Data) -> list[Finding]:
    ids = ids_of(data.train) if data.badly_labelled else ()
    return [
        Finding(row, "stretch", data.badly_labelled[name])
        for row, name in enumerate(ids)
        if name in data.badly_labelled
    ]


def listed(findings: Sequence[Finding], data: Data) -> Columns:
    ids = np.array([*ids_of(data.train), *ids_of_test(data), ""], object)
    return {
        "id": ids[[each.row for each in findings]],
        "kind": np.array([each.kind for each in findings], object),
        "score": np.array([each.score for each in findings], float).round(4),
        "related_id": ids[[-1 if each.related is None else each.related for each in findings]],
    }
