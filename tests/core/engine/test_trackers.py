import pytest

import nlcore
from support import blobs, interrupted

DATA = blobs()


def stopped_and_resumed(tracker, folder):
    interrupted(2, data=DATA, utilizer="ce", epochs=4, lr=0.05, set={"train.trackers": tracker}, out=folder)
    return nlcore.resume(folder, data=DATA)


def test_mlflow_gets_one_named_run_with_its_config_epochs_and_final_figures(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow", reason="needs mlflow-skinny")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    result = stopped_and_resumed("mlflow", tmp_path / "first-try")
    (run,) = mlflow.search_runs(experiment_names=["nl"], output_format="list")
    assert (run.info.run_name, run.info.status) == ("first-try", "FINISHED")
    assert (run.data.params["train.lr"], run.data.params["run.utilizer"]) == ("0.05", "ce")
    assert run.data.metrics["final/test_accuracy"] == result.test_accuracy
    losses = mlflow.MlflowClient().get_metric_history(run.info.run_id, "train/loss")
    assert [each.value for each in losses] == [line["loss"] for line in result.metrics]


@pytest.mark.slow
def test_offline_wandb_gets_the_same_under_one_id(tmp_path, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    wandb = pytest.importorskip("wandb", reason="needs wandb")
    try:
        stopped_and_resumed("wandb", tmp_path / "first-try")
    finally:
        wandb.teardown()
    logs = list(tmp_path.glob("wandb/offline-run-*/run-*.wandb"))
    assert len({log.name for log in logs}) == 1
    written = b"".join(log.read_bytes() for log in logs)
    assert all(
        words in written for words in (b"first-try", b"train.lr", b"train/loss", b"final/test_accuracy")
    )
