"""The two pages, in a real browser."""

import os
import shutil

import numpy as np
import pytest
import torch
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

import nlcore
from nl_plugins.views.page import heat_map
from support import blobs, picture_folder

SCRIPT = "<script>alert(1)<\u2215script><img src=x onerror=alert(1)>"
OFFLINE = [
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
    "disable-quic",
    "no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    binary, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "disable-gpu", "window-size=1300,900", *OFFLINE, *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def find(browser, selector):
    return browser.find_element("css selector", selector)


def texts(browser, selector):
    return [
        element.get_attribute("textContent") for element in browser.find_elements("css selector", selector)
    ]


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def test_a_reviewer_filters_decides_reloads_downloads_and_trains(browser, tmp_path):
    root = picture_folder(tmp_path / "in", (SCRIPT, "=1+1", "plain"), each=30)
    for source, target, number in [
        (SCRIPT, "plain", 0),
        (SCRIPT, "plain", 1),
        ("plain", "=1+1", 2),
        ("=1+1", SCRIPT, 3),
    ]:
        (root / source / f"{number}.png").rename(root / target / f"moved{number}.png")
    audit = nlcore.audit(
        root, backbone="linear", set={"train.epochs": 4, "train.lr": 0.02}, out=tmp_path / "audit"
    )
    browser.get((audit.out / "report.html").as_uri())
    assert texts(browser, ".figure b")[0] == str(audit.flagged.sum()) == "4"
    assert [image.get_property("naturalWidth") for image in browser.find_elements("tag name", "img")] == [
        8
    ] * 4

    find(browser, ".heat tbody tr:nth-child(1) td:nth-of-type(3)").click()
    assert sorted(texts(browser, ".card .id")) == ["plain/moved0.png", "plain/moved1.png"]
    assert texts(browser, ".card .suggested b") == [SCRIPT] * 2
    rejected = texts(browser, ".card .id")[1]
    press(browser, "a", "r")
    Select(find(browser, "#class")).select_by_visible_text("=1+1")
    cards = texts(browser, ".card .id")
    assert sorted(cards) == [f"{SCRIPT}/moved3.png", "=1+1/moved2.png"]
    find(browser, f".card:nth-child({cards.index('=1+1/moved2.png') + 1}) .leaveOut").click()
    find(browser, f".card:nth-child({cards.index(f'{SCRIPT}/moved3.png') + 1}) .relabel").click()
    press(browser, "=1", Keys.ENTER)

    browser.refresh()
    assert sorted(texts(browser, ".verdict")) == ["Left out", f"Now {SCRIPT}", "Now =1+1", "Stays plain"]
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    find(browser, "#download").click()
    WebDriverWait(browser, 30, 0.05).until(lambda _: (tmp_path / "decisions.csv").exists())
    lines = (tmp_path / "decisions.csv").read_text("utf-8").splitlines()
    assert {'"\'=1+1/moved2.png",', f'"{rejected}","plain"'} < set(lines)
    result = nlcore.run(data=root, labels=tmp_path / "decisions.csv", backbone="linear", epochs=1)
    assert result.record["per_class"]["train"] == [29, 30, 30]
    assert browser.get_log("browser") == []


def test_a_run_s_page_shows_its_curves_t_and_classes(browser, tmp_path):
    data = blobs(300)
    data = nlcore.Data(data.train, ["</script><b>", "b", "c"], test=data.test)
    result = nlcore.run(data=data, noise="pairflip:0.3", estimator="true", epochs=3, out=tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    assert texts(browser, ".figure b")[0] == f"{result.test_accuracy:.1%}"
    assert texts(browser, ".heat td") == ["70", "30", "", "", "70", "30", "30", "", "70"]
    assert texts(browser, ".results td.name") == list(data.classes)
    assert len(texts(browser, "circle")) == 2 * len(result.metrics)
    assert browser.get_log("browser") == []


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
    find(browser, "#widen").click()
    assert len(browser.find_elements("css selector", ".heat tbody tr")) == 200


def test_the_heat_map_is_not_rounded_twice():
    assert heat_map(torch.tensor([[0.96506, 0.03494], [0.0001, 0.9999]]))["rows"] == [
        [965.06, 34.94],
        [0, 999.9],
    ]
