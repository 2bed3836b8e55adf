"""Roughly how long a bench's runs take on this machine."""

from collections.abc import Sequence

import attrs

from nlcore.api import UsageError
from nlcore.apps.bench.grid import Run
from nlcore.apps.bench.runner import Jobs
from nlcore.engine import Hardware, NeedsDownload, Silent, cost


@attrs.frozen
class Timing:
    seconds: list[float] = attrs.Factory(list)
    """For each run. 0 where it is unknown."""
    obstacles: tuple[str, ...] = ()
    """Why some runs cannot start."""
    not_downloaded: int = 0
    """The runs whose data or weights are not at hand."""

    @property
    def total(self) -> float | None:
        return None if self.seconds and not any(self.seconds) else sum(self.seconds)


def timed(runs: Sequence[Run], hardware: Hardware) -> Timing:
    jobs, steps = Jobs(hardware), dict[object, cost.Step]()
    by_kind: dict[object, float | UsageError] = {}
    found = []
    for run in runs:
        shared = repr({key: value for key, value in run.cell.axes.items() if key != "run.noise"})
        kind = (shared, run.cell.method)
        if kind not in by_kind:
            try:
                with hardware.session():
                    job = jobs.make(run.choices, Silent(), dry=True)
                    network = (shared, repr(job.config.trained_backbone.plugin), job.context.batch_size)
                    steps[network] = steps.get(network) or cost.timed_step(job)
                by_kind[kind], _ = cost.estimate(job, steps[network])
            except UsageError as error:
                by_kind[kind] = error
        found.append(by_kind[kind])
    errors = [each for each in found if isinstance(each, UsageError)]
    return Timing(
        [0 if isinstance(each, UsageError) else each for each in found],
        tuple(dict.fromkeys(str(error) for error in errors if not isinstance(error, NeedsDownload))),
        sum(isinstance(error, NeedsDownload) for error in errors),
    )
