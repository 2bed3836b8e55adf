"""What differs in a container, or on a cluster's file system."""

import errno

import pytest
import torch

import nlcore
from nlcore.api import memory as limits
from nlcore.engine import Hardware, open_store
from nlcore.store import RunFolder


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "1000"}),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_memory_is_the_least_limit_of_the_control_groups(tmp_path, monkeypatch, own, files):
    for name, text in ({"own": own} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    assert Hardware("cpu").memory == 1000


@pytest.mark.parametrize("little", [True, False])
def test_a_stream_does_without_shared_memory_where_there_is_little(monkeypatch, little):
    monkeypatch.setattr("nlcore.engine.stores.has_little_shared_memory", lambda: little)
    inputs, hardware = torch.rand(6, 3), Hardware("cpu")
    samples = nlcore.Samples(torch.utils.data.Subset(inputs, range(6)), torch.arange(6) % 2)
    hardware.workers = 1
    (batch,) = open_store(samples, hardware)([torch.tensor([4, 1])])
    assert batch.equal(inputs[[4, 1]])
    assert batch.is_shared() != little


def test_a_folder_is_locked_on_a_file_system_without_flock(tmp_path, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    with RunFolder(tmp_path) as folder:
        assert folder.claim()
        assert not RunFolder(tmp_path).claim()
    assert RunFolder(tmp_path).claim()
