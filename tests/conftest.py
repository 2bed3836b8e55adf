import gc
import os
from pathlib import Path

import pytest
import torch

from nl_cli.training import keep_freed_memory
from nlcore.engine import panel_cache

# The tests' tensors are tiny, and a second thread only waits for the first. The variable reaches xdist's workers,
# their scikit-learn and the commands that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
keep_freed_memory()
# Many tests train on the same few data, and need not fit the panel again.
panel_cache._MOST_KEPT *= 16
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


@pytest.fixture
def no_needless_plots(request, monkeypatch):
    """Drawing takes longer than a tiny bench's runs."""
    if "plot" not in request.node.name:
        monkeypatch.setattr("nl_plugins.views.bench.plots_of", lambda cells: {})


@pytest.fixture
def no_needless_panel(request, monkeypatch):
    """A run with a T ends by fitting the panel for its list of wrong labels, which takes longer than a tiny run."""
    if not any(word in request.node.name for word in ("peer", "detector")):  # these need its predictions
        monkeypatch.setattr(panel_cache.PanelCache, "reads_inputs", False)


_BRIEF_FITS = {}


@pytest.fixture
def brief_fits(monkeypatch):
    """For tests of whether a job runs, and not of how well. These fits take as many steps on any data."""
    monkeypatch.setattr("nl_plugins.transition_head._STEPS", 20)
    monkeypatch.setattr("nlcore.engine.cross_fitting._BLEND_STEPS", 10)
    monkeypatch.setattr("nlcore.panel.trees._MOST_ROUNDS", 10)
    monkeypatch.setattr(panel_cache, "_recent", _BRIEF_FITS)  # no other test may be handed one of these
