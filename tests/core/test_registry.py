"""Outside packages, found through real entry points."""

import sys

import pytest

import nlcore
from nlcore import UsageError
from nlcore.registry import discover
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
    assert sorted(name for names in nlcore._HOMES.values() for name in names) == sorted(nlcore.__all__)
    assert all(getattr(nlcore, name).__name__ == name for name in nlcore.__all__ if name != "hookimpl")
