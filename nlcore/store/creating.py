"""New files and folders that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nlcore.api import UsageError


def _require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and nl never overwrites it. Name another --out.")


@contextmanager
def created(path: Path) -> Iterator[Path]:
    """Gives a path to write to. That, and whatever is written beside it, then moves to where `path` is."""
    _require_new(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".nl-", dir=path.parent) as name:
            yield Path(name, path.name)
            moves = {draft: path.parent / draft.name for draft in Path(name).iterdir()}
            for target in moves.values():
                _require_new(target)
            for draft, target in moves.items():
                draft.rename(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path} ({error}). Make room, or name another --out.") from None
