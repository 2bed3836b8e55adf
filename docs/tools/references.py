"""Writes the manual's three generated pages: python docs/tools/references.py"""

from pathlib import Path

import cli_reference
import method_reference
import python_reference

PAGES = {
    "methods.md": method_reference.render,
    "cli.md": cli_reference.render,
    "python.md": python_reference.render,
}

if __name__ == "__main__":
    for name, render in PAGES.items():
        (Path(__file__).parents[1] / name).write_text(render(), encoding="utf-8")
