def test_a_bench_prints_its_table_and_exits_1_if_a_run_failed(nl, tmp_path):
    (tmp_path / "mine.toml").write_text('data = "digits"\nmethods = ["ce", "true"]')
    code, out, _ = nl("bench", "mine.toml", "--dry-run", "--backbone", "linear")
    assert code == 0
    assert all(words in out for words in ("6, of which 0 are done", "about", "Cannot start"))
    code, out, err = nl("bench", "mine.toml", "--backbone", "linear", "--epochs", 1, "--seeds", 2)
    assert code == 1
    assert "true failed:" in out
    assert "3/4 ce; digits; seed 1: " in err
    assert (tmp_path / "runs/mine/table.tex").exists()


def test_runs_that_share_a_warm_up_show_their_progress(nl, no_needless_plots):
    code, out, _ = nl("bench", "quick", "--epochs", 1, "--seeds", 1, "--noise", "pairflip:0.3")
    assert code == 0
    assert "8, of which 8 are done" in out


def test_a_bad_shard_exits_2(nl):
    code, _, err = nl("bench", "quick", "--shard", "5/4")
    assert (code, "2/8" in err) == (2, True)
