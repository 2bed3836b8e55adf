import inspect
import json
import shutil
import subprocess
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings, strategies

import nlcore
from nl_plugins.utilizers.gce import Gce
from nl_plugins.views import formats
from nl_plugins.views.bench_page import bench_page
from nl_plugins.views.formats import Sheet
from nl_plugins.views.plots import Plot
from nlcore import UsageError
from nlcore.apps.bench import workflow
from nlcore.apps.bench.picking import shard_of
from nlcore.apps.bench.sheets import _marks
from nlcore.apps.bench.summary import paired
from nlcore.engine.loop import Loop
from nlcore.engine.recorder import Recorder
from support import Interrupt, rows_of, same_weights

SMALL = 'data = "digits"\nnoise = "pairflip:0.3"\nbackbone = "mlp"\nepochs = 3\nbatch_size = 256\nseeds = 2\n'
THREE = 'methods = ["ce", "dual-t + rent", "meidtm + forward"]\n'


@pytest.fixture
def bench(tmp_path, no_needless_plots, brief_fits):
    def call(text, out="out", **arguments):
        (tmp_path / "small.toml").write_text(text, encoding="utf-8")
        return nlcore.bench(tmp_path / "small.toml", out=tmp_path / out, **arguments)

    return call


@pytest.fixture
def stages():
    """The names of the stages that really train."""
    with mock.patch.object(Loop, "_run_stage", autospec=True, side_effect=Loop._run_stage) as spy:
        yield lambda: [call.args[1].name for call in spy.call_args_list]


def untimed(comparison):
    return [{**row, "seconds": None} for row in comparison.rows]


def records(comparison):
    return [json.loads(line) for line in (comparison.out / "records.jsonl").read_text().splitlines()]


def test_a_shared_warm_up_is_done_once_and_each_run_equals_one_alone(bench, stages):
    comparison = bench(SMALL + THREE)
    assert stages().count("warm-up") == 2
    assert (comparison.runs, comparison.done, comparison.failed) == (6, 6, 0)
    taker = nlcore.load(comparison.out / "runs" / records(comparison)[-1]["run"])
    alone = nlcore.run(
        noise="pairflip:0.3", backbone="mlp", epochs=3, batch_size=256, seed=1, estimator="meidtm"
    )
    assert same_weights(taker, alone)
    assert taker.transition.equal(alone.transition)
    assert [line | {"seconds": 0} for line in taker.metrics] == [
        line | {"seconds": 0} for line in alone.metrics
    ]
    assert taker.seconds >= sum(line["seconds"] for line in taker.metrics) - 0.01


@pytest.mark.parametrize(
    "other",
    [
        "lr = 0.02",
        "warmup.lr = 0.02",
        "meidtm.confidence_penalty = 1",
        "warmup_epochs = 2",
        "mlp.width = 8",
        "validation.fraction = 0.2",
    ],
)
def test_another_warm_up_is_not_shared(bench, stages, other):
    bench(SMALL + f'[methods]\na = "dual-t"\nb = {{ estimator = "meidtm", {other} }}', seeds=1)
    assert stages().count("warm-up") == 2


@pytest.mark.parametrize("epochs_done", [1, 4, 6, 9])
def test_a_stopped_bench_ends_as_an_unbroken_one(bench, tmp_path, epochs_done):
    whole = bench(SMALL + THREE, "whole", seeds=1)
    with (
        mock.patch.object(Recorder, "checkpoint_is_due", return_value=True),
        pytest.raises(KeyboardInterrupt),
    ):
        workflow.compare(
            str(tmp_path / "small.toml"),
            {"seeds": 1},
            workflow.Call(out=tmp_path / "out"),
            Interrupt(epochs_done),
        )
    assert untimed(bench(SMALL + THREE, seeds=1)) == untimed(whole)


def test_only_new_runs_train_and_a_finished_bench_only_redraws(bench, stages):
    bench(SMALL + 'methods = ["ce"]')
    grown = (
        SMALL.replace("epochs = 3", "train.epochs = 3")
        + 'gce.exponent = 0.5\n[methods]\nPlain = "CE"\nGCE = "gce"'
    )
    table = bench(grown).out / "table.md"
    assert len(stages()) == 4
    before = table.read_text("utf-8")
    table.unlink()
    bench(grown)
    assert len(stages()) == 4
    assert table.read_text("utf-8") == before
    assert "Gain on Plain" in before
    bench(grown.replace("0.5", "0.6"))
    assert len(stages()) == 6


def test_a_failed_run_is_shown_and_the_rest_go_on_and_it_is_tried_again(bench):
    text = SMALL + 'methods = ["gce", "ce"]'
    with mock.patch.object(Gce, "loss", side_effect=ZeroDivisionError("by design")):
        comparison = bench(text)
    assert (comparison.done, comparison.failed) == (2, 2)
    assert "gce failed: ZeroDivisionError: by design" in (comparison.out / "table.md").read_text("utf-8")
    assert [row["failed"] for row in rows_of(comparison.out / "table.csv")] == ["2", "0"]
    assert bench(text).done == 4


def test_the_figures_are_those_of_the_runs_and_oracles_and_rules_are_named(bench):
    comparison = bench(
        SMALL + '[methods]\nce = "ce"\ntruth = { estimator = "true", validation.keep = "last" }'
    )
    a, b, c, d = (100 * record["test_accuracy"] for record in records(comparison))
    row = comparison.rows[1]
    expected = [(c + d) / 2, abs(c - d) / 2**0.5, (c + d - a - b) / 2, 0]
    assert [
        row[key] for key in ("accuracy", "accuracy_std", "accuracy_gain", "transition_error")
    ] == pytest.approx(expected, abs=2e-3)
    for name, mark in (
        ("table.md", "truth †"),
        ("table.tex", r"truth $\dagger$"),
        ("report.html", "truth †"),
    ):
        text = (comparison.out / name).read_text("utf-8")
        assert mark in text
        assert "for ce: by noisy validation accuracy" in text
        assert "for truth: the last" in text
        assert "Not a fair" not in text


def test_the_paired_interval():
    # Differences 1, 2, 6: mean 3, deviation sqrt(7), and t = 4.3027 at two degrees of freedom.
    assert paired({0: 11, 1: 22, 2: 36, 3: 99}, {0: 10, 1: 20, 2: 30}) == pytest.approx(
        (3, -3.5724, 9.5724), abs=1e-3
    )
    assert paired({0: 2}, {0: 3}) == (-1, None, None)


def test_another_split_is_called_unfair(bench):
    comparison = bench(
        SMALL + '[methods]\na = "ce"\nb = { utilizer = "ce", validation.fraction = 0 }', seeds=1
    )
    assert "Not a fair comparison" in (comparison.out / "table.md").read_text("utf-8")


def test_sweeps_and_curves_are_plotted(bench):
    comparison = bench(
        SMALL
        + "[methods]\n'$\\bad{' = 'ce'\nDWS = { utilizer = 'dws', dws.alpha = [0.1, 10], validation.curves = true }",
        seeds=1,
    )
    assert [row["method"] for row in comparison.rows][1:] == ["DWS (alpha 0.1)", "DWS (alpha 10)"]
    for name in ("accuracy", "accuracy-by-alpha", "transition-error"):
        assert (comparison.out / f"plots/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert (comparison.out / "report.html").read_text("utf-8").count("<img") == 3


def test_a_list_of_numbers_at_the_top_is_plotted_and_an_outdated_plot_goes(bench):
    plots = bench(SMALL + 'lr = [0.01, 0.1]\nmethods = ["ce", "gce"]', seeds=1).out / "plots"
    assert {path.stem for path in plots.glob("*.pdf")} == {"accuracy", "accuracy-by-lr"}
    (plots / "mine.pdf").write_text("mine")
    bench(SMALL + 'lr = 0.1\nmethods = ["ce"]', seeds=1)
    assert [path.name for path in plots.glob("*.pdf")] == ["mine.pdf"]


def test_unequal_warm_ups_and_an_implied_utilizer_are_named(bench):
    comparison = bench(
        SMALL + '[methods]\na = "dual-t"\nb = { estimator = "dual-t", warmup_epochs = 2 }', seeds=1
    )
    assert [row["epochs"] for row in comparison.rows] == [4, 5]
    text = (comparison.out / "table.md").read_text("utf-8")
    assert "The warm-ups differ in epochs: 1 for a; 2 for b." in text
    assert "trains with forward" in text


def test_runs_from_before_a_plugin_was_edited_are_named(bench, tmp_path, monkeypatch):
    source, text = tmp_path / "gce.py", SMALL + 'methods = ["gce"]'
    monkeypatch.setattr(inspect.getmodule(Gce), "__file__", str(source))
    source.write_text("before")
    assert "has changed" not in (bench(text).out / "table.md").read_text("utf-8")
    source.write_text("after")
    assert "gce has changed since 2 of these runs" in (bench(text, seeds=3).out / "table.md").read_text(
        "utf-8"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_wide_table_fits_the_page(tmp_path):
    sheet = Sheet(
        "a_b: 50%", ["Method", *"123456"], [["kNN_anchor †", *["-10.00 ± 1.00 (-1, +2)"] * 6]], ["#1"]
    )
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{opening}\n{formats.latex([sheet])}\\end{{document}}")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, text=True)
    assert "Overfull" not in log


def test_the_best_and_its_ties_are_marked_and_oracles_do_not_compete():
    def outcome(*accuracies, oracles=()):
        return SimpleNamespace(
            values=lambda key, sign: dict(enumerate(accuracies)), listed=lambda key: oracles
        )

    # Against the best: differences of -1, -2, -6 may be chance, and -1, -1.1, -0.9 are not.
    outcomes = [
        outcome(79, 83, 84),
        outcome(80, 85, 90),
        outcome(79, 83.9, 89.1),
        outcome(99, 99, 99, oracles=["T"]),
        outcome(99),
    ]
    assert _marks(SimpleNamespace(file=SimpleNamespace(seeds=[0, 1, 2])), outcomes, 2) == {
        (0, 2): "tied",
        (1, 2): "best",
    }


def test_a_table_for_a_paper_has_groups_bold_and_maths_and_compiles(bench):
    text = SMALL.replace('"pairflip:0.3"', '["pairflip:0.1", "pairflip:0.3", "symmetric:0.2"]')
    out = bench(text + "maths = true\n[methods]\nCE_1 = 'ce'\n'GCE, $q_1$' = 'gce'", seeds=1, epochs=1).out
    tex, page = (out / "table.tex").read_text("utf-8"), (out / "report.html").read_text("utf-8")
    for part in (
        r"\multicolumn{2}{c}{pairflip}",
        r"\cmidrule(lr){2-3}",
        "Method & 0.1 & 0.3 & 0.2",
        "GCE, $q_1$ &",
        r"CE\_1 &",
    ):
        assert part in tex
    assert tex.count(r"\textbf") == page.count("<strong>") >= 6
    if shutil.which("pdflatex"):
        (out / "paper.tex").write_text(
            r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
        )
        subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], cwd=out)


def test_names_stay_text():
    sheets = [Sheet("a_b", ["Method", "Gain"], [["<b>|100%\\x", "-1.00"]], ["#1 & $"])]
    assert r"| &lt;b&gt;\|100%\\x | -1.00 |" in formats.markdown(sheets)
    assert r"\textless{}b\textgreater{}\textbar{}100\%\textbackslash{}x & $-$1.00 \\" in formats.latex(sheets)
    assert r"\#1 \& \$" in formats.latex(sheets)
    assert "<b>" not in bench_page(
        "<b>",
        "<b>",
        sheets,
        {"<b>": Plot(b"", b"", b"")},
        [{"method": "<b>", "column": "<b>", "runs": [{"seed": 0, "page": "<b>", "warnings": ["<b>"]}]}],
    )


@settings(derandomize=True, deadline=None)
@given(strategies.integers(0, 60), strategies.integers(1, 20), strategies.integers(0, 1))
def test_shards_cover_each_run_once(count, shards, first):
    parts = [shard_of(list(range(count)), f"{index + first}/{shards}") for index in range(shards)]
    assert sorted(run for part in parts for run in part) == list(range(count))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_shards_give_the_table_of_one_process(bench):
    text = SMALL + 'methods = ["ce", "dmi", "decoupling"]\n'
    whole = bench(text, "whole")
    assert "(n = 1)" not in (whole.out / "table.md").read_text("utf-8")
    assert [row["seeds"] for row in bench(text, "parts", shard="1/3").rows] == [1, 0, 1]
    bench(text, "parts", shard="2/3")
    assert untimed(bench(text, "parts", shard="3/3")) == untimed(whole)


def test_the_order_of_the_methods_changes_no_figure(bench):
    methods = ["auto", "ce", "dual-t + rent", "crossfit + forward", "meidtm + forward"]
    forwards, backwards = (
        untimed(bench(SMALL + f"methods = {order}", name, seeds=1))
        for name, order in (("forwards", methods), ("backwards", methods[::-1]))
    )
    assert forwards == backwards[::-1]


def test_compute_counts_the_passes_between_stages(bench):
    plain, anchor = bench(SMALL + 'warmup_epochs = 2\nmethods = ["ce", "anchor"]', seeds=1).rows
    assert plain["compute"] == plain["epochs"]
    assert anchor["compute"] == pytest.approx(
        anchor["epochs"] + 1 / 3, abs=0.01
    )  # one pass without gradients


def test_changed_methods_those_that_learn_from_validation_and_oracle_epochs_are_marked(bench):
    text = (
        SMALL
        + """validation.best_on_test = true
        [methods]
        auto = "auto"
        ours = "volminnet"
        theirs = { estimator = "volminnet", as_published = true }
        pair = { strategy = "elr-plus", as_published = true }
    """
    )
    comparison = bench(text, seeds=1)
    assert [row["not_as_published"] for row in comparison.rows] == ["", "volminnet", "", ""]
    assert [row["learned_from_validation"] for row in comparison.rows] == [True, False, False, False]
    assert all(row["best_on_test"] >= row["last"] for row in comparison.rows[1:])
    assert comparison.rows[1]["model"] == "the network"
    ours = json.loads((comparison.out / "records.jsonl").read_text("utf-8").splitlines()[1])
    assert 100 * ours["test_accuracy_best"] == pytest.approx(comparison.rows[1]["best_on_test"], abs=0.01)
    page = (comparison.out / "report.html").read_text("utf-8")
    for words in (
        "auto ‡",
        "ours *",
        "Not as published: volminnet.",
        "Best on test †",
        "One seed cannot",
        "the mean of 2 networks",
    ):
        assert words in page


@pytest.mark.parametrize(
    ("only", "seeds"),
    [
        ("GCE", [0, 1, 0, 0, 1, 0]),
        (["ce", "pairflip:0.1"], [1, 0, 0, 0, 0, 0]),
        (["*ce", "sym*"], [0, 0, 0, 1, 1, 1]),
    ],
)
def test_only_picks_rows_and_columns_and_the_table_stays_whole(bench, only, seeds):
    text = 'noise = ["pairflip:0.1", "symmetric:0.2"]\nmethods = ["ce", "gce", "sce"]\nbackbone = "linear"'
    comparison = bench(text, only=only, seeds=1, epochs=1)
    assert [row["seeds"] for row in comparison.rows] == seeds
    assert comparison.runs == comparison.done == sum(seeds)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"only": "dual-t + rnet"}, "Did you mean 'dual-t . rent'"),
        ({"executor": "slrum"}, "Did you mean 'slurm'"),
        ({"jobs": 2}, "Add --executor slurm"),
    ],
)
def test_a_mistake_in_the_call_is_refused(bench, arguments, message):
    with pytest.raises(UsageError, match=message):
        bench(SMALL + THREE, **arguments)


def test_a_bench_under_mpi_is_refused(bench, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "4")
    with pytest.raises(UsageError, match="without a launcher"):
        bench(SMALL + THREE)


def test_a_dry_run_downloads_nothing_and_times_the_rest(bench):
    comparison = bench('data = ["digits", "svhn"]\nmethods = ["ce"]\nbackbone = "linear"', dry_run=True)
    assert (comparison.runs, comparison.not_downloaded, comparison.obstacles) == (6, 3, ())
    assert comparison.seconds > 0


def test_a_dry_run_counts_and_estimates_and_writes_nothing(bench):
    comparison = bench(SMALL + THREE, dry_run=True)
    assert (comparison.runs, comparison.done, comparison.obstacles) == (6, 0, ())
    assert comparison.seconds > 0
    assert not comparison.out.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no methods"),
        ('methods = ["dual-t + rnet"]', "Did you mean 'rent'"),
        ('methods = ["ce + gce"]', "ambiguous"),
        ('methods = ["dual-t + ce"]', r"method 'dual-t \+ ce'.*does not read T"),
        ('method = ["ce"]', "Did you mean 'methods'"),
        (THREE + "seed = 1", "share its seeds"),
        (THREE + "lr = []", "empty list"),
        (THREE + "lr = [0.1, -1]", "train.lr must be > 0"),
        (THREE + "lr = [0.1, 0.1]", "have one name"),
        (THREE + "dws.alpha = 1", "nothing in this bench uses dws"),
        (THREE + "rent.budgett = 1", "Did you mean 'budget'"),
        (THREE + 'baseline = "c"', "baseline 'c' is no method"),
        (THREE + 'extends = "small.toml"', "extends itself"),
        (THREE + 'extends = "rent-cifar1"', "Did you mean 'rent-cifar10'"),
        (THREE + f"lr = {[*range(1, 400)]}\nmlp.width = {[*range(1, 400)]}", "up to 100,000"),
        ('[methods]\nce = "ce"\nlr = 0.1', "stand above"),
        ("[methods]\nce = { utilizer = 'ce', dws.alpha = 1 }", "would be ignored"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_refused_before_anything_is_written(bench, tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        bench(SMALL + text)
    assert not (tmp_path / "out").exists()


def test_other_files_are_never_overwritten(bench, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/table.tex").write_text("mine")
    with pytest.raises(UsageError, match=r"table\.tex would be overwritten"):
        bench(SMALL + THREE)


def test_published_figures_as_a_spreadsheet_saves_them(bench, tmp_path):
    (tmp_path / "theirs.csv").write_text(
        "Theirs\n\nPaper;Data;Noise;Method;Accuracy;Std\nX;digits;pairflip:0.3;CE ;73,4 %;\n"
    )
    comparison = bench(SMALL + THREE + '[published]\nfile = "theirs.csv"\npaper = "x"', dry_run=True)
    assert [row["published"] for row in comparison.rows] == [73.4, None, None]


def test_the_peer_stands_beside_each_problem_and_those_set_aside_are_apart(bench):
    pytest.importorskip("cleanlab", reason="needs cleanlab: pip install 'nlcore[benchmark]'")
    comparison = bench(
        'data = ["problem:wine-symmetric", "problem:iris-pair"]\nset_aside = ["problem:iris-pair"]\n'
        'methods = ["auto", "ce"]\ncleanlab = true\nseeds = 1\nepochs = 2\n'
    )
    wine = comparison.rows[0]
    assert wine["peer_accuracy"] > 80
    assert wine["peer_f1"] > 0.5
    assert wine["probs_left_wrong"] < wine["wrong"]
    assert len(list((comparison.out / "peers").iterdir())) == 2
    first, apart = (comparison.out / "table.md").read_text("utf-8").split("auto beside the peer, set aside")
    assert "iris" not in first
    assert "iris" in apart
