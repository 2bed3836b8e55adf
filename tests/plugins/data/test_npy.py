"""Arrays that stay on disk, and large ones in half precision."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import nlcore
from nl_plugins.data.npy import Npy
from nl_plugins.data.npz import Npz
from nl_plugins.data.parquet import Parquet
from nlcore import UsageError
from support import blobs, job_for, same_weights

TRAIN = blobs(120).train
X, Y = TRAIN.inputs.numpy().astype(np.float16), TRAIN.labels.numpy()


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "embeddings.npy", X)
    np.save(tmp_path / "y.npy", Y)
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    column = pa.FixedSizeListArray.from_arrays(pa.array(X.flatten()), X.shape[1])
    pq.write_table(pa.table({"embedding": column, "label": Y}), tmp_path / "data.parquet")
    return tmp_path


def test_the_inputs_are_the_files_own_bytes(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float32))
    np.save(tmp_path / "y.npy", Y)
    train = Npy(path=tmp_path / "x.npy").load().train
    np.load(tmp_path / "x.npy", mmap_mode="r+")[0, 0] = 123
    assert train.inputs[0, 0] == 123


@pytest.mark.parametrize(
    ("source", "name"), [(Npy, "embeddings.npy"), (Npz, "data.npz"), (Parquet, "data.parquet")]
)
def test_half_precision_changes_no_checksum_and_no_result(source, name, files, monkeypatch):
    def outcome():
        arguments = {"data": files / name, "backbone": "linear", "utilizer": "ce", "epochs": 1}
        splits = job_for(**arguments).splits
        facts = splits.fingerprint(), splits.data.train.checksums, nlcore.audit(files / name).p_wrong.tolist()
        return facts, nlcore.run(**arguments)

    widened = outcome()
    monkeypatch.setattr("nl_plugins.inputs.features._MOST_WIDENED", 100)
    assert source(path=files / name).load().train.inputs.dtype == torch.float16
    half = outcome()
    assert half[0] == widened[0]
    assert same_weights(half[1], widened[1])


@pytest.mark.parametrize(("source", "name"), [(Npz, "data.npz"), (Parquet, "data.parquet")])
def test_inputs_that_cannot_fit_are_refused(source, name, files, monkeypatch):
    monkeypatch.setattr("nlcore.api.memory.memory_limit", lambda: 121_000)
    with pytest.raises(UsageError, match=r"120 samples needs about.*\.npy"):
        source(path=files / name).load()
    assert len(Npy(path=files / "embeddings.npy").load().train) == 120


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "y.npy").unlink(), r"no y\.npy beside"),
        (lambda folder: np.save(folder / "y.npy", Y[1:]), "120 inputs but 119 labels"),
        (lambda folder: np.save(folder / "y.npy", Y.astype(object)), r"y\.npy"),
        (lambda folder: (folder / "embeddings.npy").write_text("1,2"), r"embeddings\.npy"),
        (
            lambda folder: (file := folder / "embeddings.npy").write_bytes(file.read_bytes()[:-9]),
            r"embeddings\.npy",
        ),
    ],
)
def test_faults_are_named(spoil, words, files):
    spoil(files)
    with pytest.raises(UsageError, match=words):
        Npy(path=files / "embeddings.npy").load()


def test_the_labels_may_be_in_another_file(files):
    (files / "y.npy").rename(files / "labels.npy")
    for name in ("labels", "labels.npy"):
        assert Npy(path=files / "embeddings.npy", label_column=name).load().train.labels.equal(TRAIN.labels)
