"""An audit that was stopped goes on when its command is repeated."""

from unittest import mock

import pytest
from torch.utils.data import DataLoader

import nlcore
from nlcore import UsageError
from nlcore.apps.audit.fold_runs import FoldRuns
from nlcore.store import RunFolder
from support import blobs, picture_folder

FLAGS = {"estimator": "anchor", "backbone": "linear", "set": {"train.epochs": 2}}


def stopped_at_write(number, data, out):
    write, calls = RunFolder.write, iter(range(99))

    def stopping(*arguments):
        if next(calls) == number:
            raise KeyboardInterrupt
        write(*arguments)

    with mock.patch.object(RunFolder, "write", stopping), pytest.raises(KeyboardInterrupt):
        nlcore.audit(data, **FLAGS, out=out)


def folds_trained(data, out, **flags):
    with mock.patch.object(FoldRuns, "_trained", autospec=True, side_effect=FoldRuns._trained) as training:
        nlcore.audit(data, **FLAGS, **flags, out=out)
    return training.call_count


@pytest.mark.parametrize(("write", "folds_left"), [(0, 5), (3, 2), (6, 0), (9, 0)])
def test_it_goes_on_from_its_folds_even_if_it_was_writing(write, folds_left, tmp_path):
    whole, out = tmp_path / "whole", tmp_path / "out"
    nlcore.audit(blobs(60), **FLAGS, out=whole)
    stopped_at_write(write, blobs(60), out)
    assert folds_trained(blobs(60), out) == folds_left
    assert {path.name for path in out.iterdir()} == {path.name for path in whole.iterdir()}
    for name in ("issues.csv", "test_issues.csv", "transition.csv"):
        assert (out / name).read_bytes() == (whole / name).read_bytes()
    with pytest.raises(UsageError, match="never overwrites"):
        nlcore.audit(blobs(60), **FLAGS, out=out)


@pytest.mark.parametrize(("data_seed", "seed"), [(1, 0), (0, 1)])
def test_another_audit_takes_none_of_its_folds(data_seed, seed, tmp_path):
    stopped_at_write(5, blobs(60), tmp_path)
    assert folds_trained(blobs(60, seed=data_seed), tmp_path, seed=seed) == 5


def test_folds_and_predictions_keep_to_the_workers_that_were_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("nl_plugins.data.images.MEMORY_LIMIT", 0)
    root, flags = picture_folder(tmp_path), {"set": {"data.workers": 0, "train.epochs": 1}, "backbone": "mlp"}
    with mock.patch("nlcore.engine.stores.DataLoader", side_effect=DataLoader) as loader:
        nlcore.audit(root, **flags)
        nlcore.predict(nlcore.run(data=root, **flags), root, set={"data.workers": 0})
    assert {call.kwargs["num_workers"] for call in loader.call_args_list} == {0}
