import ast
import re
import tomllib
from pathlib import Path

import attrs
import pytest
import torch

import nlcore
from nl_plugins.utilizers.dws import Dws
from nlcore import UsageError
from nlcore.api import discover
from nlcore.api.stage import Optimiser
from support import blobs, job_for, same_weights


def tables(**arguments):
    return job_for(**{"data": blobs(), **arguments}).config.tables()


@pytest.mark.parametrize(
    ("given", "estimator", "utilizer"),
    [
        ({}, "panel", "posterior"),
        ({"strategy": "standard"}, "crossfit", "rent"),
        ({"estimator": "anchor"}, "anchor", "forward"),
        ({"estimator": "TMDNN"}, "bltm", "forward"),
        ({"utilizer": "dws"}, "crossfit", "dws"),
        ({"utilizer": "ce"}, "none", "ce"),
        ({"strategy": "co-teaching"}, "none", "ce"),
        ({"strategy": "co-teaching", "estimator": "anchor"}, "anchor", "forward"),
    ],
)
def test_a_method_implies_its_other_half(given, estimator, utilizer):
    run = tables(**given)["run"]
    assert (run["estimator"], run["utilizer"]) == (estimator, utilizer)


def test_only_the_demonstration_adds_noise_unasked():
    assert tables(data=None)["run"]["noise"] == "instance:0.3"
    assert tables(data=None, noise="none")["run"]["noise"] == "none"
    assert tables(data="digits")["run"]["noise"] == "none"


def test_a_flag_beats_the_file_which_beats_the_recipe(tmp_path):
    @attrs.define
    class Opinionated(Dws):
        def recipe(self):
            return {"train.lr": 0.5, "train.epochs": 7, "train.momentum": 0.25}

    config = tmp_path / "config.toml"
    config.write_text("[run]\nnoise = 'pairflip'\n[pairflip]\nrate = 0.1\n[train]\nlr = 0.125\nepochs = 8\n")
    resolved = tables(config=config, utilizer=Opinionated(), epochs=9)
    assert [resolved["train"][key] for key in ("momentum", "lr", "epochs")] == [0.25, 0.125, 9]
    assert resolved["run"]["noise"] == "pairflip:0.1"
    assert tables(config=config, noise="pairflip:0.4")["run"]["noise"] == "pairflip:0.4"
    assert tables(config=config, noise="symmetric")["run"]["noise"] == "symmetric:0.2"


def test_typed_text_becomes_each_kind_of_option():
    typed = {"Train.Batch-Size": " 16", "train.milestones": "[0.2, 0.4]", "validation.curves": "TRUE"}
    resolved = tables(
        estimator="meidtm", set={**typed, "meidtm.neighbours": "None", "train.schedule": "Step"}
    )
    assert [resolved["train"][key] for key in ("batch_size", "milestones", "schedule")] == [
        16,
        [0.2, 0.4],
        "step",
    ]
    assert resolved["validation"]["curves"] is True
    assert resolved["meidtm"]["neighbours"] == "none"


def test_a_runs_config_repeats_it(tmp_path):
    arguments = {
        "backbone": "mlp",
        "estimator": "kmeidtm",
        "utilizer": Dws(alpha=0.5),
        "epochs": 2,
        "seed": 3,
    }
    first = nlcore.run(**arguments, set={"kmeidtm.neighbours": None}, out=tmp_path / "first")
    again = nlcore.run(config=tmp_path / "first/config.toml", out=tmp_path / "again")
    assert same_weights(first, again)
    stored = [tomllib.loads((run.out / "config.toml").read_text()) for run in (first, again)]
    assert stored[0] == stored[1]
    assert stored[0]["dws"]["alpha"] == 0.5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"estimator": "meidtn"}, "Did you mean 'meidtm'"),
        ({"estimator": "rent"}, "for --utilizer"),
        ({"backbone": "resnet43"}, "Did you mean 'resnet"),
        ({"data": "digitz"}, "Did you mean 'digits'"),
        ({"noise": "symmetric:40"}, r"symmetric.rate must be <= 1, not 40"),
        ({"noise": "symmetric:-0.1"}, "symmetric.rate must be >= 0"),
        ({"noise": "symmetric:nan"}, "symmetric.rate cannot be 'nan'"),
        ({"utilizer": "rent:3"}, "takes nothing after a colon"),
        ({"utilizer": "dws", "set": {"dws.alfa": 1}}, "Did you mean 'alpha'"),
        ({"utilizer": "dws", "set": {"dvs.alpha": 1}}, "Did you mean 'dws'"),
        ({"set": {"dws.alpha": 1}}, "would be ignored"),
        ({"set": {"train.epoch": 1}}, "Did you mean 'epochs'"),
        ({"set": {"alpha": 1}}, "SECTION.OPTION"),
        ({"epochs": 0}, "train.epochs must be >= 1"),
        ({"epochs": 2.5}, "Expected: int"),
        ({"warmup_epochs": "few"}, r"Expected: int \| none"),
        ({"precision": "fp8"}, r"auto \| fp32"),
        ({"estimator": "anchor", "utilizer": "ce"}, "does not read T"),
        ({"estimator": "true"}, "--noise or --clean-column"),
        ({"backbone": "mlp", "pretrained": True}, "--pretrained does not apply"),
        ({"data": "digits", "label_column": "y"}, "--label-column does not apply"),
        ({"backbone": "resnet18"}, "takes images"),
        ({"image_size": 32}, "features"),
        ({"set": {"train.trackers": "tensorbored"}}, "tracker 'tensorbored'"),
        ({"config": "missing.toml"}, "Cannot read missing.toml"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(given, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        nlcore.run(**{"data": blobs(), **given}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs = 3", r"under \[train\]"),
        ("[train\n", "not valid TOML"),
        ("format_version = 99", "Upgrade nlcore"),
    ],
)
def test_a_faulty_config_is_named(text, message, tmp_path):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        nlcore.run(config=tmp_path / "config.toml")


def test_flipping_is_on_only_where_a_mirror_keeps_the_class():
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(600) % 2
    noise = torch.randint(100, (600, 16, 16), generator=generator, dtype=torch.uint8)
    bright_top, bright_left = noise.clone(), noise.clone()
    bright_top[labels == 1, :8] += 100
    bright_left[labels == 1, :, :8] += 100
    data = [nlcore.Data(nlcore.Samples(images, labels), "ab") for images in (bright_top, bright_left)]
    assert [tables(data=each)["data"]["flip"] for each in data] == [True, False]


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("one-cycle", [0.5, 0.5, 1 / 9]),
        ("constant", [1, 1, 1]),
        ("cosine", [0.9938, 0.4218, 0.0245]),
        ("step", [1, 0.1, 0.01]),
        ("linear", [1, 0.9, 0.2]),
    ],
)
def test_schedules_follow_the_share_of_the_stage(schedule, rates):
    optimiser = Optimiser(lr=1.0, schedule=schedule)
    assert [optimiser.lr_at(progress) for progress in (0.05, 0.55, 0.9)] == pytest.approx(rates, abs=1e-4)


@pytest.mark.parametrize(("backbone", "epochs"), [("small-cnn", 34), ("resnet10t", 12)])
def test_a_large_network_gets_fewer_epochs_on_tiny_pictures(backbone, epochs):
    # 14 (50,000 / 1,438)^(1/4) = 34.0, and (64 / 800)^0.4 = 0.364.
    assert job_for(backbone=backbone, utilizer="ce").context.epochs == epochs


def test_a_stored_run_gets_the_former_value_of_an_option_that_it_lacks(tmp_path, monkeypatch):
    nlcore.run(utilizer="dws", estimator="true", backbone="linear", epochs=1, out=tmp_path / "run")
    (tmp_path / "typed.toml").write_text("[run]\nutilizer = 'dws'\n[dws]\nalpha = 2\n")

    @attrs.define
    class Later(Dws):
        clipped: bool = nlcore.option(True, "Added by a later version.", formerly=False)

    monkeypatch.setattr("nl_plugins.utilizers.dws.Dws", Later)
    stored = {"config": tmp_path / "run/config.toml", "data": None}
    assert tables(**stored)["dws"]["clipped"] is False
    assert tables(**stored, set={"dws.clipped": True})["dws"]["clipped"] is True
    assert tables(config=tmp_path / "typed.toml")["dws"]["clipped"] is True


def test_a_plugin_without_attrs_is_told_what_to_write():
    class Forgetful(Dws):
        cap: float = nlcore.option(1.0, "Never collected.")

    with pytest.raises(UsageError, match=r"Write @attrs.define above `class Forgetful`"):
        Forgetful(cap=2)


@pytest.mark.parametrize(
    ("interface", "declared", "message"),
    [
        (nlcore.Utilizer, {"reads": "none"}, "reads is 'none'. Write reads = 'nothing' or reads = 'column'"),
        (nlcore.Strategy, {"utilizer": None}, "Write utilizer = 'required' or"),
        (
            nlcore.Estimator,
            {"per_sample": lambda self: False},
            "a method, and no property. Write per_sample = True",
        ),
    ],
)
def test_a_misspelt_declaration_is_told_what_to_write(interface, declared, message):
    with pytest.raises(UsageError, match=message):
        tables(**{interface.kind: type("Mine", (interface,), declared)()})


def test_the_core_names_no_shipped_plugin():
    names = {entry.name for entry in discover().entries if entry.package == "nlcore"}
    # These words have a second meaning there.
    names -= {"auto", "folder", "linear", "posterior", "revise", "sklearn", "timm", "true"}
    paths = Path(nlcore.__file__).parent.rglob("*.py")
    for path in (path for path in paths if path.parent.name != "migrations"):
        constants = (
            node.value
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.Constant)
        )
        texts = (text for text in constants if isinstance(text, str) and not text.endswith(".csv"))
        assert not names & {re.split("[.:]", text)[0] for text in texts}, path
