import csv
import re
import runpy
import shlex
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest

from nlcore.config import Config
from nlcore.request import Request
from support import real_data

ROOT = Path(__file__).parents[1]
PRESETS = files("nl_plugins") / "presets"
ROWS = tomllib.loads((PRESETS / "rows.toml").read_text())


def test_the_method_reference_is_current():
    rendered = runpy.run_path(ROOT / "docs/tools/method_reference.py")["render"]()
    assert (ROOT / "docs/methods.md").read_text("utf-8") == rendered, (
        "Run: python docs/tools/method_reference.py"
    )


def test_every_published_row_has_a_command_that_resolves():
    published = csv.DictReader((PRESETS / "published.csv").read_text().splitlines())
    assert {(cell["paper"], cell["method"]) for cell in published} == {
        (paper, name) for paper, rows in ROWS.items() for name in rows
    }
    for command in {command for rows in ROWS.values() for command in rows.values()}:
        words = shlex.split(command.replace("--revise", "--revise true"))
        asked = {flag.removeprefix("--"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
        labels = Config(Request.of({**asked, "backbone": "mlp"})).labels()
        expected = asked | {"estimator": "revise"} if asked.pop("revise", None) else asked
        assert expected.items() <= labels.items(), command


def test_the_shipped_figures_are_the_published_ones():
    assert (PRESETS / "published.csv").read_bytes() == real_data("NL_TEST_DATA", "published.csv").read_bytes()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
