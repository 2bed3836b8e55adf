import errno
import json

import attrs
import pytest
import safetensors.torch
from filelock import FileLock

import nlcore
from nlcore import TrainingError, UsageError
from nlcore.engine import SharedWarmUp
from support import blobs, interrupted, job_for, same_weights

pytestmark = pytest.mark.usefixtures("brief_fits")

QUICK = {"data": "digits", "backbone": "mlp", "estimator": "anchor", "epochs": 3}


@pytest.fixture
def stopped(tmp_path):
    return interrupted(2, **QUICK, out=tmp_path / "run")


def without_time(metrics):
    return [{key: value for key, value in line.items() if key != "seconds"} for line in metrics]


@pytest.mark.parametrize("epochs_done", [0, 1, 2, 4])
def test_a_resumed_cnn_is_bit_identical_from_any_stage(epochs_done, tmp_path):
    arguments = {
        "estimator": "bltm",
        "utilizer": "rent",
        "epochs": 3,
        "batch_size": 256,
        "set": {"data.shift": 1},
    }
    unbroken = nlcore.run(**arguments)
    resumed = nlcore.resume(interrupted(epochs_done, **arguments, out=tmp_path))
    assert same_weights(unbroken, resumed)
    assert unbroken.transition.equal(resumed.transition)
    assert without_time(nlcore.load(tmp_path).metrics) == without_time(unbroken.metrics)


def test_lines_after_the_checkpoint_are_not_repeated(stopped):
    with (stopped / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"stage": "train", "epoch": 2}) + '\n{"stage": "tr')
    nlcore.resume(stopped)
    assert [line["epoch"] for line in nlcore.load(stopped).metrics] == [1, 1, 2, 3]


def test_resuming_a_finished_run_changes_nothing(stopped):
    first = nlcore.resume(stopped)
    assert nlcore.resume(stopped).record == first.record


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: content.replace(b'epochs_done\\": 1', b'epochs_done\\": 2'),
    ],
    ids=["cut short", "empty", "a bit of a weight", "a counter"],
)
def test_a_damaged_checkpoint_is_named_and_kept(damage, stopped):
    path = stopped / "checkpoint.safetensors"
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    with pytest.raises(UsageError, match=r"checkpoint\.safetensors is damaged"):
        nlcore.resume(stopped)
    assert path.read_bytes() == damaged


def test_changed_data_is_refused(tmp_path):
    data = blobs()
    interrupted(1, data=data, epochs=2, out=tmp_path)
    with pytest.raises(UsageError, match="Pass it again from Python"):
        nlcore.resume(tmp_path)
    data.train.inputs[17, 3] += 1
    with pytest.raises(UsageError, match="changed since this run began"):
        nlcore.resume(tmp_path, data=data)
    assert nlcore.resume(tmp_path, data=blobs()).metrics[-1]["epoch"] == 2


def test_a_review_that_only_confirms_another_label_is_refused(tmp_path):
    data, reviews = blobs(60), tmp_path / "reviews.csv"

    def confirm(*rows):
        reviews.write_text("id,label\n" + "".join(f"{row},{int(data.train.labels[row])}\n" for row in rows))

    confirm(0, 1)
    run = interrupted(1, data=data, labels=reviews, utilizer="ce", epochs=2, out=tmp_path / "run")
    confirm(0, 2)
    with pytest.raises(UsageError, match="reviews in the --labels file have changed"):
        nlcore.resume(run, data=data)
    confirm(1, 0)
    assert nlcore.resume(run, data=data).metrics[-1]["epoch"] == 2


def test_a_changed_test_split_is_refused(tmp_path):
    data = blobs(60)
    interrupted(1, data=data, utilizer="ce", epochs=2, out=tmp_path)
    data.test.labels[0] = (data.test.labels[0] + 1) % 3
    with pytest.raises(UsageError, match="test samples"):
        nlcore.resume(tmp_path, data=data)


def test_runs_with_other_reviews_share_no_warm_up(tmp_path):
    data = blobs(60)
    for row in (0, 1, 0):
        reviewed = attrs.evolve(data, reviews={row: int(data.train.labels[row])})
        job = job_for(data=reviewed, estimator="anchor", epochs=2)
        SharedWarmUp(tmp_path, job, job.prepared.original.fingerprint()).leave()
    assert len(list(tmp_path.glob("*.safetensors"))) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"anchor"', '"uninstalled"', "no estimator 'uninstalled'"),
        ("epochs = 3", "epochs = 9", "train.epochs"),
    ],
)
def test_a_missing_plugin_or_an_edited_config_is_refused(old, new, message, stopped):
    config = stopped / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(UsageError, match=message):
        nlcore.resume(stopped)


def test_a_second_process_on_the_folder_is_refused(stopped):
    with FileLock(stopped / ".lock"), pytest.raises(UsageError, match="Another process"):
        nlcore.resume(stopped)


def test_a_full_disk_leaves_the_last_checkpoint_whole(stopped, monkeypatch):
    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half of it")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path.name for path in stopped.iterdir()}, (stopped / "checkpoint.safetensors").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(safetensors.torch, "save_file", fill_the_disk)
        with pytest.raises(TrainingError, match="No space left"):
            nlcore.resume(stopped)
    assert (
        {path.name for path in stopped.iterdir()},
        (stopped / "checkpoint.safetensors").read_bytes(),
    ) == before
    assert same_weights(nlcore.resume(stopped), nlcore.run(**QUICK))


def test_folders_without_a_finished_run_do_not_load(stopped, tmp_path):
    with pytest.raises(UsageError, match="has not finished"):
        nlcore.load(stopped)
    with pytest.raises(UsageError, match="holds no run"):
        nlcore.resume(tmp_path)
