"""Outside packages, found through real entry points."""

import importlib
import sys
from random import Random

import pytest

import nlcore
from nlcore import UsageError
from nlcore.api import DEFINED
from nlcore.api.registry import discover
from support import blobs

REGISTERS = """
from nlcore import Registration, hookimpl

@hookimpl
def nl_utilizers():
    return [Registration("{name}", "From outside", "{target}")]
"""
WORKING = "nl_plugins.utilizers.ce:CrossEntropy"


@pytest.fixture
def install(tmp_path, monkeypatch):
    modules = []

    def install(package, source):
        module = package.replace("-", "_")
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[nl.plugins]\nplugin = {module}\n")
        modules.append(module)
        monkeypatch.syspath_prepend(tmp_path)
        discover.cache_clear()

    yield install
    for module in modules:
        sys.modules.pop(module, None)
    discover.cache_clear()


def train(utilizer):
    return nlcore.run(data=blobs(), utilizer=utilizer, epochs=1).record["utilizer"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import a_missing_module", "a_missing_module"),
        ("raise SystemExit('gave up')", "gave up"),
        ("NL_API_VERSION = 99", "needs plugin API 99"),
        (REGISTERS.replace("nl_utilizers", "nl_utilisers"), "nl_utilisers"),
        (REGISTERS.format(name="Not A Name", target=WORKING), "Not A Name"),
        (REGISTERS.format(name="faulty", target="nowhere:Loss"), "No module named 'nowhere'"),
        (REGISTERS.format(name="faulty", target="pathlib:Path"), "does not subclass"),
    ],
)
def test_a_broken_package_is_fatal_only_when_chosen(install, source, reason):
    install("nl-plugin-faulty", source)
    install("nl-plugin-sound", REGISTERS.format(name="sound", target=WORKING))
    assert train("sound") == "sound"
    with pytest.raises(UsageError, match=f"nl-plugin-faulty.*{reason}"):
        train("faulty")


def test_a_clash_names_both_packages(install):
    install("nl-plugin-twin", REGISTERS.format(name="rent", target=WORKING))
    assert train("ce") == "ce"
    with pytest.raises(UsageError, match="nl-plugin-twin and nlcore each register"):
        train("rent")


def test_every_public_name_loads():
    assert all(getattr(nlcore, name).__name__ == name for name in nlcore.__all__ if name != "hookimpl")


TOKENS = """
import attrs
import torch

import nlcore


@nlcore.hookimpl
def nl_input_kinds():
    return [nlcore.Registration("words", "Short texts", "nl_plugin_words:Words")]


@nlcore.hookimpl
def nl_backbones():
    return [nlcore.Registration("bag", "A bag of letters", "nl_plugin_words:Bag")]


class Words(nlcore.InputKind):
    name, dtype, augmentations = "words", torch.long, []

    def stored(self, values):
        return torch.tensor([list(word.ljust(6).encode()) for word in values], dtype=torch.uint8)

    def batched(self, stored):
        return stored.long()

    def augmented(self, stored, settings, generator):
        self.augmentations.append(len(stored))
        return stored[:, torch.randperm(6, generator=generator)]

    def shown(self, stored):
        return bytes(stored.tolist()).decode()

    def backbone(self, samples, on_cpu):
        return "bag", "as the inputs are words"


@attrs.define
class Bag(nlcore.Backbone):
    def recipe(self):
        return {"train.lr": 0.05}

    def build(self, shape):
        assert nlcore.InputKind.of(shape).name == "words"
        return torch.nn.EmbeddingBag(256, 8)
"""


def test_a_package_adds_a_third_kind_of_input(install, tmp_path):
    install("nl-plugin-words", TOKENS)
    kind, random = importlib.import_module("nl_plugin_words").Words(), Random(0)
    words = ["".join(random.choices(("abcde", "vwxy<")[row % 2], k=6)) for row in range(400)]
    labels = [row % 2 if row >= 8 else 1 - row % 2 for row in range(400)]
    data = nlcore.Data(nlcore.Samples(words, labels, kind=kind), ("early", "late"))

    result = nlcore.run(
        data=data, estimator="confident-joint", utilizer="rent", epochs=4, out=tmp_path / "run"
    )
    assert result.record["backbone"] == "bag"
    assert kind.augmentations
    found = nlcore.audit(data, out=tmp_path / "audit")
    assert found.flagged.nonzero()[0].tolist() == list(range(8))
    assert words[0] in (tmp_path / "audit/report.html").read_text("utf-8")
    with pytest.raises(UsageError, match="takes images, but these inputs are words"):
        nlcore.run(data=data, backbone="small-cnn")

    del DEFINED["words"], sys.modules["nl_plugin_words"]  # as in a new process
    assert nlcore.predict(tmp_path / "run", ["decade", "vw<xyy"]).labels == ("early", "late")


def sets_default(role, name):
    return f"import nlcore\nnl_defaults = nlcore.hookimpl(lambda: {{{role!r}: {name!r}}})"


@pytest.mark.parametrize(
    ("role", "name", "flags"),
    [
        ("strategy", "mentornet", {}),
        ("estimator", "anchor", {"utilizer": "forward"}),
        ("utilizer", "reweight", {"strategy": "standard"}),
        ("backbone for features", "linear", {}),
    ],
)
def test_a_package_replaces_a_default(role, name, flags, install):
    install("nl-plugin-bossy", sets_default(role, name))
    assert nlcore.plan(data=blobs(), **flags).config["run"][role.split()[0]] == name


def test_two_packages_that_set_one_default_clash_only_where_it_is_needed(install):
    install("nl-plugin-bossy", sets_default("strategy", "standard"))
    install("nl-plugin-pushy", sets_default("strategy", "mentornet"))
    assert train("ce") == "ce"
    with pytest.raises(UsageError, match="each set the default strategy"):
        train(None)
