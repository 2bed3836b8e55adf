"""What a detector promises."""

import attrs
import torch

from nlcore.api import Data, Finding, Samples
from nlcore.engine import DataInspection
from nlcore.testing import planted
from nlcore.testing.checks.plugins import can_be_built
from nlcore.testing.promises import Violation, promise, require
from nlcore.testing.trial import Trial

_SAMPLES, _MOST_ON_CLEAN = 600, 0.02


def _cases() -> dict[str, tuple[Data, Data | None]]:
    """By what they are: the data, and its features if a backbone gave some."""
    features = planted.without_noise(planted.blobs(_SAMPLES))
    bare = attrs.evolve(features, test=None)
    texts = attrs.evolve(
        bare, train=Samples([f"text number {row}" for row in range(_SAMPLES)], bare.train.labels)
    )
    equal = Samples(torch.ones(10, planted.FEATURES), torch.arange(10) % 2)
    return {
        "features": (features, None),
        "images without features": (planted.as_images(bare, 32), None),
        "texts": (texts, bare),
        "partly labelled features": (
            attrs.evolve(features, unlabelled_rows=torch.arange(_SAMPLES // 2)),
            None,
        ),
        "ten equal rows": (Data(equal, "ab"), None),
    }


def _findings(trial: Trial) -> dict[str, tuple[DataInspection, list[Finding]]]:
    found = {}
    for name, case in _cases().items():
        torch.default_generator.manual_seed(0)
        try:
            found[name] = (inspection := DataInspection(*case)), [*trial.declared().find(inspection)]
        except Exception as error:
            raise Violation(
                f"It fails on {name} ({type(error).__name__}: {error}). Give nothing for inputs that it does not know."
            ) from None
    return found


@promise(after=can_be_built)
def takes_any_data(trial: Trial) -> None:
    trial.shared(_findings)


@promise(after=takes_any_data)
def findings_are_valid(trial: Trial) -> None:
    for name, (inspection, found) in trial.shared(_findings).items():
        rows = range(len(inspection.labels))
        require(all(isinstance(each, Finding) for each in found), "find must give nlcore.Finding values.")
        require(
            all(
                each.row in rows
                and (each.related is None or each.related in rows)
                and each.related != each.row
                for each in found
            ),
            f"On {name}, it names a row that does not exist, or relates a sample to itself.",
        )
        require(
            all(each.kind and 0 <= each.score <= 1 for each in found),
            "Give each finding a kind, and a score from 0 to 1.",
        )


@promise(after=findings_are_valid)
def seed_repeats(trial: Trial) -> None:
    first, again = (
        [found for _, found in each.values()] for each in (trial.shared(_findings), _findings(trial))
    )
    require(first == again, "The same data gives other findings. Draw only from torch's global generator.")


@promise(after=findings_are_valid)
def leaves_inputs_untouched(trial: Trial) -> None:
    for (used, _), case in zip(trial.shared(_findings).values(), _cases().values(), strict=True):
        fresh = DataInspection(*case)
        same = used.labels.equal(fresh.labels) and all(map(torch.equal, used.stored(), fresh.stored()))
        if used.features is not None and fresh.features is not None:
            same = same and used.features.equal(fresh.features)
        require(same, "It writes to the inspection, which other detectors share. Work on a clone.")


@promise(after=findings_are_valid)
def spares_clean_data(trial: Trial) -> None:
    inspection, found = trial.shared(_findings)["features"]
    require(
        len(found) <= _MOST_ON_CLEAN * len(inspection.labels),
        f"It has {len(found)} findings in {len(inspection.labels)} clean samples. Every audit asks it, so report only "
        "what stands out from chance.",
    )


CHECKS = (takes_any_data, findings_are_valid, seed_repeats, leaves_inputs_untouched, spares_clean_data)
