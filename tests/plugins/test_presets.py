import csv
from importlib.resources import files

import pytest
import torch

import nlcore
from nlcore import Data, Samples, UsageError
from nlcore.api.registry import discover
from nlcore.apps.bench.file import BenchFile
from nlcore.apps.bench.grid import Grid
from nlcore.config import choose, resolve
from nlcore.config.request import Request
from support import blobs, job_for, real_data

PUBLISHED = files("nl_plugins") / "presets/published.csv"
BENCHES = [file.path.stem for file in discover().files if (file.kind, file.package) == ("bench", "nlcore")]
IMAGES = Data(Samples(torch.zeros(4, 32, 32, 3, dtype=torch.uint8), torch.arange(4) % 2), range(2))


def resolved(**arguments):
    return resolve(choose(Request.of(arguments)), IMAGES, True, "fp32").tables()


def test_the_shipped_figures_are_the_published_ones():
    assert PUBLISHED.read_bytes() == real_data("NL_TEST_DATA", "published.csv").read_bytes()


def test_the_benches_resolve_and_hold_each_published_cell_once_with_its_figure():
    cells = []
    for name in set(BENCHES) - {"every-method"}:  # whose data is the user's to find
        grid = Grid.of(BenchFile.read(name, {}))
        for cell in grid.cells if grid.file.published else ():
            noise, paper = cell.setting("run.noise"), cell.setting("preset").upper()
            figure, _ = grid.file.published.figure(noise, cell.method)
            cells.append((paper, cell.setting("run.data"), noise, cell.method, figure or 0))
        assert not (grid.file.published and grid.file.overridden)
    assert ("PROMIX", "cifar10", "human:worst", "ProMix", 96.34) in cells
    assert sorted(cell for cell in cells if cell[0] != "PROMIX") == sorted(
        (row["paper"], row["data"], row["noise"] or "none", row["method"], float(row["accuracy"] or 0))
        for row in csv.DictReader(PUBLISHED.read_text().splitlines())
    )


def test_the_bench_of_every_method_has_them_all():
    named = {word for name in BenchFile.read("every-method", {}).methods for word in name.split(" + ")}
    methods = {
        e.name
        for e in discover().entries
        if e.kind in ("estimator", "utilizer", "strategy") and e.package == "nlcore"
    }
    assert methods - named == {
        "fixed",
        "standard",
        "model-selection",
        "online-em",
        "fine-tune",
        "dynamics",
    }  # the last four are `auto`'s


def test_a_small_paper_s_grid_shows_the_published_figures_and_says_what_differs(tmp_path, no_needless_plots):
    comparison = nlcore.bench(
        "rent-cifar10",
        out=tmp_path,
        data="digits",
        noise="symmetric:0.5",
        backbone="linear",
        epochs=1,
        warmup_epochs=1,
        seeds=1,
    )
    assert (comparison.done, comparison.rows[0]["published"]) == (19, 46.6)
    table = (tmp_path / "table.md").read_text("utf-8")
    for words in (
        "46.60 ± 0.70",
        "Bae, Shin",
        "not that protocol",
        "digits, linear, epochs 1",
        "standardises",
    ):
        assert words in table


@pytest.mark.parametrize(
    ("method", "epochs"),
    [({"utilizer": "rent"}, 20), ({"estimator": "anchor"}, 10), ({"estimator": "tv"}, 0)],
)
def test_rent_s_warm_up_follows_the_estimator_even_an_implied_one(method, epochs):
    tables = resolved(preset="rent", data="cifar100", **method)
    assert (tables["train"]["warmup_epochs"], tables["train"]["epochs"]) == (epochs, 200)
    assert (tables["run"]["backbone"], tables["timm"]["stem"]) == ("timm:resnet50", "native")


def test_a_preset_beats_a_recipe_and_yields_to_a_config_and_a_flag(tmp_path):
    (tmp_path / "mine.toml").write_text("[train]\nepochs = 7\nwarmup_epochs = 2\nbatch_size = 5")
    tables = resolved(
        preset="RENT", utilizer="rent", backbone="small-cnn", config=tmp_path / "mine.toml", batch_size=9
    )
    assert [tables["train"][key] for key in ("lr", "epochs", "warmup_epochs", "batch_size")] == [
        1e-3,
        7,
        2,
        9,
    ]


def test_bltm_warms_up_by_sgd_and_then_takes_its_tiny_rate():
    job = job_for(preset="bltm", data=blobs(), backbone="linear", estimator="bltm")
    assert [(stage.name, stage.epochs) for stage in job.stages] == [
        ("warm-up", 10),
        ("transition", 1),
        ("train", 20),
    ]
    warm_up = job.stages[0].trains[0].optimiser
    assert (warm_up.algorithm, warm_up.lr, job.context.optimiser.lr) == ("sgd", 0.01, 5e-7)


def test_a_misspelt_preset():
    with pytest.raises(UsageError, match="Did you mean 'meidtm'"):
        nlcore.plan(preset="meidmt")
