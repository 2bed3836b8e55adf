import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["methods.md", "cli.md", "python.md"])
def test_the_references_are_current(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/tools")
    render = runpy.run_path(ROOT / "docs/tools/references.py")["PAGES"][page]
    assert (ROOT / "docs" / page).read_text("utf-8") == render(), "Run: python docs/tools/references.py"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
