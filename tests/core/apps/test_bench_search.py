import json

import pytest

import nlcore
from nlcore import UsageError
from nlcore.apps.bench.file import BenchFile
from nlcore.apps.bench.grid import Grid
from nlcore.apps.bench.search import drawn

HEAD = 'data = "problem:wine-symmetric"\nbackbone = "linear"\nepochs = 3\nseeds = 2\n'


def written(folder, text):
    (path := folder / "mine.toml").write_text(HEAD + text)
    return path


def test_draws_stay_in_their_range_and_a_larger_budget_begins_with_a_smaller_one_s():
    values = drawn("train.lr", {"low": 1e-4, "high": 1, "log": True}, 200)
    assert values[:5] == drawn("train.lr", {"low": 1e-4, "high": 1, "log": True}, 5)
    assert 1e-4 <= min(values) <= max(values) <= 1
    assert 80 < sum(value < 1e-2 for value in values) < 120
    assert set(drawn("a.b", {"low": 1, "high": 3, "integer": True}, 50)) == {1, 2, 3}
    assert set(drawn("a.b", ["x", "y", "z"], 3)) == {"x", "y", "z"}


def test_a_method_searches_the_shared_space_and_its_own_but_not_what_it_fixes(tmp_path):
    text = """
        [search]
        trials = 3
        lr = { low = 1e-3, high = 0.1 }
        gce.exponent = { low = 0.1, high = 1 }
        [methods]
        CE = "ce"
        GCE = "gce"
        ELR = { utilizer = "elr", lr = 0.01, search.elr.weight = { low = 0, high = 5 } }
    """
    ce, gce, elr = Grid.of(BenchFile.read(str(written(tmp_path, text)), {})).cells
    assert [set(cell.trials[1].drawn) for cell in (ce, gce, elr)] == [
        {"train.lr"},
        {"train.lr", "gce.exponent"},
        {"elr.weight"},
    ]
    assert ce.trials[2].drawn["train.lr"] == gce.trials[2].drawn["train.lr"]


def test_noisy_validation_picks_each_seed_s_trial_and_a_diverging_one_is_spent(tmp_path):
    text = """
        lr = 1e-6
        validation.fraction = 0.3
        tables = ["memorised", "inconsistency", "memorized"]
        plots = ["balanced_accuracy", "inconsistency"]
        [search]
        trials = 6
        lr = [0.05, 1e30]
        [methods]
        CE = "ce"
        "SOP+" = { strategy = "sop-plus", lr = 0.05 }
    """
    comparison = nlcore.bench(written(tmp_path, text), out=(out := tmp_path / "out"))
    assert (comparison.runs, comparison.done, comparison.failed) == (8, 8, 0)
    records = [json.loads(line) for line in (out / "records.jsonl").read_text().splitlines()]
    assert [record.get("chosen") for record in records] == [{"train.lr": 0.05}] * 2 + [None] * 2
    trials = [json.loads(line) for line in (out / "trials.jsonl").read_text().splitlines()]
    assert [(each["settings"], each["chosen"], "failure" in each) for each in trials[:3]] == [
        ({}, False, False),
        ({"train.lr": 0.05}, True, False),
        ({"train.lr": 1e30}, False, True),
    ]
    assert comparison.rows[0]["accuracy"] > 80
    assert comparison.rows[0]["memorised"] == pytest.approx(
        50 * sum(each["memorised"] for each in records[:2]), abs=0.01
    )
    assert comparison.rows[1]["inconsistency"] > 0
    table = (out / "table.md").read_text("utf-8")
    for words in (
        "tried 6 settings",
        "3 for CE, 1 for SOP+",
        "2 trial(s) of CE failed",
        "from 3 for CE to 6 for SOP+",
        "Wrong labels memorised",
        "Did you mean",
    ):
        assert words in table
    assert {"balanced-accuracy-by-epoch", "inconsistency-by-epoch"} < {
        path.stem for path in out.glob("plots/*.pdf")
    }
    chosen = (out / "tables/mine-chosen-settings.tex").read_text("utf-8").splitlines()
    cells = [line.removesuffix(" \\\\").split(" & ") for line in chosen if " & " in line]
    assert [(row[0], *row[2:]) for row in cells[1:]] == [("CE", "0", "lr 0.05"), ("CE", "1", "lr 0.05")]
    bare = (out / "tables/mine-inconsistency.tex").read_text("utf-8")
    assert [line.partition(" &")[0] for line in bare.splitlines() if " & " in line] == ["Method", "SOP+ {*}"]
    without_plots = written(tmp_path, text.replace("plots =", "#"))
    assert nlcore.bench(without_plots, out=out, dry_run=True).done >= 6


@pytest.mark.parametrize(("rival", "undecided"), [(0.0501, True), (1e-9, False)])
def test_a_search_says_when_its_labels_cannot_tell_the_trials_apart(
    tmp_path, no_needless_plots, rival, undecided
):
    text = f'lr = 0.05\nvalidation.fraction = 0.3\nmethods = ["ce"]\n[search]\ntrials = 2\nlr = [{rival}]'
    out = nlcore.bench(written(tmp_path, text), out=tmp_path / "out").out
    assert ("cannot tell the chosen trial" in (out / "table.md").read_text("utf-8")) == undecided


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ("trials = 3", "something to search"),
        ("lr = [0.1, 0.2]", "both a budget"),
        ("trials = 0\nlr = [0.1]", "must be a count"),
        ("trials = 3\nlr = { low = 0, high = 1, log = true }", "above 0"),
        ("trials = 3\nlr = { low = 0.1 }", "must be a list of values, or a range"),
        ("trials = 3\nlr = { lo = 0.1, high = 1 }", "lr"),
        ("trials = 3\nlr = [-1]", "lr"),
        ("trials = 3\nvalidation.fraction = [0.2]", "cannot be searched"),
        ("trials = 3\ngce.exponent = [0.2]", "would be ignored"),
    ],
)
def test_a_mistake_in_a_search_is_refused_before_training(tmp_path, search, words):
    with pytest.raises(UsageError, match=words):
        nlcore.bench(written(tmp_path, f'methods = ["ce"]\n[search]\n{search}'), out=tmp_path / "out")
