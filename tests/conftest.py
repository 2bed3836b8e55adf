import gc
import os
import signal
import tomllib
from pathlib import Path

import pytest
import torch

from nlcore.api import discover
from nlcore.engine import keep_freed_memory

# The tests' tensors are tiny, and a second thread only waits for the first. The variable reaches xdist's workers,
# their scikit-learn and the commands that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
keep_freed_memory()
# Downloaded models stay where they are, while nl's own cache moves below.
os.environ.setdefault(
    "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))
)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path_factory, monkeypatch):
    """So that no outcome depends on what this machine has downloaded or computed before."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """Or every collection, such as a bench's after each run, would walk all that was ever imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _inline_benches(monkeypatch):
    """A worker would import torch anew, and see no mock. The executors' own tests name theirs."""
    monkeypatch.setattr("nlcore.apps.bench.workflow.DEFAULT_EXECUTOR", "inline")


@pytest.fixture
def heeded_ctrl_c():
    """A shell's background job ignores SIGINT, and hands that on to the processes that it starts."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def no_needless_plots(request, monkeypatch):
    """Drawing takes longer than a tiny bench's runs."""
    if "plot" not in request.node.name:
        monkeypatch.setattr("nl_plugins.views.bench.plots_of", lambda cells: {})


@pytest.fixture
def brief_fits(monkeypatch):
    """For tests of whether a job runs, and not of how well. These fits take as many steps on any data."""
    monkeypatch.setattr("nl_plugins.transition_head._STEPS", 20)


@pytest.fixture
def small_tables(monkeypatch):
    """A few thousand samples in a hundred classes then take the way of millions in thousands."""
    monkeypatch.setattr("nlcore.api.sparse_scores.MOST_DENSE", 2**14)
    monkeypatch.setattr("nl_plugins.ensemble.sampling.MOST_SCORES", 2**14)


@pytest.fixture
def install(monkeypatch):
    """Does what an editable install would: puts the source and its entry points on the path."""

    def install(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        info = folder / "src" / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        points = [f"{name} = {target}" for name, target in project["entry-points"]["nl.plugins"].items()]
        (info / "entry_points.txt").write_text("\n".join(["[nl.plugins]", *points]))
        monkeypatch.syspath_prepend(folder / "src")
        discover.cache_clear()

    yield install
    discover.cache_clear()
