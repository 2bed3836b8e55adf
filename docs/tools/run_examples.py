"""Runs the manual's sh and python blocks, each page in an empty folder: python docs/tools/run_examples.py [PAGE...]

A comment on the line above a block changes that: `<!-- file: PATH -->` writes the block to that file, and
`<!-- not run: REASON -->` leaves it out.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet
from sklearn.datasets import load_digits

DOCS = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:<!-- (file|not run): ([^\n]+) -->\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def write_users_files(folder: Path) -> None:
    """What the pages suppose that their reader has."""
    features, clean = load_digits(return_X_y=True)
    labels = np.where(np.arange(len(clean)) % 10, clean, (clean + 1) % 10)
    (folder / "shards").mkdir()
    columns = {"embedding": list(features), "label": clean, "worse_label": labels}
    parquet.write_table(pa.table(columns), folder / "shards/train.parquet")
    for index in np.flatnonzero(clean < 3)[:50]:
        path = folder / (f"photos/{clean[index]}" if index % 10 else "new-photos") / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * features[index]).reshape(8, 8).astype(np.uint8)).save(path)


def run_page(page: Path, folder: Path) -> None:
    for mark, path, language, code in BLOCK.findall(page.read_text("utf-8")):
        if mark == "file":
            (folder / path).write_text(code, encoding="utf-8")
        elif not mark and language in ("sh", "python"):
            print(f"{page.name}:\n{code}", flush=True)
            program = ["bash", "-e"] if language == "sh" else [sys.executable]
            subprocess.run([*program, "-c", code], cwd=folder, check=True)


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:] or sorted(DOCS.glob("*.md"))):
        with tempfile.TemporaryDirectory() as name:
            write_users_files(Path(name))
            try:
                run_page(page, Path(name))
            finally:
                for package in Path(name).glob("nl-plugin-*"):
                    subprocess.run(
                        [sys.executable, "-m", "pip", "uninstall", "-qy", package.name], check=True
                    )
