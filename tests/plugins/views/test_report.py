"""The pages, in a real browser."""

import numpy as np
import pytest
import torch

import nlcore
from browsing import chromium, find, texts
from nl_plugins.views.page import heat_map
from support import blobs


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


def test_a_run_s_page_shows_its_curves_t_and_classes(browser, tmp_path):
    data = blobs(300)
    data = nlcore.Data(data.train, ["</script><b>", "b", "c"], test=data.test)
    result = nlcore.run(data=data, noise="pairflip:0.3", estimator="true", epochs=3, out=tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    assert texts(browser, ".figure b")[0] == f"{result.test_accuracy:.1%}"
    assert texts(browser, ".heat td")[:9] == ["70", "30", "", "", "70", "30", "30", "", "70"]
    recalls = (
        100 * right / tested
        for right, tested in zip(*map(result.record["per_class"].get, ("right", "test")), strict=True)
    )
    assert [*map(int, texts(browser, ".heat td")[9::4])] == pytest.approx([*recalls], abs=0.51)
    assert all((tmp_path / name).exists() for name in texts(browser, ".files a"))
    assert {"issues.csv", "config.toml"} < {*texts(browser, ".files a")}
    assert texts(browser, ".results td.name") == list(data.classes)
    assert len(texts(browser, "circle")) == 2 * len(result.metrics)
    assert browser.get_log("browser") == []


def test_the_kept_epoch_is_counted_as_the_curves_count(browser, tmp_path):
    settings = {"validation.keep": "last"}
    nlcore.run(data=blobs(300), estimator="anchor", warmup_epochs=2, epochs=3, set=settings, out=tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    assert "Epoch kept: 5 (epoch 3 of 'train')" in find(browser, "header").text
    last = browser.find_elements("css selector", "circle")[4]
    assert find(browser, ".kept").get_attribute("x1") == last.get_attribute("cx")


def test_the_page_of_many_suspects_and_classes_keeps_to_its_size(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("nl_plugins.views.audit._PAGE_BYTES", 600_000)
    generator = np.random.default_rng(0)
    clean = np.arange(3000) % 200
    labels = np.where(generator.random(3000) < 0.3, (clean + 1) % 200, clean)
    images = generator.integers(256, size=(3000, 40, 40, 3), dtype=np.uint8)
    audit = nlcore.audit(images, labels, probs=np.eye(200)[clean], out=tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 630_000
    browser.get((tmp_path / "report.html").as_uri())
    assert find(browser, "#summary").text == f"1 to 60 of {audit.flagged.sum()} samples"
    find(browser, "#next").click()
    assert find(browser, "#summary").text.startswith("61 to 120")
    assert browser.execute_script("return data.pictures.length") >= audit.flagged.sum()
    assert len(browser.find_elements("css selector", ".heat tbody tr")) == 24
    find(browser, ".widen").click()
    assert len(browser.find_elements("css selector", ".heat tbody tr")) == 200


def test_the_heat_map_is_not_rounded_twice():
    assert heat_map(torch.tensor([[0.96506, 0.03494], [0.0001, 0.9999]]))["rows"] == [
        [965.06, 34.94],
        [0, 999.9],
    ]
