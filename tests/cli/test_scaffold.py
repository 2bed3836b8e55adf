import os
import subprocess
import sys
import tomllib

import pytest

import nlcore
from nl_cli.scaffold import write_package
from nlcore import UsageError
from nlcore.api.hooks import HOOKS
from nlcore.testing import check
from support import blobs


@pytest.mark.parametrize("kind", HOOKS)
@pytest.mark.slow
def test_each_kind_passes_the_contract_and_trains_as_it_is_written(kind, tmp_path, install, request):
    name = f"my-{kind}"
    folder = write_package(name, kind, tmp_path / "new")
    assert folder == tmp_path / "new" / f"nl-plugin-{name}"
    install(folder)
    outcomes = list(check(name))
    assert {outcome.kind for outcome in outcomes} == {kind}
    assert [outcome for outcome in outcomes if outcome.status != "passed"] == []
    if kind == "detector":
        data = blobs(60)
        data.train.labels[0] = (data.train.labels[0] + 1) % 3
        assert (nlcore.audit(data).findings["kind"] == "stranger").sum() in (1, 2, 3)
        return
    if kind == "member":
        assert name in nlcore.plan(data=blobs()).config["panel"]["members"]
        return
    request.getfixturevalue("brief_fits")  # only now, as the contract's other processes would not have it
    arguments = {"backbone": "linear", "epochs": 1, kind: name}
    assert nlcore.run(**arguments).record[kind].startswith(name)


@pytest.mark.slow
def test_the_package_s_own_test_passes(tmp_path, install):
    folder = write_package("noise", "noise", tmp_path)  # a name that the module also imports
    install(folder)
    environment = {**os.environ, "PYTHONPATH": str(folder / "src")}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert f"{len(list(check('noise')))} passed" in done.stdout, done.stdout


def test_the_package_says_what_it_needs(tmp_path):
    folder = write_package("my-loss", "utilizer", tmp_path)
    assert "nlcore>=0.1" in tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
    assert "NL_API_VERSION = 2\n" in (folder / "src/nl_plugin_my_loss/__init__.py").read_text()
    assert "nl run --utilizer my-loss" in (folder / "README.md").read_text()


def test_writing_and_listing_import_no_torch(tmp_path):
    program = (
        "import pathlib, sys; from nl_cli.scaffold import write_package\n"
        "sys.path.append(str(write_package('my-loss', 'utilizer', pathlib.Path()) / 'src'))\n"
        "import nl_plugin_my_loss; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        *[(name, "noise", "cannot name") for name in ("", "My", "2d", "a_b", "a--b", "a-", "../a", "a\n")],
        *[(name, "noise", "reserved") for name in ("run", "train", "data", "validation", "none", "python-a")],
        ("rent", "noise", "nlcore already registers the utilizer 'rent'"),
        ("tmdnn", "estimator", "already registers"),
        ("mine", "utiliser", "Did you mean 'utilizer'"),
        ("a" * 300, "noise", "Cannot write"),
    ],
)
def test_a_bad_name_or_kind_writes_nothing(name, kind, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        write_package(name, kind, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten(tmp_path):
    readme = write_package("mine", "noise", tmp_path) / "README.md"
    readme.write_text("edited")
    with pytest.raises(UsageError, match="already exists"):
        write_package("mine", "data", tmp_path)
    with pytest.raises(UsageError, match="Cannot write"):
        write_package("mine", "data", readme)
    assert readme.read_text() == "edited"
