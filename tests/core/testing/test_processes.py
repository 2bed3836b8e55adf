"""Two real processes against one, and the life of the processes that the contract keeps."""

import attrs
import pytest

from core.testing import faulty
from nlcore.api.registry import discover
from nlcore.testing import planted, workers
from nlcore.testing.promises import Unchecked, Violation
from nlcore.testing.runs import PROCESS_TOLERANCE, watch
from nlcore.testing.subject import subjects_of
from nlcore.testing.trial import Trial

METHODS = [
    entry
    for entry in discover().entries
    if entry.package == "nlcore" and entry.kind in ("estimator", "strategy")
]


def arguments(**parts):
    return {"data": planted.blobs(planted.FEW), "backbone": "linear", "epochs": 2, **parts}


@pytest.mark.parametrize("entry", METHODS, ids=lambda entry: entry.name)
def test_two_processes_match_one_on_linear_with_default_settings(entry):
    trial = Trial(*subjects_of(entry.load(), {}))
    job = arguments(**{entry.kind: trial.plugin()}, set={"validation.fraction": 0.1})
    if getattr(entry.load(), "starts_frozen", False):
        job["backbone"] = planted.Pretrained()
    alone = watch(job)
    assert len(alone.job.context.labels) % 2 == 1
    for learned in workers.run_in_processes(2, job):
        assert alone.learned.difference(learned, PROCESS_TOLERANCE) is None


def test_a_class_that_workers_cannot_import_is_reported():
    @attrs.define
    class Local(faulty.Plain):
        pass

    with pytest.raises(Unchecked, match="top level of a module"):
        workers.run_in_processes(2, arguments(utilizer=Local()))


def test_workers_are_kept_until_one_dies_and_then_none_is_left():
    workers.run_in_processes(2, arguments(utilizer="ce"))
    processes = workers._teams[2].processes
    with pytest.raises(Violation, match=r"died|lost contact"):
        workers.run_in_processes(2, arguments(utilizer=faulty.DiesOnTheSecondProcess()))
    assert all(process.poll() is not None for process in processes)


def test_a_worker_gives_this_process_s_weights_and_ends_with_its_input():
    job = arguments(utilizer="ce")
    (learned,) = workers.run_in_processes(1, job)
    assert watch(job).learned.difference(learned, 0) is None
    (process,) = workers._teams[1].processes
    process.stdin.close()  # as when the parent is killed
    assert process.wait(workers.PATIENCE) == 0
    workers._teams.pop(1).close()
