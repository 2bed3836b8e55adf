import csv
import json
import multiprocessing

import attrs
import numpy as np
import pytest
import torch

import nlcore
from nl_plugins.estimators.constant import ConstantEstimator
from nl_plugins.utilizers.ce import CrossEntropy
from nlcore import Data, Noise, Samples, UsageError
from nlcore.engine.selection import Selection
from support import T0, blobs, close, job_for, same_weights


def test_the_folder_holds_the_run_and_loads_again(tmp_path):
    data = attrs.evolve(blobs(classes=4), classes=["=1+1", "-1", "'quoted", "a,b"])
    result = nlcore.run(data=data, noise="pairflip:0.3", estimator="dual-t", epochs=4, out=tmp_path)
    files = {path.name for path in tmp_path.iterdir()} - {".lock"}
    assert files == {
        "config.toml",
        "metrics.jsonl",
        "result.json",
        "transition.csv",
        "issues.csv",
        "suggestions.csv",
        "model.safetensors",
        "report.html",
    }
    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["format_version"], record["processes"], record["oracles"]) == (2, 1, [])
    assert [(line["stage"], line["epoch"]) for line in result.metrics] == [
        ("warm-up", 1), ("train", 1), ("train", 2), ("train", 3), ("train", 4),
    ]  # fmt: skip
    header, *rows = csv.reader((tmp_path / "transition.csv").read_text().splitlines())
    assert header[1:] == [row[0] for row in rows] == ["'=1+1", "-1", "''quoted", "a,b"]
    assert np.array([row[1:] for row in rows], float) == close(result.transition, 1e-6)

    loaded = nlcore.load(tmp_path)
    assert (loaded.classes, loaded.record, loaded.metrics) == (data.classes, record, result.metrics)
    assert loaded.transition.equal(result.transition)
    hits = loaded.model(data.test.inputs).argmax(1) == data.test.labels
    assert hits.double().mean().item() == pytest.approx(record["test_accuracy"])


def test_another_run_is_never_overwritten(tmp_path):
    nlcore.run(data=blobs(), utilizer="ce", epochs=1, out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UsageError, match="already holds a run"):
        nlcore.run(data=blobs(), epochs=2, out=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_kept_epoch_is_the_best_on_noisy_validation_labels():
    @attrs.define
    class Unlearning(CrossEntropy):
        def loss(self, logits, batch, transition):
            return super().loss(logits if batch.progress < 0.4 else -logits, batch, transition)

    arguments = {"data": blobs(), "utilizer": Unlearning(), "epochs": 10, "lr": 0.01}
    best = nlcore.run(**arguments, set={"validation.curves": True})
    assert best.record["chosen_epoch"] <= 5
    assert best.test_accuracy == best.metrics[best.record["chosen_epoch"] - 1]["test_accuracy"] > 0.9
    assert best.test_accuracy_last == best.metrics[-1]["test_accuracy"] < 0.5
    for settings in ({"validation.keep": "last"}, {"validation.fraction": 0}):
        last = nlcore.run(**arguments, set=settings)
        assert (last.record["chosen_epoch"], last.record["chosen_by"]) == (10, "last epoch")
        assert last.test_accuracy == last.test_accuracy_last < 0.5


@pytest.mark.parametrize(
    "method",
    [{"estimator": "meidtm", "utilizer": "rent"}, {"estimator": "bltm"}, {}, {"strategy": "co-teaching"}],
    ids=str,
)
@pytest.mark.usefixtures("brief_fits")
def test_scrambled_clean_and_test_labels_change_no_weight(method):
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (220, 16, 16), generator=generator, dtype=torch.uint8)
    noisy = torch.arange(220) % 3

    def run():
        clean, test = (torch.randint(3, (220,), generator=generator) for _ in range(2))
        data = Data(Samples(images, noisy, clean=clean), "abc", test=Samples(images, test))
        return nlcore.run(data=data, epochs=2, set={"validation.curves": True}, **method)

    first, second = run(), run()
    assert first.noise_rate != second.noise_rate
    assert same_weights(first, second)
    assert first.record["oracles"] == []


def test_oracles_are_marked():
    shared = {"data": blobs(), "noise": "symmetric:0.3", "epochs": 1}
    assert nlcore.run(**shared, estimator="true").record["oracles"] == ["true T"]
    assert nlcore.run(**shared, strategy="co-teaching").record["oracles"] == ["nominal noise rate"]


def test_all_methods_of_a_seed_share_noise_split_and_first_weights():
    jobs = [
        job_for(data=blobs(), noise="instance:0.4", **method)
        for method in ({"utilizer": "ce"}, {"estimator": "bltm"}, {"utilizer": "ce", "seed": 1})
    ]
    for read in (
        lambda job: job.splits.labels,
        lambda job: job.splits.validation_rows,
        lambda job: job.learners[0].network.head.weight,
    ):
        assert read(jobs[0]).equal(read(jobs[1]))
        assert not read(jobs[0]).equal(read(jobs[2]))


@attrs.define
class Identity(ConstantEstimator):
    def setup(self):
        self.matrix = torch.eye(2)


@pytest.mark.parametrize(
    ("truth", "error"), [(T0, (0.4 + 0.6) / 2), (lambda rows, classes: T0[classes], 0.75 * 0.4 + 0.25 * 0.6)]
)
def test_t_error_is_over_classes_for_t_and_over_samples_for_t_of_x(truth, error):
    @attrs.define
    class Planted(nlcore.NoiseModel):
        def corrupt(self, data):
            return Noise.drawn(truth, data.train.labels)

    result = nlcore.run(data=blobs(sizes=[75, 25]), noise=Planted(), estimator=Identity(), epochs=1)
    assert result.transition_error == pytest.approx(error)
    assert result.record["nominal_noise_rate"] == pytest.approx(0.225)


@pytest.mark.parametrize("utilizer", ["ce", "rent", "dws"])
@pytest.mark.usefixtures("brief_fits")
def test_a_loss_that_is_not_finite_names_the_stage_and_the_option(utilizer):
    with pytest.raises(UsageError, match=r"stage '(train|warm-up)'.*--lr"):
        nlcore.run(data=blobs(), utilizer=utilizer, lr=1e30, epochs=4)


@pytest.mark.parametrize("chosen", [1, 0])
def test_an_epoch_of_one_sample_or_none_trains_batch_norm(chosen):
    @attrs.define
    class Few(CrossEntropy):
        def choose_samples(self, ids):
            return ids[:chosen]

    images = torch.randint(256, (33, 4, 4), dtype=torch.uint8)  # 1 x 1 by the last block
    result = nlcore.run(data=Data(Samples(images, torch.arange(33) % 2), "ab"), utilizer=Few(), epochs=1)
    assert result.metrics[0]["samples"] == (chosen or 33)
    assert sum("No sample was chosen" in warning for warning in result.record["warnings"]) == 1 - chosen


def test_a_run_leaves_the_callers_generator_and_plugin_alone():
    estimator, before = Identity(), torch.get_rng_state()
    nlcore.run(data=blobs(classes=2), estimator=estimator, epochs=1)
    assert torch.get_rng_state().equal(before)
    assert estimator.matrix is None


def test_runs_of_different_precision_share_a_process():
    arguments = {"data": blobs(), "utilizer": "ce", "epochs": 3, "lr": 0.01}
    exact, *rounded, again = (nlcore.run(**arguments, precision=p) for p in ("fp32", "bf16", "fp16", "fp32"))
    assert same_weights(exact, again)
    for result in rounded:
        assert not same_weights(exact, result)
        assert result.test_accuracy == pytest.approx(exact.test_accuracy, abs=0.02)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.usefixtures("brief_fits")
def test_a_stream_trains_as_resident_data_does_also_under_spawn(workers):
    images, labels = torch.randint(256, (70, 16, 16, 3), dtype=torch.uint8), torch.arange(70) % 2
    stream = torch.utils.data.Subset(images, range(70))
    arguments = {
        "estimator": "meidtm",
        "epochs": 2,
        "set": {"data.workers": workers, "validation.fraction": 0.2},
    }
    previous = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    try:
        streamed = nlcore.run(data=Data(Samples(stream, labels), "ab"), **arguments)
    finally:
        multiprocessing.set_start_method(previous, force=True)
    assert same_weights(streamed, nlcore.run(data=Data(Samples(images, labels), "ab"), **arguments))


def test_metrics_reach_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    result = nlcore.run(
        data=blobs(), utilizer="ce", epochs=2, set={"train.trackers": "tensorboard"}, out=tmp_path
    )
    logged = EventAccumulator(str(tmp_path / "nl")).Reload().Scalars("train/loss")
    assert [event.value for event in logged] == pytest.approx([line["loss"] for line in result.metrics])


def test_a_plan_lists_the_stages_and_writes_nothing(tmp_path):
    plan = nlcore.plan(
        data=blobs(), estimator="bltm", strategy="co-teaching", epochs=20, out=tmp_path / "run"
    )
    assert plan.stages == (("warm-up", 5), ("transition-a", 5), ("transition-b", 5), ("train", 20))
    assert plan.seconds > 0
    assert plan.memory > 0
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("estimator", "settings"), [("bltm", {}), ("meidtm", {"meidtm.tied_above": "none"})])
def test_a_per_sample_t_over_5000_classes_is_refused(estimator, settings):
    with pytest.raises(UsageError, match=r"5,000 classes needs about .* --estimator confident-joint"):
        nlcore.plan(data=blobs(10_000, 5000), estimator=estimator, set=settings)


def test_a_launch_that_did_not_join_up_is_refused(monkeypatch):
    job_for(data=blobs())
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UsageError, match="WORLD_SIZE is 2"):
        nlcore.run(data=blobs())


@pytest.mark.parametrize(
    ("third", "kept"), [("1111111110", 3), ("0001111111", 3), ("0000111100", 2), ("1111110000", 2)]
)
def test_a_later_epoch_is_kept_unless_it_is_a_standard_error_behind(third, kept):
    selection = Selection()
    for epoch, hits in enumerate(["1000000000", "1111111100", third], 1):
        selection.consider(epoch, torch.tensor([hit == "1" for hit in hits]), {})
    assert selection.epoch == kept
