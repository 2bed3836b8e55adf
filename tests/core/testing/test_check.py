"""`nlcore.testing.check`: what it takes, and when it skips."""

import socket
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest

from core.testing import faulty
from nlcore import Data, DataSource, Samples, UsageError, option
from nlcore.testing import check, planted


def statuses(plugin, **keywords):
    return {outcome.check: outcome.status for outcome in check(plugin, **keywords)}


@attrs.define
class FromFile(DataSource):
    """Reads an array."""

    path: Path | None = option(None, "The file.")

    def load(self):
        if not (self.path and self.path.exists()):
            raise UsageError("Give the path of a file.")
        return Data(Samples(np.load(self.path), [0, 1]), "ab")


@attrs.define
class WithExample(FromFile):
    """Reads an array, and can write one."""

    @classmethod
    def example_options(cls, folder, data):
        np.save(folder / "rows.npy", data.train.inputs[:2])
        return {"path": folder / "rows.npy"}


@attrs.define
class Downloads(DataSource):
    """Tries again after any error."""

    port: int = option(0, "Of a server on this machine.")

    def load(self):
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
        except Exception:
            return self.load()


def test_outcomes_name_the_plugin_and_need_no_pytest(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytest", None)
    outcomes = list(check("pairflip:0.4"))
    assert {(each.kind, each.plugin, each.status) for each in outcomes} == {
        ("noise", "pairflip:0.4", "passed")
    }


def test_an_open_ended_name_finds_its_plugin():
    first = next(check("resnet10t"))
    assert (first.kind, first.plugin, first.status) == ("backbone", "resnet10t", "passed")


def test_a_path_is_checked_as_data(tmp_path):
    np.savez(tmp_path / "rows.npz", x=np.eye(4), y=[0, 1, 0, 1])
    assert set(statuses(tmp_path / "rows.npz").values()) == {"passed"}


@pytest.mark.parametrize(
    ("plugin", "options", "message"),
    [
        ("dual_tt", None, "Did you mean 'dual-t'"),
        ("resnet188", None, "Did you mean 'resnet18'"),
        ("missing/rows.bin", None, "no path that nl reads"),
        ("ce:1", None, "takes nothing after a colon"),
        ("pairflip:2", None, "pairflip.rate must be <= 0.5"),
        ("pairflip", {"rat": 0.1}, "Did you mean 'rate'"),
        (dict, None, "is no plugin"),
    ],
)
def test_a_mistake_in_the_call_is_refused_at_once(plugin, options, message):
    with pytest.raises(UsageError, match=message):
        check(plugin, options=options)


def test_checks_follow_what_the_plugin_declares():
    @attrs.define
    class ReadsT(faulty.Crashes):
        reads = "matrix"

    assert "takes_per_sample_t" in statuses(ReadsT)
    assert "takes_per_sample_t" not in statuses(faulty.Crashes)


def test_one_fault_is_reported_once():
    outcomes = list(check(faulty.Crashes))
    assert [outcome.check for outcome in outcomes if outcome.status == "failed"] == ["trains"]
    assert outcomes[-1].message == "It must first pass trains."


def test_a_plugin_without_its_file_is_skipped_with_its_own_reason():
    (outcome,) = (outcome for outcome in check(FromFile) if outcome.check == "loads")
    assert outcome.status == "skipped"
    assert "Give the path of a file." in outcome.message


def test_a_file_comes_from_the_example_the_options_or_the_instance(tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, np.eye(2))
    for found in (
        statuses(WithExample),
        statuses(FromFile, options={"path": path}),
        statuses(FromFile(path=path)),
    ):
        assert set(found.values()) == {"passed"}


def test_the_caller_s_file_replaces_the_example(tmp_path):
    assert statuses(WithExample, options={"path": tmp_path / "missing.npy"})["loads"] == "failed"


def test_fixed_passes_with_the_planted_t(tmp_path):
    np.save(tmp_path / "T.npy", planted.PLANTED)
    assert set(statuses(f"fixed:{tmp_path / 'T.npy'}").values()) == {"passed"}


def test_no_download_is_started():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert statuses(Downloads(port=server.getsockname()[1]))["loads"] == "skipped"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
