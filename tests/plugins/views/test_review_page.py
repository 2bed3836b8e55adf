"""The page on which labels are reviewed, in Chromium and in Firefox."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

import nlcore
from browsing import chromium, find, firefox, press, texts
from support import picture_folder

SCRIPT = "<script>alert(1)<\u2215script><img src=x onerror=alert(1)>"
CLASSES = (SCRIPT, "=1+1", "alarux")  # the last is spelt with shortcuts


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request):
    with request.param() as driver:
        yield driver


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    root = picture_folder(tmp_path_factory.mktemp("page") / "in", CLASSES, each=70)
    for number in range(24):
        source, target = (root / CLASSES[(number + step) % 3] for step in (0, 1))
        (source / f"{number}.png").rename(target / f"moved{number}.png")
    audit = nlcore.audit(
        root, backbone="linear", set={"train.epochs": 4, "train.lr": 0.02}, out=root.parent / "out"
    )
    assert audit.flagged.sum() == 24
    return root, (audit.out / "report.html").as_uri()


@pytest.fixture
def page(browser, audited):
    browser.get(audited[1])
    browser.execute_script("localStorage.clear()")
    browser.get(audited[1])
    return browser


def verdicts(page):
    return {place: text for place, text in enumerate(texts(page, ".gallery .verdict")) if text}


def card(page, place, selector=".id"):
    element = find(page, f".gallery .card:nth-child({place + 1}) {selector}")
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    return element


def downloaded(page):
    page.execute_script("URL.createObjectURL = (blob) => (window.saved = blob, 'javascript:;')")
    find(page, "#download").click()
    return page.execute_async_script("window.saved.text().then(arguments[0])")


def test_letters_typed_into_a_class_menu_decide_nothing(page):
    find(page, "#given").send_keys("alarux")
    assert Select(find(page, "#given")).first_selected_option.text == "alarux"
    card(page, 0, ".relabel").click()
    press(page, "ala")
    find(page, "#detail .id").click()
    press(page, "rux")
    assert (verdicts(page), texts(page, "#detail option")) == ({}, ["alarux"])
    assert find(page, "#detail .large img").is_displayed()
    press(page, Keys.ENTER)
    assert verdicts(page) == {0: "Stays alarux"}


def test_undo_takes_back_the_last_decisions_in_turn(page):
    card(page, 3).click()
    press(page, "x", "x")
    card(page, 3, ".keep").click()
    press(page, "u")
    assert verdicts(page) == {3: "Left out", 4: "Left out"}
    press(page, "u")
    assert verdicts(page) == {3: "Left out"}


def test_a_shortcut_decides_no_card_out_of_sight(page):
    card(page, 0).click()
    card(page, 23)
    press(page, "a", "x", "l")
    assert (verdicts(page), find(page, "#detail").is_displayed()) == ({}, False)
    press(page, Keys.RIGHT, "x")
    assert min(verdicts(page)) > 0


def test_a_shortcut_at_the_end_of_the_list_does_nothing(page):
    card(page, 23).click()
    press(page, "x", "a", "r")
    assert verdicts(page) == {23: "Left out"}


def test_a_download_has_the_decisions_of_both_tabs(page, audited):
    first = page.current_window_handle
    card(page, 0, ".leave-out").click()
    page.switch_to.new_window("tab")
    page.get(audited[1])
    card(page, 1, ".leave-out").click()
    page.close()
    page.switch_to.window(first)
    WebDriverWait(page, 30, 0.05).until(lambda _: len(verdicts(page)) == 2)
    assert len(downloaded(page).splitlines()) == 3


def test_a_reviewer_filters_selects_reloads_downloads_loads_and_trains(page, audited, tmp_path):
    find(page, ".heat tbody tr:nth-child(1) td:nth-of-type(2)").click()
    assert (texts(page, ".gallery .suggested b"), texts(page, ".gallery .given b")) == (
        [SCRIPT] * 8,
        ["=1+1"] * 8,
    )
    assert texts(page, ".gallery .accept")[0] == f"Change to {SCRIPT}"
    card(page, 0, "input").click()
    ActionChains(page).key_down(Keys.SHIFT).click(card(page, 2, "input")).key_up(Keys.SHIFT).perform()
    find(page, "#accept-selected").click()
    card(page, 3).click()
    press(page, "x", "r")
    page.refresh()
    assert find(page, "#progress").text.strip() == "5 of 24 decided"
    text = downloaded(page)
    assert sorted(row["label"] for row in csv.DictReader(io.StringIO(text))) == ["", "'=1+1", *[SCRIPT] * 3]
    (tmp_path / "decisions.csv").write_text(text, "utf-8", newline="")
    result = nlcore.run(
        data=audited[0],
        labels=tmp_path / "decisions.csv",
        utilizer="ce",
        backbone="linear",
        epochs=1,
        set={"validation.fraction": 0},
    )
    assert result.record["per_class"]["train"] == [73, 66, 70]

    page.execute_script("localStorage.clear()")
    page.refresh()
    resaved = pd.read_csv(io.StringIO(text)).rename(columns=str.upper).to_csv(sep=";", index=False)
    (tmp_path / "resaved.csv").write_text(f"Round one\n\n{resaved}", "utf-8-sig")
    page.execute_script("document.getElementById('load').hidden = false")
    find(page, "#load").send_keys(str(tmp_path / "resaved.csv"))
    WebDriverWait(page, 30, 0.05).until(lambda _: find(page, "#message").text)
    assert downloaded(page) == text
    find(page, "#search").send_keys("MOVED23")
    assert texts(page, ".gallery .id") == [f"{SCRIPT}/moved23.png"]


def test_a_loaded_file_keeps_its_checksums_and_one_about_other_samples_is_refused(page, tmp_path):
    def load(name, text):
        (tmp_path / name).write_text(text, "utf-8", newline="")
        page.execute_script("document.getElementById('load').hidden = false; message.textContent = ''")
        find(page, "#load").send_keys(str(tmp_path / name))
        return WebDriverWait(page, 30, 0.05).until(lambda _: find(page, "#message").text)

    card(page, 0, ".leave-out").click()
    own = downloaded(page)
    (checksum,) = pd.read_csv(io.StringIO(own)).checksum
    assert "was another sample" in load("stale.csv", own.replace(checksum, "c" + "0" * 14))
    load("other.csv", "id,label,checksum\nelsewhere.png,,c00000000000001\n")
    page.refresh()
    assert pd.read_csv(io.StringIO(downloaded(page))).checksum.tolist() == [checksum, "c00000000000001"]


def test_a_row_is_shown_with_its_answers_chances_and_neighbours_and_fits_a_phone(browser, tmp_path):
    clean = np.arange(60) % 2
    frame = pd.DataFrame(
        {"<b>x</b>": clean * 9 + np.random.default_rng(0).random(60).round(3), "ann": clean, "bo": clean}
    )
    frame.loc[0, ["ann", "bo"]] = 1, None
    nlcore.audit(frame, label_column="ann,bo", out=tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    Select(find(browser, "#kind")).select_by_value("all")
    card(browser, 0, ".why").click()
    assert (texts(browser, "#detail .large"), texts(browser, "#detail .answers")) == (
        ["<b>x</b>: 0.637"],
        ["ann: 1"],
    )
    assert texts(browser, "#detail figcaption b") == ["0"] * 4
    assert texts(browser, "#detail .chances div")[0].endswith("% 0")
    (tmp_path / "phone.html").write_text('<iframe src="report.html" width="360" height="640"></iframe>')
    browser.get((tmp_path / "phone.html").as_uri())
    browser.switch_to.frame(0)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
