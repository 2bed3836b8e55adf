"""A bench's runs as Slurm jobs, through submitit. The jobs share nothing with us but the bench's folder."""

import heapq
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import attrs

from nlcore.api import UsageError
from nlcore.apps.bench.grid import Run
from nlcore.apps.bench.runner import Order, failure_of, folder_of, record_failure
from nlcore.apps.bench.workers import work_in_processes
from nlcore.engine import Observer

JOBS = 20
_TIME_LIMIT_MINUTES = 240
_MOST_REQUEUES = 1000  # after a time limit; a long run may need many
_MOST_SUBMISSIONS = 3  # in a row that finish no run
_LONGEST_PAUSE = 30


def require_slurm() -> None:
    if not find_spec("submitit"):
        raise UsageError("--executor slurm needs submitit. Run: pip install 'nlcore[slurm]'")
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise UsageError(
            "--executor slurm finds no sbatch, srun and squeue. Start it on the cluster's login node."
        )


def balanced(costs: Sequence[float], count: int) -> list[list[int]]:
    """The positions of `costs` in at most so many shares: the dearest first, each to the lightest share."""
    shares: list[list[int]] = [[] for _ in range(min(count, len(costs)))]
    loads = [(0.0, 0, index) for index in range(len(shares))]
    for position in sorted(range(len(costs)), key=lambda each: -costs[each]):
        load, size, index = loads[0]
        shares[index].append(position)
        heapq.heapreplace(loads, (load + costs[position], size + 1, index))
    return [sorted(share) for share in shares]


@attrs.define
class _Share:
    """One job's work."""

    order: Order
    fruitless: int = 0
    """Its latest submissions that ended no run."""

    def __call__(self) -> None:
        work_in_processes(self.order, Observer())

    def checkpoint(self) -> object:
        """submitit calls this at the time limit or a preemption, and requeues the job. Runs keep their own."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def work_on_slurm(
    order: Order,
    costs: Sequence[float],
    jobs: int,
    sbatch_options: Mapping[str, object],
    observer: Observer,
    between: Callable[[], None],
) -> None:
    """Waits for the jobs, submits again what a killed one left, and cancels them all if it is stopped."""
    executor = _executor(order, sbatch_options)
    shares = [_Share(order.of([order.runs[i] for i in share])) for share in balanced(costs, jobs)]
    queued, waiting, pause = dict[str, _Share](), list(order.runs), 1.0
    try:
        queued |= _submitted(executor, shares)
        observer.bench_noted(f"Submitted {len(shares)} job(s). Their logs are in {executor.folder}.")
        while queued:
            time.sleep(pause := min(_LONGEST_PAUSE, 1.1 * pause))
            for job in _gone(list(queued)):
                queued |= _submitted(executor, _left_by(queued.pop(job), job, observer))
            waiting = _announce_ended(waiting, order, observer)
            between()
    finally:
        if queued:
            subprocess.run(["scancel", *queued], check=False)


def _executor(order: Order, sbatch_options: Mapping[str, object]) -> Any:
    from submitit import SlurmExecutor

    options = {key.lstrip("-").replace("_", "-"): value for key, value in sbatch_options.items()}
    minutes = str(options.pop("time", _TIME_LIMIT_MINUTES))
    if not minutes.isdecimal() or int(minutes) < 3:
        raise UsageError(f"Give Slurm's time as 3 or more minutes, such as time=240, and not as '{minutes}'.")
    executor = SlurmExecutor(order.out / "slurm", max_num_timeout=_MOST_REQUEUES)
    executor.update_parameters(
        job_name=options.pop("job-name", f"nl-{order.file.name}"),
        time=int(minutes),
        wckey=options.pop("wckey", None),
        additional_parameters={"requeue": True} | options,
    )
    return executor


def _submitted(executor: Any, shares: Sequence[_Share]) -> dict[str, _Share]:
    from submitit.core.utils import FailedJobError

    try:
        jobs = executor.submit_array(shares) if shares else []
    except FailedJobError as error:
        raise UsageError(f"Slurm refused the jobs. Check --slurm. {error}") from None
    return {job.job_id: share for job, share in zip(jobs, shares, strict=True)}


def _gone(jobs: Sequence[str]) -> list[str]:
    """By squeue. submitit would ask sacct, which needs an accounting database."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False)
    return [] if listed.returncode else sorted(set(jobs) - set(listed.stdout.split()))


def _has_ended(run: Run, order: Order) -> bool:
    return folder_of(run, order.out).finished or bool(failure_of(run, order.out))


def _left_by(share: _Share, job: str, observer: Observer) -> list[_Share]:
    """What to submit for a job that is gone."""
    order = share.order
    if not (left := [run for run in order.runs if not _has_ended(run, order)]):
        return []
    fruitless = share.fruitless + 1 if len(left) == len(order.runs) else 0
    if fruitless < _MOST_SUBMISSIONS:
        observer.bench_noted(f"Job {job} ended before {len(left)} of its runs, which are submitted again.")
        return [_Share(order.of(left), fruitless)]
    for run in left:
        reason = f"{fruitless} jobs in a row ended before it. See the log of job {job} in the folder slurm."
        record_failure(run, order.out, reason)
    return []


def _announce_ended(waiting: Sequence[Run], order: Order, observer: Observer) -> list[Run]:
    """Gives those that have not."""
    ended = {run.folder: run for run in waiting if _has_ended(run, order)}
    for number, run in enumerate(ended.values(), len(order.runs) - len(waiting) + 1):
        observer.run_started(str(run), number, len(order.runs))
        observer.run_ended(f"failed: {reason}" if (reason := failure_of(run, order.out)) else "done")
    return [run for run in waiting if run.folder not in ended]
