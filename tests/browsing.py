"""Headless browsers that reach nothing but local files."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains

OFFLINE = [
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
    "disable-quic",
    "no-first-run",
]


def chromium():
    binary, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "disable-gpu", "window-size=1300,900", *OFFLINE, *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def firefox():
    binary, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (binary and driver):
        pytest.skip("needs firefox and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    for flag in ("--headless", "--width=1300", "--height=900"):
        options.add_argument(flag)
    options.set_preference("network.dns.disabled", True)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


def find(browser, selector):
    return browser.find_element("css selector", selector)


def texts(browser, selector):
    return [
        element.get_attribute("textContent") for element in browser.find_elements("css selector", selector)
    ]


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()
